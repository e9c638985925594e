import datetime
import io
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import sparse

import ranvier as rv
from ranvier.estimators import TableEncoder


def column_of(values, name="a"):
    return TableEncoder().fit(pd.DataFrame({name: values})).columns_[0]


def test_each_column_is_described(train):
    described = {column.name: (column.kind, column.description) for column in TableEncoder().fit(train[0]).columns_}
    assert described["order id"] == ("ignored", "an identifier")
    assert described["shop"] == ("ignored", "the same in every row")
    assert described["country"] == ("category", "3 categories")
    assert described["age"] == ("number", f"from 18 to 79, {train[0]['age'].isna().sum()} blank")
    assert described["day"][0] == "date" and described["day"][1].endswith("day of year, day of week")


@pytest.mark.parametrize(
    ("values", "kind"),
    [
        (pd.array([1, None, 3], "Int64"), "number"),
        (np.array([1, 2, 200], np.uint8), "number"),
        (np.array([1, 2, 3], np.float16), "number"),
        ([Decimal("1.5"), Decimal(2), None], "number"),
        (["1.5", "2", " "], "number"),
        (["1.5", "?", "N/A"], "number"),
        (["NA", "NA", "None", "None"], "category"),
        (pd.to_timedelta([1, 2, None], "h"), "number"),
        (["2024-01-31", "2024-02-01 10:00", None], "date"),
        ([datetime.date(2024, 1, 1), datetime.date(1500, 1, 1), None], "date"),
        (pd.period_range("2024-01", periods=3, freq="M"), "date"),
        (pd.Categorical([1, 2, 1, 2]), "category"),
        (pd.array([True, None, True], "boolean"), "category"),
        (["1_2", "1_2", "12_0", "12_0"], "category"),
        (["2", "2", "many"], "category"),
        (["nan", "nan", "inf", "inf"], "category"),
        (["Ann", "Bo", "Cy"], "ignored"),
        ([None, None], "ignored"),
    ],
)
def test_a_column_is_typed_by_its_values(values, kind):
    frame = pd.DataFrame({"a": values})
    encoder = TableEncoder().fit(frame)
    matrix = encoder.transform(frame)
    assert encoder.columns_[0].kind == kind
    assert np.isfinite(matrix).all() and matrix.shape[1] == len(encoder.get_feature_names_out())
    assert np.ptp(matrix, axis=0).any() == (kind != "ignored")


@pytest.mark.parametrize("name", ["id", "ID", "PassengerId", "user_id", "Unnamed: 0", "id_client", "index"])
def test_whole_numbers_that_never_repeat_are_an_identifier_under_such_a_name(name):
    assert column_of(np.arange(50), name).kind == "ignored"
    assert column_of(np.arange(50) // 2, name).kind == "number"


@pytest.mark.parametrize("name", ["year", "paid", "price index", "idle", "LIPID"])
def test_other_numbers_that_never_repeat_are_kept(name):
    assert column_of(np.arange(50), name).kind == "number"


def test_polars_and_pandas_and_lists_give_the_same_matrix(train):
    frame = train[0].assign(kind=pd.Categorical(train[0]["country"]), at=train[0]["day"].dt.tz_localize("Asia/Tokyo"))
    expected = TableEncoder().fit_transform(frame)
    assert np.array_equal(TableEncoder().fit_transform(pl.from_pandas(frame)), expected)
    plain = frame[["size", "country", "age"]]
    assert np.array_equal(TableEncoder().fit_transform(plain.to_numpy().tolist()), TableEncoder().fit_transform(plain))


def test_a_date_is_the_same_in_any_unit_zone_or_type():
    times = pd.Series(pd.date_range("2024-03-01", periods=90, freq="17h", tz="Europe/Paris"))
    encoder = TableEncoder().fit(times.to_frame("t"))
    expected = encoder.transform(times.to_frame("t"))
    assert encoder.columns_[0].cycles == ["day of week", "time of day"]
    for other in (times.dt.as_unit("s"), times.dt.tz_convert("UTC"), times.astype(str), times.dt.tz_localize(None)):
        assert np.array_equal(encoder.transform(other.to_frame("t")), expected)


def test_a_category_is_the_same_whether_it_comes_as_integer_float_or_text():
    encoder = TableEncoder().fit(pd.DataFrame({"a": pd.Categorical([1, 2, 1, 2])}))
    for values in ([2, 1, 7], [2.0, 1.0, np.nan], ["2", "1", ""]):
        assert encoder.encode(pd.DataFrame({"a": values})).codes[:, 0].tolist() == [3, 2, 0]


def test_only_the_commonest_categories_are_told_apart():
    column = TableEncoder(max_categories=2).fit(pd.DataFrame({"a": list("zzzzyyyxxw")})).columns_[0]
    assert (column.categories, column.description) == (["y", "z"], "2 categories and 2 rare values")


def test_outliers_and_a_large_mean_leave_the_rest_apart():
    values = np.array([*(1e12 + np.arange(100)), 1e300, np.inf, -np.inf])
    scaled = TableEncoder().fit_transform(values[:, None])[:, 0]
    assert (np.diff(scaled[:100]) > 0.01).all() and scaled[100:].tolist() == [3, 3, -3]


def test_a_sparse_matrix_stays_sparse_and_is_not_changed():
    matrix = sparse.csr_array(np.array([[0, 10.0], [-4, 0], [2, 0]]))
    encoder = TableEncoder().fit(matrix)
    assert encoder.transform(matrix).nnz == 3 and matrix.data.tolist() == [10, -4, 2]
    assert np.array_equal(encoder.transform(matrix.toarray()).toarray(), encoder.transform(matrix.tocoo()).toarray())


@pytest.mark.parametrize(
    ("table", "message"),
    [
        (np.zeros((2, 20_001)), "20,001 columns, and the limit is 20,000"),
        (sparse.csr_array((2, 10**7)), "the limit is 200,000"),
        (pd.DataFrame([[1, 2]], columns=["a", "a"]), "Several columns are called 'a'"),
        (pd.DataFrame({"a": []}), "empty"),
    ],
)
def test_an_unusable_table_is_refused(table, message):
    with pytest.raises(ValueError, match=message):
        TableEncoder().fit(table)


@pytest.mark.parametrize(("name", "value"), [("size", "12,5"), ("day", "03/04/2024"), ("day", 17)])
def test_a_value_of_the_wrong_kind_is_named_with_its_column(train, name, value):
    with pytest.raises(ValueError, match=f"In column '{name}', {value!r} is not a"):
        TableEncoder().fit(train[0]).transform(train[0].assign(**{name: value}))


def test_an_encoder_is_saved_without_pickle(train):
    encoder, file = TableEncoder().fit(train[0]), io.BytesIO()
    rv.save(encoder, file)
    loaded = rv.load(io.BytesIO(file.getvalue()))
    assert loaded.columns_ == encoder.columns_
    assert np.array_equal(loaded.transform(train[0]), encoder.transform(train[0]))


TIMES = pd.Series(pd.date_range("2024-01-01", periods=30, freq="31h")).where(np.arange(30) != 3)
PARIS = TIMES.dt.tz_localize("Europe/Paris")


@pytest.mark.parametrize(
    ("values", "plain"),
    [
        (PARIS.astype("timestamp[us, tz=Europe/Paris][pyarrow]"), PARIS),
        (TIMES.dt.date.astype("date32[pyarrow]"), TIMES.dt.normalize()),
        (TIMES.dt.tz_localize(datetime.timezone(datetime.timedelta(hours=-5), "Office time")), TIMES),
    ],
)
def test_arrows_dates_and_zones_of_any_name_go_by_the_clock_on_the_wall(values, plain):
    encoded, expected = (TableEncoder().fit_transform(pd.DataFrame({"a": each})) for each in (values, plain))
    np.testing.assert_array_equal(encoded, expected)


def test_a_column_of_records_is_named():
    with pytest.raises(TypeError, match="'a' has several values"):
        TableEncoder().fit(pl.DataFrame({"a": [{"x": 1, "y": 2}, {"x": 3, "y": 4}]}))
