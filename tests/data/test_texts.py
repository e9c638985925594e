import pytest

from ranvier.data import DataError, texts

TEXT = "Café\n\tnaïve “quotes”\n"


@pytest.mark.parametrize(
    ("saved", "encoding"),
    [
        (TEXT.encode(), "utf-8"),
        (TEXT.replace("\n", "\r\n").encode("utf-8-sig"), "utf-8"),
        (TEXT.replace("é", "e\u0301").replace("\n", "\r").encode(), "utf-8"),
        (TEXT.encode("cp1252"), "cp1252"),
        (TEXT.encode("utf-16"), "utf-16"),
    ],
)
def test_a_text_is_the_same_however_it_was_saved(saved, encoding, tmp_path):
    (tmp_path / "text").write_bytes(saved)
    assert texts.read_text(tmp_path / "text", encoding) == TEXT


@pytest.mark.parametrize("saved", [TEXT.encode("cp1252"), TEXT.encode("utf-16"), "plain".encode("utf-16-le")])
def test_another_encoding_is_never_guessed(saved, tmp_path):
    (tmp_path / "text").write_bytes(saved)
    with pytest.raises(DataError, match="--encoding"):
        texts.read_text(tmp_path / "text")


def test_a_missing_file_a_huge_one_and_an_unknown_encoding_are_named(tmp_path, monkeypatch):
    with pytest.raises(DataError, match="no text file"):
        texts.read_text(tmp_path)
    (tmp_path / "text").write_text("words")
    with pytest.raises(ValueError, match="'klingon'"):
        texts.read_text(tmp_path / "text", "klingon")
    monkeypatch.setattr(texts, "MOST_BYTES", 4)
    with pytest.raises(DataError, match="limit"):
        texts.read_text(tmp_path / "text")
