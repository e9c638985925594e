"""How far apart vectors are, and the loss that learns embeddings from it."""

from ranvier.core.tensor import Tensor
from ranvier.nn.arguments import Input, floats
from ranvier.nn.loss import Loss, reduced
from ranvier.nn.module import Module
from ranvier.nn.normalization import cosine_similarity


def pairwise_distance(x1: Input, x2: Input, p: float = 2.0, eps: float = 1e-6, keepdim: bool = False) -> Tensor:
    """The p-norm of x1 - x2 + eps, along the last dimension."""
    return (floats(x1) - floats(x2) + eps).norm(p, -1, keepdim)


def triplet_margin_loss(
    anchor: Input, positive: Input, negative: Input, margin: float = 1.0, p: float = 2, *, reduction: str = "mean"
) -> Tensor:
    """max(0, d(anchor, positive) - d(anchor, negative) + margin)."""
    gap = pairwise_distance(anchor, positive, p) - pairwise_distance(anchor, negative, p)
    return reduced((gap + margin).clamp(min=0), reduction)


class CosineSimilarity(Module):
    """The cosine of the angle between vectors along `dim`."""

    def __init__(self, dim: int = 1, eps: float = 1e-8) -> None:
        super().__init__()
        self.dim, self.eps = dim, eps

    def forward(self, x1: Input, x2: Input) -> Tensor:
        return cosine_similarity(x1, x2, self.dim, self.eps)


class TripletMarginLoss(Loss):
    """Asks that each anchor be nearer to its positive than to its negative, by `margin`."""

    def __init__(self, margin: float = 1.0, p: float = 2.0, *, reduction: str = "mean") -> None:
        super().__init__(reduction=reduction)
        self.margin, self.p = margin, p

    def forward(self, anchor: Input, positive: Input, negative: Input) -> Tensor:
        return triplet_margin_loss(anchor, positive, negative, self.margin, self.p, reduction=self.reduction)
