"""Adam, with an L2 penalty or with decoupled weight decay."""

from ranvier.core.tensor import Tensor
from ranvier.optim.optimizer import Group, Optimizer, Params, State, count_step, decays, slot, with_l2


def _checked(betas: tuple[float, float]) -> tuple[float, ...]:
    if len(betas) != 2 or not all(0 <= beta < 1 for beta in betas):
        raise ValueError(f"betas must be two numbers from 0 up to but not including 1, but got {betas}.")
    return tuple(betas)


class Adam(Optimizer):
    """p -= lr · m / (√v + eps), for running means m of g and v of g², unbiased. Kingma and Ba, 2015."""

    def __init__(
        self,
        params: Params,
        lr: float = 1e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0,
        amsgrad: bool = False,
        *,
        maximize: bool = False,
        decoupled_weight_decay: bool = False,
        foreach: bool | None = None,
        fused: bool | None = None,
    ) -> None:
        settings = {"lr": lr, "betas": _checked(betas), "eps": eps, "weight_decay": weight_decay, "amsgrad": amsgrad}
        super().__init__(params, settings | {"maximize": maximize, "decoupled_weight_decay": decoupled_weight_decay})

    def update(self, p: Tensor, g: Tensor, state: State, group: Group) -> None:
        lr, (beta1, beta2), t = group["lr"], group["betas"], count_step(state)
        if not group["decoupled_weight_decay"]:
            g = with_l2(g, p, group)
        elif decays(group):
            p *= 1 - lr * group["weight_decay"]
        m = slot(state, "exp_avg", p).mul_(beta1).add_((1 - beta1) * g)
        v = slot(state, "exp_avg_sq", p).mul_(beta2).add_((1 - beta2) * g * g)
        if group["amsgrad"]:
            largest = slot(state, "max_exp_avg_sq", p)
            v = largest.copy_(largest.maximum(v))
        rate, unbias = (lr / (1 - beta1**t)).to(p.dtype), (1 / (1 - beta2**t).sqrt()).to(p.dtype)
        p -= rate * m / (v.sqrt() * unbias + group["eps"])


class AdamW(Adam):
    """Adam that shrinks weights directly, so that the decay is not rescaled by √v. Loshchilov and Hutter, 2019."""

    def __init__(
        self,
        params: Params,
        lr: float = 1e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 1e-2,
        amsgrad: bool = False,
        *,
        maximize: bool = False,
        foreach: bool | None = None,
        fused: bool | None = None,
    ) -> None:
        super().__init__(params, lr, betas, eps, weight_decay, amsgrad, maximize=maximize, decoupled_weight_decay=True)


class Adamax(Optimizer):
    """Adam with a decaying maximum of |g| in place of √v. Kingma and Ba, 2015."""

    def __init__(
        self,
        params: Params,
        lr: float = 2e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0,
        foreach: bool | None = None,
        *,
        maximize: bool = False,
    ) -> None:
        settings = {"lr": lr, "betas": _checked(betas), "eps": eps, "weight_decay": weight_decay}
        super().__init__(params, settings | {"maximize": maximize})

    def update(self, p: Tensor, g: Tensor, state: State, group: Group) -> None:
        g, (beta1, beta2), t = with_l2(g, p, group), group["betas"], count_step(state)
        m = slot(state, "exp_avg", p).mul_(beta1).add_((1 - beta1) * g)
        largest = slot(state, "exp_inf", p)
        largest.copy_((beta2 * largest).maximum(abs(g) + group["eps"]))
        p -= (group["lr"] / (1 - beta1**t)).to(p.dtype) * m / largest
