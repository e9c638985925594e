import pytest
import torch

import ranvier as rv
from ranvier.optim import lr_scheduler

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
SCHEDULES = [
    "StepLR(o, 4, 0.5)",
    "MultiStepLR(o, [0, 3, 3, 12])",
    "ExponentialLR(o, 0.9)",
    "ConstantLR(o, 0.2, 6)",
    "LinearLR(o, 0.1, 0.8, 12)",
    "LambdaLR(o, [lambda epoch: 1 / (1 + epoch), lambda epoch: 0.9**epoch])",
    "CosineAnnealingLR(o, 7, eta_min=0.001)",
    "CosineAnnealingWarmRestarts(o, 3, 2, 0.001)",
    "CosineAnnealingWarmRestarts(o, 6)",
    "OneCycleLR(o, [0.5, 0.2], total_steps=20)",
    "OneCycleLR(o, 0.5, epochs=4, steps_per_epoch=5, anneal_strategy='linear', three_phase=True)",
    "OneCycleLR(o, 0.5, 20, pct_start=0.45, cycle_momentum=False, div_factor=10, final_div_factor=10)",
    "SequentialLR(o, [LinearLR(o, 0.1, total_iters=4), CosineAnnealingLR(o, 8), StepLR(o, 2)], [4, 12])",
    "ReduceLROnPlateau(o, patience=1, cooldown=2, min_lr=[0.002, 0])",
    "ReduceLROnPlateau(o, 'max', 0.5, 2, threshold=1.5, threshold_mode='abs')",
]
MEASURES = [5, 4, 4, 4, 6, 3, 3, 3, 3, 7, 2, 2, 9, 2, 2, 2, 2, 1, 2, 2]


def scheduled(lib, source, kind="SGD"):
    groups = [{"params": [lib.nn.Parameter(lib.zeros(1))], "lr": lr} for lr in (0.1, 0.02)]
    optimizer = getattr(lib.optim, kind)(groups)
    return optimizer, eval(source, {**vars(lib.optim.lr_scheduler), "o": optimizer})


def follow(optimizer, schedule, measures):
    """The rates and momenta before each step."""
    seen = []
    for measure in measures:
        seen += schedule.get_last_lr()
        for group in optimizer.param_groups:
            seen += [group["lr"], *group.get("betas", ()), group.get("momentum", 0)]
        schedule.step(*[measure] * ("Plateau" in type(schedule).__name__))
    return seen


@pytest.mark.parametrize("kind", ["SGD", "Adam"])
@pytest.mark.parametrize("source", SCHEDULES)
def test_rates_and_momenta_match_pytorch(source, kind):
    ours, theirs = (follow(*scheduled(lib, source, kind), MEASURES) for lib in (rv, torch))
    assert ours == pytest.approx(theirs, rel=1e-9, abs=1e-15)


@pytest.mark.parametrize("source", SCHEDULES)
def test_a_schedule_resumes_from_a_file(source, tmp_path):
    first, second = scheduled(rv, source), scheduled(rv, source)
    follow(*first, MEASURES[:9])
    rv.save([part.state_dict() for part in first], tmp_path / "state")
    for part, state in zip(second, rv.load(tmp_path / "state")):
        part.load_state_dict(state)
    assert follow(*second, MEASURES[9:]) == follow(*first, MEASURES[9:])


@pytest.mark.parametrize("source", ["StepLR(o, 4, 0.5)", "ExponentialLR(o, 0.9)", "CosineAnnealingLR(o, 30)"])
def test_a_rate_changed_by_hand_and_a_resumed_last_epoch_match_pytorch(source):
    results = []
    for lib in (rv, torch):
        optimizer, schedule = scheduled(lib, source)
        follow(optimizer, schedule, range(5))
        optimizer.param_groups[0]["lr"] = 1.0
        rates = follow(optimizer, schedule, range(4))
        resumed = eval(source[:-1] + ", last_epoch=8)", {**vars(lib.optim.lr_scheduler), "o": optimizer})
        results.append(rates + follow(optimizer, resumed, range(5)))
    assert results[0] == pytest.approx(results[1], rel=1e-9)


def test_stepping_past_the_end_of_a_cycle_is_refused():
    optimizer, schedule = scheduled(rv, "OneCycleLR(o, 0.1, total_steps=5)")
    follow(optimizer, schedule, range(5))
    with pytest.raises(ValueError, match="ended after 5 steps"):
        schedule.step()


def test_a_cycle_needs_its_length_and_a_momentum():
    optimizer = rv.optim.Adagrad([rv.nn.Parameter(rv.zeros(1))])
    with pytest.raises(ValueError, match="needs total_steps"):
        lr_scheduler.OneCycleLR(optimizer, 0.1, epochs=3)
    with pytest.raises(ValueError, match="cycle_momentum=False"):
        lr_scheduler.OneCycleLR(optimizer, 0.1, 10)


def test_a_plateau_lowers_the_rate_of_a_group_that_was_added_later():
    optimizer, schedule = scheduled(rv, "ReduceLROnPlateau(o, patience=0, min_lr=0.005)")
    optimizer.add_param_group({"params": [rv.nn.Parameter(rv.zeros(1))], "lr": 0.03})
    follow(optimizer, schedule, [1, 2])
    assert schedule.get_last_lr() == pytest.approx([0.01, 0.005, 0.005])


def test_warm_restarts_take_fractions_of_an_epoch():
    ours, theirs = [scheduled(lib, "CosineAnnealingWarmRestarts(o, 2, 2, 0.001)")[1] for lib in (rv, torch)]
    for epoch in (0.25, 1.75, 2, 5.5, 6.25):
        ours.step(epoch)
        theirs.step(epoch)
        assert ours.get_last_lr() == pytest.approx(theirs.get_last_lr(), rel=1e-9)
