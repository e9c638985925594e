import numpy as np
import pandas as pd
import pytest

from ranvier.workflows.tables import Settings, plan
from ranvier.workflows.tables.leaks import leaks


@pytest.fixture
def visits(tmp_path):
    generator = np.random.default_rng(0)
    frame = pd.DataFrame(
        {
            "patient": [f"{generator.choice(['name', 'Name'])}{n}" for n in generator.integers(0, 30, 200)],
            "year": generator.integers(2000, 2020, 200),
            "dose": generator.normal(size=200).round(2),
            "grade": generator.integers(1, 6, 200),
            "ill": ["no"] * 180 + ["yes"] * 20,
        }
    )
    frame.to_csv(tmp_path / "visits.csv", index=False)
    return tmp_path / "visits.csv"


def parts(planned, name):
    return [[planned.rows[name].iloc[places] for places in split] for split in planned.splits]


@pytest.mark.parametrize("folds", [None, 5])
def test_rows_sorted_by_class_are_split_in_proportion(visits, folds):
    for train, test in parts(plan(Settings(visits, target="ill", folds=folds)), "ill"):
        assert ((train == "yes").sum(), (test == "yes").sum(), len(test)) == (16, 4, 40)
        assert train.index.intersection(test.index).empty


@pytest.mark.parametrize("folds", [None, 3])
def test_no_group_is_on_both_sides_or_is_an_input(visits, folds):
    planned = plan(Settings(visits, target="dose", group="Patient", folds=folds))
    assert all(set(train.str.lower()).isdisjoint(test.str.lower()) for train, test in parts(planned, "patient"))
    assert "patient" not in [column.name for column in planned.schema.columns]


def test_groups_can_be_typed_as_numbers(visits):
    [(train, test)] = parts(plan(Settings(visits, target="dose", group="year", type=["year=number"])), "year")
    assert set(train).isdisjoint(test)


@pytest.mark.parametrize("folds", [None, 3])
def test_every_test_row_is_later_than_every_training_row(visits, folds):
    planned = plan(Settings(visits, target="dose", time="year", drop=["grade,year"], folds=folds))
    assert [train.max() < test.min() for train, test in parts(planned, "year")] == [True] * (folds or 1)
    assert "year" not in [column.name for column in planned.schema.columns]


@pytest.mark.parametrize(
    ("target", "asked", "task"),
    [("grade", None, "classification"), ("grade", "regression", "regression"), ("year", None, "regression")],
)
def test_the_task_is_guessed_aloud_and_can_be_set(visits, target, asked, task):
    planned = plan(Settings(visits, target=target, task=asked))
    assert planned.task == task and ("--task" in planned.story[0]) == (asked is None)


def test_five_rows_are_refused_before_training(tmp_path):
    (tmp_path / "few.csv").write_text("x,y\n1,a\n4,b\n2,a\n8,b\n3,a\n")
    with pytest.raises(ValueError, match="has 5 rows"):
        plan(Settings(tmp_path / "few.csv", target="y"))


@pytest.mark.parametrize("rows", [60, 3000])
def test_a_column_that_gives_the_target_away_is_named_and_a_useful_one_is_not(rows):
    generator = np.random.default_rng(0)
    y, noise = pd.Series(generator.normal(size=rows)), generator.normal(size=rows)
    honest = pd.DataFrame({"useful": y + noise, "noise": generator.normal(size=rows), "rare": 1.0 * (noise > 2)})
    assert leaks(honest, y, False) == leaks(honest, y > 0, True) == []
    for column in (y * 3, (y > 0).map({True: "paid", False: "owed"}).astype("category"), pd.Series(noise).where(y > 0)):
        (warning,) = leaks(honest.assign(after=column), y > 0, True)
        assert "'after'" in warning
    (warning,) = leaks(honest.assign(error=noise), y, False)
    assert "'useful', 'error' add up" in warning
