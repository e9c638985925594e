import pytest

from tests.nn.oracle import runner


@pytest.fixture(params=["eager", "compiled"])
def run(request):
    """A decorator that compiles a function, or leaves it as it is."""
    return runner(request.param)
