import os

import pytest

import ranvier as rv


@pytest.fixture(scope="session", autouse=True)
def _own_kernel_cache(tmp_path_factory):
    """Tests leave the user's cache alone, and start from an empty one unless RANVIER_CACHE names another."""
    os.environ.setdefault("RANVIER_CACHE", str(tmp_path_factory.mktemp("kernels")))


@pytest.fixture(autouse=True)
def _seeded():
    rv.manual_seed(0)
