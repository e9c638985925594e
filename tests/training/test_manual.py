from tests.manual import code_on


def test_the_examples_in_the_manual_run_and_learn(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {}
    exec(code_on("docs/training.md"), names)
    assert (names["classes"] == names["y"]).mean() > 0.9
    assert (tmp_path / "curves.png").exists()
