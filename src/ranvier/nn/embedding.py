"""Tables of learnt vectors, one for each word or category."""

from typing import Any, Self

from ranvier.core.context import no_grad
from ranvier.core.dispatch import as_operand
from ranvier.core.dtypes import DType
from ranvier.core.errors import ShapeError
from ranvier.core.executor import heavy
from ranvier.core.ops.elementwise import where
from ranvier.core.ops.indexing import checked, take_rows
from ranvier.core.tensor import Tensor
from ranvier.nn import init
from ranvier.nn.arguments import Input, floats
from ranvier.nn.module import Module
from ranvier.nn.parameter import Parameter, blank


def _row_number(padding_idx: int, rows: int) -> int:
    if not -rows <= padding_idx < rows:
        raise ValueError(f"padding_idx={padding_idx} is not a row of a table with {rows} rows.")
    return padding_idx % rows


def embedding(input: Input, weight: Tensor, padding_idx: int | None = None) -> Tensor:
    """The row of `weight` for each integer in `input`. Row `padding_idx` gets no gradient."""
    return _embedding(as_operand(input), weight, padding_idx=padding_idx)


@heavy()
def _embedding(index: Tensor, weight: Tensor, *, padding_idx: int | None) -> Tensor:
    rows = checked(index, len(weight), "Embedding index")
    vectors = take_rows(weight, rows)
    if padding_idx is None:
        return vectors
    return where((rows == _row_number(padding_idx, len(weight))).unsqueeze(-1), vectors.detach(), vectors)


class Embedding(Module):
    """A learnt vector for each integer below `num_embeddings`: from (...) to (..., embedding_dim)."""

    def __init__(
        self,
        num_embeddings: int,
        embedding_dim: int,
        padding_idx: int | None = None,
        *,
        device: Any = None,
        dtype: DType | None = None,
    ) -> None:
        super().__init__()
        self.num_embeddings, self.embedding_dim = num_embeddings, embedding_dim
        self.padding_idx = None if padding_idx is None else _row_number(padding_idx, num_embeddings)
        self.weight = blank((num_embeddings, embedding_dim), device, dtype)
        self.reset_parameters()

    @classmethod
    def from_pretrained(cls, embeddings: Input, freeze: bool = True, padding_idx: int | None = None) -> Self:
        """A table that starts as a copy of `embeddings`."""
        table = floats(embeddings)
        if table.ndim != 2:
            raise ShapeError(f"An embedding table has one row for each vector, but got shape {table.shape}.")
        layer = cls(len(table), table.shape[1], padding_idx)
        layer.weight = Parameter(table, requires_grad=not freeze)
        return layer

    @no_grad()
    def reset_parameters(self) -> None:
        init.normal_(self.weight)
        if self.padding_idx is not None:
            self.weight[self.padding_idx] = 0

    def forward(self, input: Input) -> Tensor:
        return embedding(input, self.weight, self.padding_idx)
