from tests.manual import code_on


def test_the_examples_in_the_manual_run_and_learn(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {}
    exec(code_on("docs/estimators.md"), names)
    assert names["score"] > 0.95
    assert (tmp_path / "rent.onnx").exists()
