"""One fit of one model on one table. These run in child processes, which import libraries only once they are set up."""

import os
import resource
import time
import warnings
from pathlib import Path
from typing import Any

from benchmarks.tables import Row

ADULT = "age work weight education years marital job relation race sex gain loss hours country income"
# The files, how to read them, the target, whether that is a class, and the columns that add up to it.
SOURCES: dict[str, tuple[list[str], dict[str, Any], str, bool, list[str]]] = {
    "adult": (
        ["adult.data.gz", "adult.test.gz"],
        {"names": ADULT.split(), "skipinitialspace": True, "na_values": "?", "comment": "|"},
        "income",
        True,
        [],
    ),
    "bank": (["bank-full.csv.gz"], {"sep": ";"}, "y", True, []),
    "california": (["california-housing.csv"], {}, "median_house_value", False, []),
    "bike-hour": (["bike-hour.csv"], {"parse_dates": ["dteday"]}, "cnt", False, ["casual", "registered"]),
    "wine": (["winequality-white.csv"], {"sep": ";"}, "quality", False, []),
    "bike-day": (["bike-day.csv"], {"parse_dates": ["dteday"]}, "cnt", False, ["casual", "registered"]),
    "titanic": (["titanic.csv"], {}, "Survived", True, []),
    "penguins": (["penguins-raw.csv"], {"parse_dates": ["Date Egg"]}, "Species", True, []),
}
# Ranvier gets every column as it is. For the peers these are dropped, as a careful user would drop them.
IDENTIFIERS = ["PassengerId", "Name", "Ticket", "Individual ID"]


def read(name: str) -> tuple[Any, Any, bool]:
    import pandas as pd

    files, options, target, has_classes, parts = SOURCES[name]
    folder = Path(os.environ["RANVIER_DATA"]) / "tables"
    frame = pd.concat([pd.read_csv(folder / file, **options) for file in files], ignore_index=True)
    y = frame[target].str.rstrip(".") if name == "adult" else frame[target]
    return frame.drop(columns=[target, *parts]), y.to_numpy(), has_classes


def _tidied(frame: Any) -> Any:
    """With no identifiers, dates as numbers, and text as categories in which a blank is one more."""
    frame = frame.drop(columns=IDENTIFIERS, errors="ignore")
    for name in frame.select_dtypes("datetime"):
        dates = frame[name].dt
        parts = {f"{name} in year": dates.day_of_year, f"{name} in week": dates.day_of_week}
        frame = frame.assign(**parts, **{name: frame[name].astype("int64").astype(float)})
    return frame.assign(**{name: frame[name].fillna("").astype("category") for name in _text_columns(frame)})


def _text_columns(frame: Any) -> list[str]:
    return list(frame.select_dtypes(exclude=["number", "datetime"]))


def _mlp(frame: Any, has_classes: bool, **options: Any) -> Any:
    from sklearn.compose import TransformedTargetRegressor, make_column_transformer
    from sklearn.impute import SimpleImputer
    from sklearn.neural_network import MLPClassifier, MLPRegressor
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import OneHotEncoder, StandardScaler

    numbers = make_pipeline(SimpleImputer(strategy="median", add_indicator=True), StandardScaler())
    categories = OneHotEncoder(handle_unknown="infrequent_if_exist", min_frequency=5, sparse_output=False)
    columns = make_column_transformer((categories, _text_columns(frame)), remainder=numbers)
    if has_classes:
        return make_pipeline(columns, MLPClassifier(**options))
    return make_pipeline(columns, TransformedTargetRegressor(MLPRegressor(**options), transformer=StandardScaler()))


def build(model: str, frame: Any, has_classes: bool, seed: int) -> Any:
    if model == "Ranvier":
        from ranvier.estimators import NeuralClassifier, NeuralRegressor

        return (NeuralClassifier if has_classes else NeuralRegressor)(random_state=seed)
    from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import FunctionTransformer

    tidy = _tidied(frame)
    if model == "HGB":
        peer = (HistGradientBoostingClassifier if has_classes else HistGradientBoostingRegressor)(random_state=seed)
    elif model == "CatBoost":
        from catboost import CatBoostClassifier, CatBoostRegressor

        options = {"cat_features": _text_columns(tidy), "verbose": False, "allow_writing_files": False}
        peer = (CatBoostClassifier if has_classes else CatBoostRegressor)(random_seed=seed, **options)
    else:
        peer = _mlp(tidy, has_classes, random_state=seed, early_stopping=model == "MLP-early")
    return make_pipeline(FunctionTransformer(_tidied), peer)


def figures(name: str, model: str, seed: int) -> Row:
    from sklearn.metrics import accuracy_score, log_loss, r2_score
    from sklearn.model_selection import train_test_split

    warnings.filterwarnings("ignore", module="sklearn")
    frame, y, has_classes = read(name)
    split = train_test_split(frame, y, test_size=0.2, random_state=seed, stratify=y if has_classes else None)
    train, test, y_train, y_test = split
    estimator = build(model, train, has_classes, seed)
    start = time.perf_counter()
    predicted = estimator.fit(train, y_train).predict(test)
    row = {"seconds": time.perf_counter() - start}
    row["score"] = (accuracy_score if has_classes else r2_score)(y_test, predicted.ravel())
    return row | ({"log loss": log_loss(y_test, estimator.predict_proba(test))} if has_classes else {})


def growth(rows: int) -> Row:
    """Time and memory on a frame of 15 numbers, 4 text columns and a date."""
    import numpy as np
    import pandas as pd

    from ranvier.estimators import NeuralClassifier

    rng = np.random.default_rng(0)
    frame = pd.DataFrame({f"number {i}": rng.normal(size=rows) for i in range(15)})
    for count in (3, 10, 100, 5000):
        frame[f"text {count}"] = pd.Series([f"kind {i}" for i in range(count)]).array.take(
            rng.integers(count, size=rows)
        )
    frame["date"] = np.datetime64("2020-01-01", "s") + rng.integers(10**8, size=rows)
    signal = frame["number 0"] * frame["number 1"] + (frame["text 3"] == "kind 0") - (frame["date"].dt.day_of_week > 4)
    y = 3 * signal + rng.logistic(size=rows) > 0

    def peak() -> float:
        return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024

    before, start = peak(), time.perf_counter()
    model = NeuralClassifier(random_state=0).fit(frame, y)
    fitted = time.perf_counter()
    model.predict_proba(frame)
    row = {"Rows": f"{rows:,}", "Fit s": fitted - start, "Predict s": time.perf_counter() - fitted}
    return row | {"Frame MB": float(frame.memory_usage(deep=True).sum() / 2**20), "Added peak MB": peak() - before}
