import re
import subprocess
import sys
import tarfile
from pathlib import Path

import pytest
from PIL import Image

from ranvier.vision import models
from tests.io.specimens import archive_of
from tests.manual import ROOT, code_on


@pytest.mark.parametrize("page", ["README.md", *(f"docs/{n}.md" for n in ("quickstart", "compile", "scaling", "data"))])
def test_the_code_on_a_page_runs(page, tmp_path):
    (tmp_path / "page.py").write_text(code_on(page))
    subprocess.run([sys.executable, "page.py"], cwd=tmp_path, check=True, timeout=300)


def test_the_code_on_the_zoos_page_runs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(models, "resnet18", lambda weights, untrained=models.resnet18: untrained())
    Path("runs/lenet5-1").mkdir(parents=True)
    with tarfile.open(archive_of("lenet5")) as archive:
        archive.extractall("runs/lenet5-1", filter="data")
    Image.effect_noise((40, 32), 50).save("photo.jpg")
    exec(code_on("docs/zoo.md"), names := {})
    assert names["digits"].shape == (1000,) and Image.open("dream.png").size == (40, 32)


def test_links_lead_to_files():
    pages = [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")]
    links = [page.parent / target for page in pages for target in re.findall(r"\]\(([\w./-]+)[)#]", page.read_text())]
    assert links
    assert [link for link in links if not link.exists()] == []
