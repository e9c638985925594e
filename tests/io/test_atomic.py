import os
import signal
import subprocess
import sys

import pytest

import ranvier as rv
from ranvier.io.atomic import replacing


def test_the_file_changes_only_when_the_block_ends(tmp_path):
    path = tmp_path / "plot.png"
    path.write_text("old")
    path.chmod(0o600)
    with replacing(path) as temporary:
        temporary.write_text("new")
        assert (path.read_text(), temporary.suffix) == ("old", ".png")
    assert (path.read_text(), path.stat().st_mode & 0o777, list(tmp_path.iterdir())) == ("new", 0o600, [path])


def test_an_interrupted_write_leaves_only_the_earlier_file(tmp_path):
    path = tmp_path / "model"
    path.write_text("old")
    with pytest.raises(KeyboardInterrupt), replacing(path) as temporary:
        temporary.write_text("ne")
        raise KeyboardInterrupt
    assert (path.read_text(), list(tmp_path.iterdir())) == ("old", [path])


def test_a_link_stays_a_link(tmp_path):
    (link := tmp_path / "latest").symlink_to(tmp_path / "model")
    with replacing(link) as temporary:
        temporary.write_text("new")
    assert link.is_symlink() and (tmp_path / "model").read_text() == "new"


def test_a_pipe_is_not_replaced(tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    with replacing(pipe) as temporary:
        assert temporary.is_fifo()
    assert pipe.is_fifo()


@pytest.mark.parametrize(("name", "message"), [("missing/model", "no folder"), (".", "it is a folder")])
def test_a_path_that_cannot_be_a_file_is_explained(tmp_path, name, message):
    with pytest.raises(OSError, match=message), replacing(tmp_path / name):
        pass


@pytest.mark.parametrize(("reaction", "status"), [("SIG_IGN", 1), ("SIG_DFL", -signal.SIGXFSZ)], ids=["full", "killed"])
def test_a_save_that_runs_out_of_room_or_is_killed_leaves_the_earlier_file(tmp_path, reaction, status):
    script = f"""
import resource, signal
import ranvier as rv
rv.save([1], "model")
signal.signal(signal.SIGXFSZ, signal.{reaction})
resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
resource.setrlimit(resource.RLIMIT_FSIZE, (10_000, 10_000))
rv.save(rv.ones(100_000), "model")
"""
    assert subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True).returncode == status
    assert rv.load(tmp_path / "model") == [1]


def test_a_failure_names_the_file_and_not_its_temporary(tmp_path):
    with pytest.raises(OSError, match=r"No space.*model\.pt'$"), replacing(tmp_path / "model.pt") as temporary:
        raise OSError(28, "No space left on device", str(temporary))
