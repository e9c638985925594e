import os

import pytest

import ranvier as rv
from ranvier.backends.cpu import cache, loader
from ranvier.backends.cpu.machine import host


@pytest.fixture
def compile_afresh(tmp_path, monkeypatch):
    """Compiles one kernel as a new process would, and says how often it needed LLVM."""
    rv.compile(lambda x: -x)(rv.ones(2))  # The scheduler is loaded once for the whole process.
    monkeypatch.setenv("RANVIER_CACHE", str(tmp_path))
    assemble, calls = loader.assemble, []
    monkeypatch.setattr(loader, "assemble", lambda *args: calls.append(args) or assemble(*args))

    def run():
        calls.clear()
        cache.compiled.cache_clear()
        monkeypatch.setattr("ranvier.backends.choice._programs", {})
        assert rv.compile(lambda x: x * x + 1)(rv.full((3,), 2.0)).tolist() == [5, 5, 5]
        return len(calls)

    return run


def test_a_second_process_compiles_nothing(compile_afresh):
    assert [compile_afresh(), compile_afresh()] == [1, 0]


@pytest.mark.parametrize("damage", [lambda b: b"", lambda b: b[:-9], lambda b: b[:-1] + bytes([b[-1] ^ 1])])
def test_a_damaged_file_is_compiled_again(compile_afresh, tmp_path, damage):
    compile_afresh()
    [file] = tmp_path.iterdir()
    file.write_bytes(damage(file.read_bytes()))
    assert [compile_afresh(), compile_afresh()] == [1, 0]


def test_code_for_another_processor_is_not_used(compile_afresh, monkeypatch):
    compile_afresh()
    other = host()._replace(cpu="x86-64-v2" if host().is_x86 else "cortex-a53", features="", lanes=4)
    monkeypatch.setattr("ranvier.backends.choice.host", lambda: other)
    assert compile_afresh() == 1


def test_a_cache_that_cannot_be_written_is_done_without(compile_afresh, tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setenv("RANVIER_CACHE", str(tmp_path / "file" / "kernels"))
    assert [compile_afresh(), compile_afresh()] == [1, 1]


def test_pruning_keeps_the_most_recently_used(tmp_path):
    for age in range(5):
        (tmp_path / f"{age}.kernel").write_bytes(bytes(100))
        os.utime(tmp_path / f"{age}.kernel", (0, 1000 - age))
    (tmp_path / "notes.txt").write_bytes(bytes(1000))
    cache.prune(tmp_path, most_bytes=250)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["0.kernel", "1.kernel", "notes.txt"]
