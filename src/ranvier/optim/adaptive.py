"""Adagrad and its successors, which divide each step by the size of recent gradients."""

from ranvier.core.tensor import Tensor
from ranvier.optim.optimizer import Group, Optimizer, Params, State, count_step, slot, with_l2


class Adagrad(Optimizer):
    """p -= lr · g / (√Σg² + eps). Duchi et al., 2011."""

    def __init__(
        self,
        params: Params,
        lr: float = 1e-2,
        lr_decay: float = 0,
        weight_decay: float = 0,
        initial_accumulator_value: float = 0,
        eps: float = 1e-10,
        foreach: bool | None = None,
        *,
        maximize: bool = False,
        fused: bool | None = None,
    ) -> None:
        settings = {"lr": lr, "lr_decay": lr_decay, "eps": eps, "weight_decay": weight_decay, "maximize": maximize}
        super().__init__(params, settings | {"initial_accumulator_value": initial_accumulator_value})

    def update(self, p: Tensor, g: Tensor, state: State, group: Group) -> None:
        g, t = with_l2(g, p, group), count_step(state)
        total = slot(state, "sum", p, group["initial_accumulator_value"]).add_(g * g)
        rate = (group["lr"] / (1 + (t - 1) * group["lr_decay"])).to(p.dtype)
        p -= rate * g / (total.sqrt() + group["eps"])


class RMSprop(Optimizer):
    """p -= lr · g / (√v + eps), for a running mean v of g². Tieleman and Hinton, 2012."""

    def __init__(
        self,
        params: Params,
        lr: float = 1e-2,
        alpha: float = 0.99,
        eps: float = 1e-8,
        weight_decay: float = 0,
        momentum: float = 0,
        centered: bool = False,
        *,
        maximize: bool = False,
        foreach: bool | None = None,
    ) -> None:
        settings = {"lr": lr, "momentum": momentum, "alpha": alpha, "eps": eps, "centered": centered}
        super().__init__(params, settings | {"weight_decay": weight_decay, "maximize": maximize})

    def update(self, p: Tensor, g: Tensor, state: State, group: Group) -> None:
        g, alpha = with_l2(g, p, group), group["alpha"]
        count_step(state)
        v = slot(state, "square_avg", p).mul_(alpha).add_((1 - alpha) * g * g)
        if group["centered"]:
            v = v - slot(state, "grad_avg", p).mul_(alpha).add_((1 - alpha) * g) ** 2
        change = g / (v.sqrt() + group["eps"])
        if group["momentum"] > 0:
            change = slot(state, "momentum_buffer", p).mul_(group["momentum"]).add_(change)
        p -= group["lr"] * change


class Adadelta(Optimizer):
    """p -= lr · g · RMS(earlier steps) / RMS(g), so that a step has the units of its parameter. Zeiler, 2012."""

    def __init__(
        self,
        params: Params,
        lr: float = 1.0,
        rho: float = 0.9,
        eps: float = 1e-6,
        weight_decay: float = 0,
        foreach: bool | None = None,
        *,
        maximize: bool = False,
    ) -> None:
        super().__init__(params, {"lr": lr, "rho": rho, "eps": eps, "weight_decay": weight_decay, "maximize": maximize})

    def update(self, p: Tensor, g: Tensor, state: State, group: Group) -> None:
        g, rho, eps = with_l2(g, p, group), group["rho"], group["eps"]
        count_step(state)
        gradients = slot(state, "square_avg", p).mul_(rho).add_((1 - rho) * g * g)
        steps = slot(state, "acc_delta", p)
        change = (steps + eps).sqrt() / (gradients + eps).sqrt() * g
        steps.mul_(rho).add_((1 - rho) * change * change)
        p -= group["lr"] * change
