import importlib
import sys

import numba
import pytest
from numba.core.caching import IndexDataCacheFile

HEAD = "from ranvier.backends.jit import native\n"


@pytest.fixture
def package(tmp_path, monkeypatch):
    (tmp_path / "loops").mkdir()
    (tmp_path / "loops/outer.py").write_text(f"{HEAD}from loops.inner import g\n@native\ndef f(): return 1 + g()")
    (tmp_path / "loops/inner.py").write_text(f"{HEAD}@native\ndef g(): return 1")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(numba.config, "CACHE_DIR", "")
    return tmp_path / "loops"


def run_afresh():
    """The result, and whether the code came from the disk."""
    for name in ("loops", "loops.outer", "loops.inner"):
        sys.modules.pop(name, None)
    function = importlib.import_module("loops.outer").f
    return function(), bool(function.stats.cache_hits)


def test_code_is_kept_until_a_file_that_it_calls_into_changes(package):
    assert [run_afresh(), run_afresh()] == [(2, False), (2, True)]
    (package / "inner.py").write_text(f"{HEAD}@native\ndef g(): return 100")
    assert run_afresh() == (101, False)


@pytest.mark.parametrize("pattern", ["*.nbi", "*.nbc"])
def test_a_damaged_cache_is_made_again(package, pattern):
    run_afresh()
    for file in package.rglob(pattern):
        file.write_bytes(file.read_bytes()[:40])
    assert [run_afresh(), run_afresh()] == [(2, False), (2, True)]


def test_code_runs_with_no_folder_to_write_to(package, monkeypatch):
    (package / "__pycache__").touch()
    for variable in ("HOME", "XDG_CACHE_HOME"):
        monkeypatch.setenv(variable, str(package / "__pycache__"))
    assert [run_afresh(), run_afresh()] == [(2, False)] * 2


def test_code_runs_on_a_full_disk(package, monkeypatch):
    def fail(*_):
        raise OSError("No space left on device")

    monkeypatch.setattr(IndexDataCacheFile, "save", fail)
    assert run_afresh() == (2, False)
