import json
from dataclasses import dataclass
from pathlib import Path

import pytest

from ranvier.report import RunFolder, RunFolderError, RunSettings


@dataclass(frozen=True, kw_only=True)
class Settings(RunSettings):
    batch_size: int = 8


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def begin(system="toy", **settings):
    folder = RunFolder(system, Settings(**settings))
    folder.claim()
    return folder


def test_each_run_gets_a_new_folder_under_runs_and_resuming_takes_the_newest():
    assert [begin().path for _ in range(10)] == [Path(f"runs/toy-{number}") for number in range(1, 11)]
    assert begin(resume=True).path == Path("runs/toy-10")


def test_two_runs_that_start_together_never_share_a_folder():
    first, second = RunFolder("toy", Settings()), RunFolder("toy", Settings())
    first.claim()
    second.claim()
    assert first.path != second.path
    late = RunFolder("toy", Settings(out=Path("same")))
    begin(out=Path("same"))
    with pytest.raises(RunFolderError, match="Another run"):
        late.claim()


@pytest.mark.parametrize("name", ["result.json", "model.safetensors", "report.html", "checkpoint.safetensors"])
def test_an_earlier_run_is_never_overwritten(name):
    Path(name).write_text("precious")
    with pytest.raises(RunFolderError, match="already holds a run"):
        begin(out=Path())
    with pytest.raises(RunFolderError, match="is a file"):
        begin(out=Path(name))
    assert Path(name).read_text() == "precious"


def test_a_resumed_run_has_the_settings_that_it_began_with():
    result = begin(batch_size=4, seed=3, time_limit=1).result
    assert json.loads(result.read_text())["settings"] == {"seed": 3, "batch_size": 4}
    assert begin(resume=True, seed=3).settings == Settings(batch_size=4, seed=3, resume=True)
    with pytest.raises(RunFolderError, match="began with --batch-size 4, not 2"):
        begin(resume=True, batch_size=2)


def test_resuming_what_is_not_this_systems_run_is_refused():
    with pytest.raises(RunFolderError, match="no toy run"):
        begin(resume=True)
    with pytest.raises(RunFolderError, match="no run to resume"):
        begin(resume=True, out=Path("typo"))
    other = begin("other")
    with pytest.raises(RunFolderError, match="a run of other"):
        begin(resume=True, out=other.path)
    other.result.write_text("{")
    with pytest.raises(RunFolderError, match="damaged"):
        begin("other", resume=True)
