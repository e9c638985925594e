"""Gradient descent, plain or with momentum."""

from ranvier.core.ops.elementwise import where
from ranvier.core.tensor import Tensor
from ranvier.optim.optimizer import Group, Optimizer, Params, State, count_step, slot, with_l2


class SGD(Optimizer):
    """v = momentum · v + g, then p -= lr · v. Nesterov's form steps by g + momentum · v. Sutskever et al., 2013."""

    def __init__(
        self,
        params: Params,
        lr: float = 1e-3,
        momentum: float = 0,
        dampening: float = 0,
        weight_decay: float = 0,
        nesterov: bool = False,
        *,
        maximize: bool = False,
        foreach: bool | None = None,
        fused: bool | None = None,
    ) -> None:
        if nesterov and (momentum <= 0 or dampening != 0):
            raise ValueError(f"nesterov needs momentum and no dampening, but got {momentum=} and {dampening=}.")
        settings = {"lr": lr, "momentum": momentum, "dampening": dampening, "weight_decay": weight_decay}
        super().__init__(params, settings | {"nesterov": nesterov, "maximize": maximize})

    def update(self, p: Tensor, g: Tensor, state: State, group: Group) -> None:
        g, momentum = with_l2(g, p, group), group["momentum"]
        if momentum != 0:
            push = g
            if group["dampening"] != 0:  # The first gradient is never damped.
                t = count_step(state, start=int("momentum_buffer" in state))
                push = where(t == 1, g, (1 - group["dampening"]) * g)
            velocity = slot(state, "momentum_buffer", p).mul_(momentum).add_(push)
            g = g + momentum * velocity if group["nesterov"] else velocity
        p -= group["lr"] * g
