import numpy as np
import pytest

from ranvier.training import hold_out

SORTED = np.repeat([0, 1, 2], [50, 30, 20])


@pytest.mark.parametrize("y", [SORTED, SORTED * 1.0, SORTED[:, None], np.eye(3)[SORTED], SORTED.astype(str)])
def test_rows_sorted_by_class_are_shuffled_and_stratified(y):
    train, validation = hold_out(y, 0.2)
    assert np.bincount(SORTED[validation]).tolist() == [10, 6, 4]
    assert sorted([*train, *validation]) == list(range(100))
    assert np.ptp(validation[:10]) > 20


def test_numbers_are_shuffled_and_the_seed_chooses_the_rows():
    y = np.linspace(0, 1, 100)
    first = hold_out(y, 0.07).validation.tolist()
    assert len(first) == 7 and np.ptp(first) > 20
    assert first == hold_out(y, 0.07).validation.tolist() != hold_out(y, 0.07, seed=1).validation.tolist()


def test_a_class_with_one_row_keeps_it_for_training():
    assert all(100 in hold_out([*SORTED, 3], 0.5, seed=seed).train for seed in range(8))


@pytest.mark.parametrize("y", [[0, 1], [0, 1, 2, 0, 1], [5] * 5, list(range(9))])
def test_very_few_rows_can_be_split(y):
    train, validation = hold_out(y, 0.2)
    assert len(train) and len(validation) and len(train) + len(validation) == len(y)


def test_a_split_by_time_holds_out_the_last_rows():
    assert hold_out(SORTED, 0.1, by_time=True).validation.tolist() == list(range(90, 100))


def test_a_split_by_groups_keeps_each_group_whole():
    groups = np.arange(100) % 10
    train, validation = hold_out(SORTED, 0.2, groups=groups)
    assert len(validation) == 20 and not set(groups[train]) & set(groups[validation])


@pytest.mark.parametrize(("y", "fraction"), [(SORTED, 0), (SORTED, 1), ([1], 0.5)])
def test_a_split_that_leaves_one_side_empty_is_refused(y, fraction):
    with pytest.raises(ValueError, match="between 0 and 1"):
        hold_out(y, fraction)
