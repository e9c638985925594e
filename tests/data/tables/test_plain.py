import numpy as np
import pandas as pd
import pytest

from ranvier.data import DataError
from ranvier.data.tables import TableReader, files, read_table, sheets, survey

NAMES = ["whole", "amount", "note", "when", "y"]
ODD_NUMBERS = [
    "",
    "NA",
    "?",
    "inf",
    " 7",
    '"8"',
    "007",
    "-0",
    "1e5",
    "1.5",
    "1.",
    '"1,234"',
    "$3",
    "12%",
    "1_2",
    "many",
]
ODD_NOTES = ["", " a", '"a""b"', '"two\nlines"', '12" pipe', "é", "\0a", "NA", "#c", '"x" y', '"open', "7"]


def messy(seed):
    """Mostly plain lines, and a few of each kind that pandas would read in its own way."""
    rng = np.random.default_rng(seed)
    mark, end = rng.choice(list(",;\t|")), rng.choice(["\n", "\r\n"])
    rows = [
        [str(rng.integers(-999, 999)), repr(rng.normal()), f'"n{mark}{n % 5}"', f"2024-01-{n % 28 + 1:02}", "ab"[n % 2]]
        for n in range(400)
    ]
    rows[1][1] = "NA"
    for row in rng.integers(100, 400, 6):
        rows[row][1] = "NA"
    for row in rng.integers(100, 400, 2):
        rows[row][rng.integers(2)] = rng.choice(ODD_NUMBERS)
    rows[rng.integers(100, 400)][2] = rng.choice(ODD_NOTES)
    for row in rng.integers(100, 400, 2):
        rows.insert(row, [[], [""] * 5, NAMES, [*rows[0], ""], rows[0], rows[0], rows[0], rows[0][:4]][rng.integers(8)])
    rows += [[], ["1", "2.5", "", "", ""], ["", "2.5", "Total", "", ""]][rng.integers(3) :] + [[]] * 30
    return "".join(mark.join(row) + end for row in [NAMES, *rows])


def outcome(path):
    try:
        table = read_table(path, "y")
        later = TableReader(path, table.schema)
    except DataError as error:
        return None, str(error)
    return table.frame, (table.schema, table.ignored, table.notes, later.spellings, later.survey.rows)


@pytest.fixture(autouse=True)
def small_blocks(monkeypatch):
    monkeypatch.setattr(sheets, "_BLOCK", 500)
    monkeypatch.setattr(files, "_CHUNK_CELLS", 0)
    monkeypatch.setattr(files, "_LEAST_CHUNK_ROWS", 40)


@pytest.mark.parametrize("seed", range(10))
def test_the_shortcut_changes_no_value_line_note_or_refusal(seed, tmp_path, monkeypatch):
    (path := tmp_path / "table.csv").write_bytes(messy(seed).encode())
    frame, found = outcome(path)
    monkeypatch.setattr(survey.Survey, "_note_if_plain", lambda *_: None)
    expected_frame, expected = outcome(path)
    assert found == expected
    if expected_frame is not None:
        pd.testing.assert_frame_equal(frame, expected_frame, check_exact=True)


def test_most_of_a_plain_file_takes_the_shortcut_and_keeps_every_bit(tmp_path):
    amounts = np.random.default_rng(0).normal(size=2000) * 10.0 ** np.resize(np.arange(-20, 20), 2000)
    (path := tmp_path / "table.csv").write_text("x,y\n" + "".join(f"{x!r},a\n" for x in amounts.tolist()))
    table = read_table(path, "y")
    assert table.frame["x"].tolist() == amounts.tolist() and table.frame.index.tolist() == list(range(2, 2002))
    plain = survey.Survey(table.file, {"x": None}).plain
    assert sum(len(chunk) for chunk in table.file.chunks(plain) if chunk["x"].dtype == float) > 1500


def test_a_column_that_only_begins_with_numbers_keeps_their_spelling(tmp_path):
    codes = [f"{n % 50:03}" for n in range(300)] + [f"A{n % 50}" for n in range(300)]
    (path := tmp_path / "table.csv").write_text("code,y\n" + "".join(f"{code},a\n" for code in codes))
    assert read_table(path, "y").frame["code"].tolist() == codes
