from dataclasses import replace

import numpy as np
import pytest
import torch

import ranvier as rv
from benchmarks.drawn import draw
from benchmarks.process import Failure
from benchmarks.race import check_agreement


def describe(seed):
    return [str(workload) for workload in draw(seed).values()]


def test_a_seed_always_draws_the_same_thirty_networks():
    assert describe(5) == describe(5)
    assert len(describe(5)) == 30
    assert not set(describe(5)) & set(describe(6))


@pytest.mark.parametrize("name", draw(0))
def test_a_drawn_network_has_the_same_loss_in_ranvier_and_pytorch(name):
    drawn = draw(0)[name]
    workload = replace(drawn, batch=min(drawn.batch, 4), dropout=False)

    def loss_in(library):
        inputs, labels = library.from_numpy(workload.inputs()[0]), library.from_numpy(workload.labels()[0])
        return library.nn.CrossEntropyLoss()(workload.build(library)(inputs), labels).item()

    assert loss_in(rv) == pytest.approx(loss_in(torch), rel=1e-5)


@pytest.mark.parametrize("losses", [[4.178, 4.178, 4.178], [4.18, 4.175, 4.171], [4.178, 4.175, np.nan]])
def test_a_library_whose_losses_differ_is_not_timed(losses):
    expected = np.array([4.178, 4.175, 4.171])
    check_agreement({"one": expected, "other": expected + 1e-6})
    with pytest.raises(Failure, match="other gives"):
        check_agreement({"one": expected, "other": np.array(losses)})
