"""Attention. Vaswani et al., 2017."""

import math
from typing import Any

from ranvier.core.dispatch import as_operand
from ranvier.core.dtypes import DType, bool_
from ranvier.core.errors import ShapeError
from ranvier.core.ops.creation import arange
from ranvier.core.ops.elementwise import where
from ranvier.core.tensor import Tensor
from ranvier.nn import init
from ranvier.nn.arguments import Input, floats
from ranvier.nn.dropout import dropout
from ranvier.nn.linear import Linear, linear
from ranvier.nn.module import Module
from ranvier.nn.parameter import blank


def _attention_weights(query: Tensor, key: Tensor, masks: list[Tensor], is_causal: bool, scale: float | None) -> Tensor:
    """softmax(Q Kᵀ · scale). A boolean mask is true where attention is allowed; a float mask is added."""
    scores = query @ key.transpose(-1, -2) * (query.shape[-1] ** -0.5 if scale is None else scale)
    if is_causal:
        scores = where(arange(scores.shape[-2]).unsqueeze(1) >= arange(scores.shape[-1]), scores, -math.inf)
    if not masks:
        return scores.softmax(-1)
    for mask in masks:
        scores = where(mask, scores, -math.inf) if mask.dtype == bool_ else scores + floats(mask, scores)
    # A query that may look at nothing gets zeros, where softmax would give NaN.
    is_blind = scores.detach().amax(-1, keepdim=True) == -math.inf
    return where(is_blind, 0, where(is_blind, 0, scores).softmax(-1))


def scaled_dot_product_attention(
    query: Input,
    key: Input,
    value: Input,
    attn_mask: Input | None = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    scale: float | None = None,
) -> Tensor:
    """softmax(Q Kᵀ / √d) V over the last two dimensions. A boolean mask is true where attention is allowed."""
    masks = [] if attn_mask is None else [as_operand(attn_mask)]
    return dropout(_attention_weights(floats(query), floats(key), masks, is_causal, scale), dropout_p) @ floats(value)


class MultiheadAttention(Module):
    """Attention in `num_heads` subspaces of (steps, batch, embed_dim). Boolean masks are true where it is barred."""

    def __init__(
        self,
        embed_dim: int,
        num_heads: int,
        dropout: float = 0.0,
        bias: bool = True,
        *,
        batch_first: bool = False,
        device: Any = None,
        dtype: DType | None = None,
    ) -> None:
        super().__init__()
        if num_heads < 1 or embed_dim % num_heads:
            raise ValueError(f"num_heads={num_heads} must divide embed_dim={embed_dim}.")
        self.embed_dim, self.num_heads, self.dropout, self.batch_first = embed_dim, num_heads, dropout, batch_first
        self.bias = bias
        self.in_proj_weight = init.xavier_uniform_(blank((3 * embed_dim, embed_dim), device, dtype))
        self.in_proj_bias = blank((3 * embed_dim,), device, dtype) if bias else None
        self.out_proj = Linear(embed_dim, embed_dim, bias, device, dtype)
        if self.out_proj.bias is not None:
            init.zeros_(self.out_proj.bias)

    def _heads(self, x: Tensor, part: int) -> Tensor:
        """The queries, keys or values of `x`, as (batch, heads, steps, features)."""
        if x.ndim not in (2, 3) or x.shape[-1] != self.embed_dim:
            raise ShapeError(f"attention expects sequences of {self.embed_dim} features, but got shape {x.shape}.")
        x = x.unsqueeze(0) if x.ndim == 2 else x if self.batch_first else x.transpose(0, 1)
        rows = slice(part * self.embed_dim, (part + 1) * self.embed_dim)
        x = linear(x, self.in_proj_weight[rows], None if self.in_proj_bias is None else self.in_proj_bias[rows])
        return x.reshape(*x.shape[:2], self.num_heads, self.embed_dim // self.num_heads).transpose(1, 2)

    def forward(
        self,
        query: Input,
        key: Input,
        value: Input,
        key_padding_mask: Input | None = None,
        need_weights: bool = True,
        attn_mask: Input | None = None,
        average_attn_weights: bool = True,
        is_causal: bool = False,
    ) -> tuple[Tensor, Tensor | None]:
        q, k, v = (self._heads(floats(x), part) for part, x in enumerate([query, key, value]))
        (batch, heads, queries, _), keys, masks = q.shape, k.shape[2], []
        if k.shape != v.shape or len(k) != batch:
            shapes = f"{query.shape}, {key.shape} and {value.shape}"
            raise ShapeError(f"attention expects one batch size and a value for each key, but got shapes {shapes}.")
        if attn_mask is not None:
            masks.append(_allowed(attn_mask, (queries, keys), (batch * heads, queries, keys)))
            masks[-1] = masks[-1].reshape(batch, heads, queries, keys) if attn_mask.ndim == 3 else masks[-1]
        if key_padding_mask is not None:
            expected = (keys,) if query.ndim == 2 else (batch, keys)
            masks.append(_allowed(key_padding_mask, expected).reshape(batch, 1, 1, keys))
        weights = dropout(_attention_weights(q, k, masks, is_causal, None), self.dropout, self.training)
        output = self.out_proj((weights @ v).transpose(1, 2).flatten(2))
        weights = weights.mean(1) if need_weights and average_attn_weights else weights
        if query.ndim == 2:
            output, weights = output[0], weights[0]
        elif not self.batch_first:
            output = output.transpose(0, 1)
        return output, weights if need_weights else None


def _allowed(barred: Input, *shapes: tuple[int, ...]) -> Tensor:
    mask = as_operand(barred)
    if mask.shape not in shapes:
        raise ShapeError(f"attention expects a mask of shape {' or '.join(map(str, shapes))}, but got {mask.shape}.")
    return ~mask if mask.dtype == bool_ else mask
