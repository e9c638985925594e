from tests.nn.conftest import run  # noqa: F401
