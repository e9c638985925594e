import bz2
import csv
import datetime
import gzip
import io
import lzma
import unicodedata
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pytest

from ranvier.data import DataError
from ranvier.data.tables import Format, TableReader, files, read_table

ROWS = 40
BOOKS = Path(__file__).with_name("books")  # `clean()`, as xlwt, pyxlsbwriter and odfpy saved it.


def clean():
    generator = np.random.default_rng(0)
    return pd.DataFrame(
        {
            "joined": pd.Timestamp("2023-01-01") + pd.to_timedelta(generator.integers(0, 600, ROWS), "D"),
            "city": generator.choice(["Zürich", "São Paulo", "New York, NY", "NA"], ROWS),
            "income": np.where(np.arange(ROWS) == 3, np.nan, generator.normal(2000, 2500, ROWS).round(2)),
            "visits": generator.integers(0, 5000, ROWS).astype(float),
            "churn": generator.choice(["yes", "no"], ROWS),
        }
    )


def text(separator=",", date="%Y-%m-%d", number="{:.10g}".format, blank="", **options):
    frame = clean()
    frame["joined"] = frame["joined"].dt.strftime(date)
    for name in ("income", "visits"):
        frame[name] = [blank if np.isnan(value) else number(value) for value in frame[name]]
    return frame.to_csv(index=False, sep=separator, **{"lineterminator": "\n", **options})


def german(value):
    return f"{value:,.10g}".translate(str.maketrans(".,", ",."))


def workbook(**sheets):
    book, saved = openpyxl.Workbook(), io.BytesIO()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(saved)
    return saved.getvalue()


def cells():
    return [list(clean()), *([None if pd.isna(cell) else cell for cell in row] for row in clean().to_numpy().tolist())]


SAVED = {
    "plain.csv": text,
    "tabs.TSV": lambda: text("\t"),
    "bars.txt": lambda: text("|", quoting=csv.QUOTE_ALL),
    "windows.csv": lambda: text(lineterminator="\r\n").encode("cp1252"),
    "old-mac.csv": lambda: text(lineterminator="\r"),
    "mark.csv": lambda: text().encode("utf-8-sig"),
    "unicode.txt": lambda: text("\t").encode("utf-16"),
    "decomposed.csv": lambda: unicodedata.normalize("NFD", text()),
    "packed.csv.gz": lambda: gzip.compress(text().encode()),
    "packed.csv.bz2": lambda: bz2.compress(text().encode()),
    "packed.csv.xz": lambda: lzma.compress(text().encode()),
    "nul.csv": lambda: text().replace(",", ",\0"),
    "german.csv": lambda: text(";", "%d.%m.%Y", german),
    "french.csv": lambda: text(";", "%d/%m/%Y", lambda value: german(value).replace(".", "\u202f")),
    "american.csv": lambda: text(",", "%m/%d/%y", lambda x: f"${x:,.2f}" if x >= 0 else f"(${-x:,.2f})", "#N/A"),
    "words.csv": lambda: text(date="%A, %B %d, %Y 12:00 AM", blank="n/a"),
    "short-month.csv": lambda: text(date="%d-%b-%y", number="{:e}".format),
    "titled.csv": lambda: "Customers\nTarget,churn\n\n" + text() + "Total,,1,2,\n\nSource: us\n",
    "gaps.csv": lambda: text().replace("\n", "\n\n,,,,\n  \n", 3),
    "spaces.csv": lambda: text(";").replace(";", "; ").replace("\n", " ;\n"),
    "joined-up.csv": lambda: text().replace("\n2", f"\n{','.join(clean())}\n2", 2),
    "book.xlsx": lambda: workbook(Notes=[["About churn"]], Data=[["Title"], [], *([None, *row] for row in cells())]),
    "columns.parquet": lambda: clean().to_parquet(),
    **{path.name: path.read_bytes for path in sorted(BOOKS.iterdir())},
}


@pytest.fixture
def saved(tmp_path):
    def save(content, name="table.csv"):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return tmp_path / name

    return save


@pytest.fixture
def small_chunks(monkeypatch):
    monkeypatch.setattr(files, "_CHUNK_CELLS", 0)
    monkeypatch.setattr(files, "_LEAST_CHUNK_ROWS", 7)


def assert_clean(frame):
    pd.testing.assert_frame_equal(frame[list(clean())].reset_index(drop=True), clean(), check_dtype=False)


@pytest.mark.parametrize("name", SAVED)
def test_every_way_of_saving_gives_the_same_table_in_training_and_in_prediction(name, saved, small_chunks):
    path = saved(SAVED[name](), name)
    assert_clean(read_table(path, "churn").frame)
    assert_clean(TableReader(path, read_table(clean(), "churn").schema, with_target=True).whole().frame)


@pytest.mark.parametrize("seed", range(5))
def test_random_numbers_and_moments_survive_any_spelling(seed, saved):
    generator = np.random.default_rng(seed)
    amounts = (generator.normal(size=60) * 10.0 ** generator.integers(0, 8, 60)).round(2)
    moments = pd.to_datetime(generator.integers(0, 2**31, 60), unit="s")
    number = [german, "{:,.2f} €".format, lambda x: f"{x:,.2f}".replace(",", "'"), repr, german][seed]
    date = ["%d/%m/%Y %H:%M:%S", "%m/%d/%Y %I:%M:%S %p", "%Y/%m/%d %X", "%d %b %Y, %X", "%Y-%m-%dT%XZ"][seed]
    frame = pd.DataFrame({"at": moments.strftime(date), "y": list(map(number, amounts.tolist()))})
    read = read_table(saved(frame.to_csv(index=False, sep=";")), "y").frame
    assert read["y"].tolist() == amounts.tolist() and read["at"].tolist() == list(moments)


def test_a_chunk_is_read_as_the_end_of_the_file_shows_that_it_must_be(saved, small_chunks):
    schema = read_table(saved("when,x,code,y\n2024-01-02,1.5,A,a\n2024-03-02,2.5,7,b\n2024-03-02,2,A,b\n"), "y").schema
    later = saved("when;x;code\n" + "01/02/2024;1.234;7.0\n" * 60 + "01/31/2024;1,5;a\n")
    chunks = [rows for _, rows in TableReader(later, schema).chunks()]
    assert len(chunks) > 2
    assert chunks[0].iloc[0].tolist() == [pd.Timestamp("2024-01-02"), 1234, "7"]


def test_what_a_later_file_leaves_open_is_read_as_in_training_or_refused(saved):
    schema = read_table(saved(text(";", "%d/%m/%Y", german)), "churn").schema
    path = saved("joined;city;income;visits\n01/02/2024;NA;1.234;7\n")
    reader = TableReader(path, schema)
    ((_, rows),) = reader.chunks()
    assert rows.iloc[0].tolist() == [pd.Timestamp("2024-02-01"), "NA", 1234, 7] and "day-first" in reader.notes[0]
    with pytest.raises(DataError, match="--dates day-first"):
        TableReader(path, read_table(clean(), "churn").schema)


def test_later_columns_and_labels_are_matched_however_they_are_typed(saved):
    schema = read_table(
        saved("Home_Town,member,zip,y\nOslo,true,01,a\nRome,false,02,b\n"), "y", types={"zip": "category"}
    ).schema
    reader = TableReader(saved("extra,ZIP,MEMBER,home town\n1,2,1, OSLO\n1,1.0,No,Bern\n"), schema)
    ((_, rows),) = reader.chunks()
    assert rows.to_numpy().tolist() == [["Oslo", "true", "02"], ["Bern", "false", "01"]]
    assert "'Bern'" in reader.notes[0]
    with pytest.raises(DataError, match="lacks the column 'member'"):
        TableReader(saved("zip,home town\n1,Oslo\n"), schema)


def test_a_file_with_no_header_is_matched_by_place_with_or_without_its_target(saved):
    schema = read_table(saved("a,1,5\nb,2,7\n"), "1", form=Format(no_header=True)).schema
    for content in ("b,3,9\n", "3,9\n", "column3,column2\n9,3\n"):
        ((_, rows),) = TableReader(saved(content), schema).chunks()
        assert rows.to_numpy().tolist() == [[3, 9]]


def test_ids_constants_and_row_numbers_are_ignored_and_codes_are_categories():
    order = np.random.default_rng(0).permutation(ROWS)
    extra = {"customerID": order * 7, "name": [f"n{x}" for x in order], "same": 1, "nr": range(ROWS), "void": None}
    kept = {"store_id": order % 3, "day": range(ROWS), "children": np.where(order % 20, (order % 3).astype(str), "3+")}
    table = read_table(clean().assign(**extra, **kept, order_date=45000 + order), "churn")
    assert set(table.ignored) == set(extra)
    assert [column.kind for column in table.schema.columns[-4:]] == ["category", "number", "category", "date"]


def test_letter_case_merges_words_but_not_short_codes(saved):
    table = read_table(saved("gene,y\nAa,Yes\nAA,yes \naa,Yes\nAA,no\nAa,\n"), "y")
    assert table.frame["y"].tolist() == ["Yes", "Yes", "Yes", "no"]
    assert table.schema.columns[0].labels == ["AA", "Aa", "aa"]
    assert "'yes' was read as 'Yes'" in table.notes[0] and "line 6" in table.notes[1]


@pytest.mark.parametrize(("gap", "classes"), [("", ["EU", "NA"]), ("NA", ["EU"])])
def test_a_target_of_na_is_a_class_unless_the_file_marks_gaps_with_it(gap, classes, saved):
    assert read_table(saved(f"x,y\n1,EU\n{gap},EU\n3,NA\n"), "y").target.labels == classes


def test_a_firm_called_total_is_kept(saved):
    assert len(read_table(saved("firm,y\nShell,1\nEni,2\nTotal,3\n"), "y").frame) == 3


def test_an_accent_late_in_a_large_file_decides_the_encoding(saved):
    content = "note,y\n" + f"{'x' * 1000},a\n" * 1200 + "x,Genève\n"
    assert read_table(saved(content.encode("cp1252")), "y").target.labels == ["Genève", "a"]


@pytest.mark.parametrize(("word", "encoding"), [("男性", "cp932"), ("Москва", "cp1251"), ("北京", "gb18030")])
def test_a_few_words_among_many_figures_decide_the_encoding(word, encoding, saved):
    content = "amount,y\n" + "".join(f"{n / 7:.2f},{'other' if n % 50 else word}\n" for n in range(400))
    assert word in read_table(saved(content.encode(encoding)), "y").target.labels


def test_codes_with_an_underscore_are_not_numbers(saved):
    frame = read_table(saved("plot,y\n" + "1_11,1_000\n11_1,25\n" * 2), "y").frame
    assert frame.head(2).to_numpy().tolist() == [["1_11", 1000], ["11_1", 25]]


def test_a_spreadsheets_times_are_hours_even_beyond_a_day(saved):
    times = [datetime.timedelta(hours=hours) for hours in (2.5, 26.5, 100.25)]
    book = saved(workbook(One=[["x", "y"], *([1, time] for time in times)]), "book.xlsx")
    assert read_table(book, "y").frame["y"].tolist() == [2.5, 26.5, 100.25]


@pytest.mark.parametrize("unit", ["s", "ns"])
def test_durations_are_seconds_in_whichever_unit_they_were_kept(unit, saved):
    frame = pd.DataFrame({"x": 1, "y": pd.to_timedelta([1, None, 3], "min").as_unit(unit)})
    for source in (frame, saved(frame.to_parquet(), "table.parquet")):
        assert read_table(source, "y").frame["y"].tolist() == [60, 180]


def test_repeated_names_are_numbered(saved):
    assert list(read_table(saved("x,x,x (2),x,y\n1,2,3,4,5\n"), "y").frame) == ["x", "x (2)", "x (2) (2)", "x (3)", "y"]


def test_the_user_settles_what_the_file_cannot(saved):
    path = saved("when;x;n;y\n" + "".join(f"01/02/2024;1.234;{n};a\n" for n in [*range(30), "many"]))
    table = read_table(path, "y", types={"n": "number"}, form=Format(dates="month-first", decimal="comma"))
    assert table.frame.iloc[1].tolist() == [pd.Timestamp("2024-01-02"), 1234, 1, "a"]
    assert table.frame["n"].isna().sum() == 1
    book = saved(workbook(One=[["x", "y"], [1, 2]], Two=[["x", "y"], [3, 4]]), "book.xlsx")
    assert read_table(book, "y", form=Format(sheet="two")).frame["y"].tolist() == [4]


@pytest.mark.parametrize(
    ("content", "target", "message"),
    [
        ("", "y", "is empty"),
        ("x,y\n", "y", "no rows"),
        ("x,price\n1,2\n", "prise", "Did you mean 'price'"),
        ("x,é\n1,2\n".encode("cp1252"), "y", "no column called 'y'.*--encoding"),
        ("x,n,y\n1,2,male\n3,4,b\n", "male", "no column called 'male'"),
        ("5,3,a\n2,3,b\n", "3", "--no-header"),
        ("x,y\n1,2\n3,4,5\n6,7\n", "y", "line 3 has 3 fields"),
        ("x,z,y\n1,2,3\n3,4\n6,7,8\n", "y", "line 3 has 2 fields"),
        ('x,y\n1,a\n2,"b\n3,c\n4,"d"\n', "y", "line 3.*quotation mark"),
        ("x,y\n01/02/2024,a\n03/04/2024,b\n", "y", "line 2: '01/02/2024'.*--dates"),
        ("x,y\n13/02/2024,a\n02/13/2024,b\n", "y", "line 3.*one way"),
        ("x;y\n1.234;a\n567;b\n", "y", "--decimal"),
        ("x,y\nkg,\n" + "".join(f"{n},a\n" for n in range(30)), "y", "line 2: 'kg' in the column 'x' is not a number"),
        (",".join(f"c{n}" for n in range(10_000)) + ",y\n", "y", "limit is 10,000"),
        (bytes(range(256)) * 9, "y", "cannot be read as text"),
    ],
    ids=range(15),
)
def test_a_fault_or_a_doubt_is_refused_with_its_cause(content, target, message, saved):
    with pytest.raises((DataError, ValueError), match=message):
        read_table(saved(content), target)


@pytest.mark.parametrize("name", ["packed.csv.gz", "book.xlsx", "columns.parquet"])
def test_a_file_cut_short_is_refused(name, saved):
    with pytest.raises(DataError, match=name):
        read_table(saved(SAVED[name]()[:-30], name), "churn")
