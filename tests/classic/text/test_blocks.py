import bz2
import gzip
import lzma
import zipfile

import pytest

from ranvier.classic.text import files

TEXT = "".join(f"line {number} é\n" for number in range(500))
PACKERS = {".gz": gzip.compress, ".bz2": bz2.compress, ".xz": lzma.compress}


def packed(tmp_path, suffix):
    path = tmp_path / f"text{suffix}"
    if suffix == ".zip":
        with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
            archive.writestr("text", TEXT)
    else:
        path.write_bytes(PACKERS[suffix](TEXT.encode()))
    return path


@pytest.mark.parametrize("suffix", [*PACKERS, ".zip"])
def test_compressed_files_come_in_whole_lines(tmp_path, monkeypatch, suffix):
    monkeypatch.setattr(files, "BLOCK", 100)
    blocks = list(files.blocks(packed(tmp_path, suffix)))
    assert len(blocks) > 10 and all(block.endswith("\n") for block in blocks)
    assert "".join(blocks) == TEXT


@pytest.mark.parametrize("suffix", [*PACKERS, ".zip"])
@pytest.mark.parametrize(
    "damage", [lambda x: x[: len(x) // 2], lambda x: x[:60] + bytes(40) + x[100:], lambda _: b"a b" * 9]
)
def test_damaged_archives_are_refused(tmp_path, suffix, damage):
    path = packed(tmp_path, suffix)
    path.write_bytes(damage(path.read_bytes()))
    with pytest.raises(ValueError, match=r"damaged|not utf-8"):
        list(files.blocks(path))


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16", "utf-16-le"])
def test_another_encoding_is_refused_until_it_is_named(tmp_path, encoding):
    (path := tmp_path / "text").write_text(TEXT, encoding=encoding)
    with pytest.raises(ValueError, match="give its encoding"):
        list(files.blocks(path))
    assert "".join(files.blocks(path, encoding)) == TEXT


def test_text_with_no_break_is_refused_before_it_fills_memory(tmp_path):
    (path := tmp_path / "text").write_text("x" * 3 * files.BLOCK)
    with pytest.raises(ValueError, match="no break"):
        next(files.blocks(path))
