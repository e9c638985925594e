"""How the weights change: Muon for the default network's hidden layers, AdamW for the rest, and an average of both."""

from collections.abc import Mapping
from typing import Any

from ranvier import Tensor, nn, optim
from ranvier.estimators.network import GATE_SPEED, TableNetwork
from ranvier.optim.optimizer import Group, State, count_step, slot

_RECENCY = 8  # The average spans about the last 1/8 of the steps.


class AveragingOptimizer(optim.AdamW):
    """Trains `learner`, and keeps the running average of its weights in `average`.

    Averaging does the work of a falling learning rate, and leaves a good network whenever training stops.
    """

    def __init__(self, learner: nn.Module, average: nn.Module, settings: Mapping[str, Any]) -> None:
        groups: list[Group] = [{"params": list(learner.parameters())}]
        if isinstance(learner, TableNetwork):
            matrices = [p for name, p in learner.hidden.named_parameters() if name.endswith("weight")]
            apart = {learner.gates, *matrices}
            groups = [
                {"params": [p for p in learner.parameters() if p not in apart]},
                {"params": [learner.gates], "weight_decay": 0.0, "closing": settings["gate_closing"]},
                {"params": matrices, "muon": True},
            ]
        super().__init__(groups, settings["learning_rate"], (0.9, 0.99), weight_decay=settings["weight_decay"])
        self.averages: dict[Tensor, Tensor] = dict(zip(learner.parameters(), average.parameters()))

    def update(self, p: Tensor, g: Tensor, state: State, group: Group) -> None:
        if "closing" in group:  # As under an L1 penalty, a gate shuts unless the gradient keeps it open.
            most = group["lr"] * group["closing"]
            p -= (p + 1 / GATE_SPEED).clamp(-most, most)
        (_muon if "muon" in group else super().update)(p, g, state, group)
        average = self.averages[p]
        average += (p - average) * (_RECENCY / (state["step"].to(p.dtype) + (_RECENCY - 1)))


def _muon(p: Tensor, g: Tensor, state: State, group: Group) -> None:
    """A step along Nesterov's momentum with its singular values evened out. Jordan et al., 2024."""
    count_step(state)
    lr, (beta, _) = group["lr"], group["betas"]
    momentum = slot(state, "momentum", p).mul_(beta).add_(g)
    p *= 1 - lr * group["weight_decay"]
    p -= lr * 0.2 * max(p.shape[1:]) ** 0.5 * _evened(g + beta * momentum)  # Steps of about AdamW's size.


def _evened(x: Tensor) -> Tensor:
    """Each matrix with its singular values moved towards 1, by Newton-Schulz iteration."""
    is_tall = x.shape[1] > x.shape[2]
    x = x / (x.square().sum((1, 2), keepdim=True).sqrt() + 1e-9)
    for _ in range(2):  # Muon usually takes five, but here three learnt no more than two.
        gram = x.mT @ x if is_tall else x @ x.mT
        factor = -4.775 * gram + 2.0315 * (gram @ gram)
        x = 3.4445 * x + (x @ factor if is_tall else factor @ x)
    return x
