import json
import tarfile
from pathlib import Path

import numpy as np
import pytest

from ranvier.io import kinds
from ranvier.report.comparison import Comparison
from ranvier.training import Run
from tests.io.specimens import FOLDER, SPECIMENS, archive_of


def test_every_kind_has_a_specimen_and_every_specimen_its_file():
    assert {*kinds.MODELS, *kinds.OBJECTS} <= set(SPECIMENS), "Add it to tests/io/specimens.py, and run that."
    assert set(FOLDER.iterdir()) == set(map(archive_of, SPECIMENS))


@pytest.mark.parametrize("name", SPECIMENS)
def test_a_file_from_an_earlier_version_gives_what_it_gave_then(name, tmp_path, monkeypatch):
    with tarfile.open(archive_of(name)) as archive:
        archive.extractall(tmp_path, filter="data")
    monkeypatch.chdir(tmp_path)
    for drawing in ((Run, "report"), (Comparison, "write")):  # These are slow, and read no file.
        monkeypatch.setattr(*drawing, lambda *_: None)
    found, expected = SPECIMENS[name].read(), json.loads(Path("expected.json").read_text())
    assert list(found) == list(expected)
    for key, value in expected.items():
        if np.asarray(value).dtype.kind == "f":
            np.testing.assert_allclose(found[key], value, rtol=1e-4, atol=1e-5, err_msg=key)
        else:
            assert np.asarray(found[key]).tolist() == value, key
