import contextlib
import os
import signal

import pytest

import ranvier as rv
from ranvier.core import executor
from tests.backends.guard_pages import guard_pages


def pytest_addoption(parser):
    parser.addoption("--guard-pages", choices=["before", "after"], help="Put one beside every buffer of every kernel.")


@pytest.fixture(autouse=True)
def _guarded_on_request(request):
    side = request.config.getoption("--guard-pages")
    with guard_pages(side) if side else contextlib.nullcontext():
        yield


@pytest.fixture(scope="session", autouse=True)
def _own_kernel_cache(tmp_path_factory):
    """Tests leave the user's cache alone, and start from an empty one unless RANVIER_CACHE names another."""
    os.environ.setdefault("RANVIER_CACHE", str(tmp_path_factory.mktemp("kernels")))


@pytest.fixture(scope="session", autouse=True)
def _hears_ctrl_c():
    """A shell starts a background job with Ctrl-C ignored, which the tests of interruption would inherit."""
    signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(autouse=True)
def _seeded():
    rv.manual_seed(0)


@pytest.fixture(autouse=True)
def _eager_is_the_reference(request):
    """Where compiled code is compared with eager code, that runs on NumPy alone."""
    is_engine = request.path.parent.name in ("core", "passes", "backends", "runtime")
    with executor.reference() if is_engine and request.path.name != "test_eager.py" else contextlib.nullcontext():
        yield


@pytest.fixture(params=["cpu", "cuda" if rv.cuda.is_available() else "xla"])
def device(request):
    """Runs a test on our own back end and then through XLA, on a GPU if there is one."""
    rv.set_default_device(request.param)
    yield request.param
    rv.set_default_device("cpu")
