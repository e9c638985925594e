import re
from pathlib import Path


def test_the_examples_in_the_manual_run_and_learn(tmp_path, monkeypatch):
    manual = (Path(__file__).parents[2] / "docs" / "estimators.md").read_text(encoding="utf-8")
    monkeypatch.chdir(tmp_path)
    names = {}
    exec("\n".join(re.findall(r"```python\n(.*?)```", manual, re.DOTALL)), names)
    assert names["score"] > 0.95
    assert (tmp_path / "rent.onnx").exists()
