import math

import numpy as np
import pytest

import ranvier as rv
from ranvier.studies import kit
from ranvier.studies.kit import Claim, Count, Findings, Picture, Share


@kit.study
def coin(*, bias: Share = 0.5, seeds: Count = 3) -> Findings:
    """Is <this> coin fair?

    Args:
        bias: The chance of heads.
        seeds: Repetitions of the experiment.
    """
    runs = kit.compare(lambda tosses: {"heads": (kit.generator().random(tosses) < bias).mean()}, [10, 1000], seeds)
    figure, [axes] = kit.panels(1)
    kit.dots(axes, runs["heads"])
    claim = Claim("It is fair.", abs(runs["heads"][1000] - 0.5) < 0.1, f"{runs['heads'][1000].mean():.0%} were heads.")
    table = kit.tabulate("Tosses", "Count", {"Heads": (runs["heads"], ".0%")})
    return Findings("It is tossed.", [claim], [Picture("Heads", figure, "By seed."), table])


@pytest.mark.parametrize(
    ("outcomes", "verdict"),
    [
        (True, "Holds"),
        (np.False_, "Does not hold"),
        (np.array([True, True]), "Holds in all 2 seeds"),
        (np.array([True, False, True]), "Holds in only 2 of 3 seeds"),
        (np.array([False, False]), "Does not hold in any seed"),
    ],
)
def test_a_claim_holds_only_if_it_does_in_every_seed(outcomes, verdict):
    claim = Claim("", outcomes, "")
    assert claim.verdict == verdict
    assert claim.holds == (verdict == "Holds" or "all" in verdict)


def test_a_result_says_when_its_claim_fails_as_text_and_in_a_notebook():
    result = coin(bias=1)
    for shown in (repr(result), result._repr_html_()):
        assert "Does not hold in any seed" in shown and "100% were heads." in shown
    assert "data:image/png" in result.html and "&lt;this&gt;" in result.html
    assert result.metrics == {"Heads": {"10": 1, "1000": 1}}


def test_the_seed_decides_the_result_and_the_callers_random_numbers_are_left_alone():
    expected = rv.rand(3).tolist()
    rv.manual_seed(0)
    assert coin(seed=5).metrics == coin(seed=5).metrics != coin(seed=6).metrics
    assert rv.rand(3).tolist() == expected


def test_conditions_share_their_seeds_which_differ_from_each_other():
    rv.manual_seed(7)
    runs = kit.compare(lambda _: {"seed": rv.initial_seed(), "draw": kit.generator().random()}, "ab", 3)
    assert kit.along(runs["seed"]).tolist() == [[7, 7], [8, 8], [9, 9]]
    assert runs["draw"]["a"].tolist() == runs["draw"]["b"].tolist() and len(set(runs["draw"]["a"])) == 3


def test_a_table_shows_the_mean_and_any_spread():
    table = kit.tabulate(
        "", "", {"x": ({"varies": np.array([1, 3]), "fixed": np.array([2, 2]), "lost": math.nan}, ".1f")}
    )
    assert table.rows == [["varies", "2.0 ± 1.4"], ["fixed", "2.0"], ["lost", "nan"]]
    assert kit.Result("", "", {}, 0, Findings("", [], [table])).record["metrics"]["x"]["lost"] is None


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"seeds": 0}, "seeds must be a whole number from 1 to 100000, but got 0"),
        ({"seeds": 2.5}, "whole number"),
        ({"bias": math.nan}, "bias must be a number from 0 to 1"),
        ({"bias": "0.5"}, "bias must be a number"),
        ({"seed": -1}, "seed must be"),
        ({"sides": 2}, "no setting 'sides'. It has .*bias"),
    ],
)
def test_a_bad_setting_is_named(settings, message):
    with pytest.raises((ValueError, TypeError), match=message):
        coin(**settings)
