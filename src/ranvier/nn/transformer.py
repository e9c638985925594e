"""The Transformer's encoder and decoder. Vaswani et al., 2017."""

import copy
import math
from collections.abc import Callable
from typing import Any, ClassVar

from ranvier.core.dtypes import DType
from ranvier.core.ops.creation import full
from ranvier.core.tensor import Tensor
from ranvier.nn import init
from ranvier.nn.activation import gelu, relu
from ranvier.nn.arguments import Input, check_choice, floats
from ranvier.nn.attention import MultiheadAttention
from ranvier.nn.container import ModuleList
from ranvier.nn.dropout import Dropout
from ranvier.nn.linear import Linear
from ranvier.nn.module import Module
from ranvier.nn.normalization import LayerNorm

Block = Callable[[Tensor], Tensor]
_ACTIVATIONS: dict[str, Block] = {"relu": relu, "gelu": gelu}


def _attending(
    attention: MultiheadAttention, memory: Input | None, mask: Input | None, padding: Input | None, is_causal: bool
) -> Block:
    """Attention to `memory` or, with none, to the input itself."""

    def attend(x: Tensor) -> Tensor:
        source = x if memory is None else memory
        return attention(x, source, source, padding, False, mask, is_causal=is_causal)[0]

    return attend


class _Layer(Module):
    """Blocks of attention and then a two-layer network, each with dropout, a shortcut and layer normalisation."""

    reads_memory: ClassVar[bool]

    def __init__(
        self,
        d_model: int,
        nhead: int,
        dim_feedforward: int = 2048,
        dropout: float = 0.1,
        activation: str | Callable[[Tensor], Tensor] = "relu",
        layer_norm_eps: float = 1e-5,
        batch_first: bool = False,
        norm_first: bool = False,
        bias: bool = True,
        device: Any = None,
        dtype: DType | None = None,
    ) -> None:
        super().__init__()
        common: dict[str, Any] = {"bias": bias, "device": device, "dtype": dtype}
        self.self_attn = MultiheadAttention(d_model, nhead, dropout, batch_first=batch_first, **common)
        if self.reads_memory:
            self.multihead_attn = MultiheadAttention(d_model, nhead, dropout, batch_first=batch_first, **common)
        self.linear1 = Linear(d_model, dim_feedforward, **common)
        self.dropout = Dropout(dropout)
        self.linear2 = Linear(dim_feedforward, d_model, **common)
        self.norm1, self.norm2 = (LayerNorm(d_model, layer_norm_eps, **common) for _ in range(2))
        self.dropout1, self.dropout2 = Dropout(dropout), Dropout(dropout)
        if self.reads_memory:
            self.norm3, self.dropout3 = LayerNorm(d_model, layer_norm_eps, **common), Dropout(dropout)
        if isinstance(activation, str):
            check_choice("activation", activation, list(_ACTIVATIONS))
        self.activation = _ACTIVATIONS[activation] if isinstance(activation, str) else activation
        self.norm_first = norm_first

    def _feed_forward(self, x: Tensor) -> Tensor:
        return self.linear2(self.dropout(self.activation(self.linear1(x))))

    def _through(self, input: Input, *stages: tuple[Block, Module, Module]) -> Tensor:
        x = floats(input, self.linear1.weight)
        for block, dropout, norm in stages:
            x = x + dropout(block(norm(x))) if self.norm_first else norm(x + dropout(block(x)))
        return x


class TransformerEncoderLayer(_Layer):
    """Self-attention, and then a two-layer network."""

    reads_memory = False

    def forward(
        self,
        src: Input,
        src_mask: Input | None = None,
        src_key_padding_mask: Input | None = None,
        is_causal: bool = False,
    ) -> Tensor:
        attend = _attending(self.self_attn, None, src_mask, src_key_padding_mask, is_causal)
        return self._through(src, (attend, self.dropout1, self.norm1), (self._feed_forward, self.dropout2, self.norm2))


class TransformerDecoderLayer(_Layer):
    """Self-attention, attention to the encoder's output, and then a two-layer network."""

    reads_memory = True

    def forward(
        self,
        tgt: Input,
        memory: Input,
        tgt_mask: Input | None = None,
        memory_mask: Input | None = None,
        tgt_key_padding_mask: Input | None = None,
        memory_key_padding_mask: Input | None = None,
        tgt_is_causal: bool | None = False,
        memory_is_causal: bool = False,
    ) -> Tensor:
        attend = _attending(self.self_attn, None, tgt_mask, tgt_key_padding_mask, bool(tgt_is_causal))
        recall = _attending(self.multihead_attn, memory, memory_mask, memory_key_padding_mask, memory_is_causal)
        return self._through(
            tgt,
            (attend, self.dropout1, self.norm1),
            (recall, self.dropout2, self.norm2),
            (self._feed_forward, self.dropout3, self.norm3),
        )


class _Stack(Module):
    def __init__(self, layer: Module, num_layers: int, norm: Module | None) -> None:
        super().__init__()
        self.layers = ModuleList(copy.deepcopy(layer) for _ in range(num_layers))
        self.num_layers, self.norm = num_layers, norm

    def _through(self, input: Input, *args: Any, **kwargs: Any) -> Tensor:
        x = floats(input)
        for layer in self.layers:
            x = layer(x, *args, **kwargs)
        return x if self.norm is None else self.norm(x)


class TransformerEncoder(_Stack):
    """`num_layers` copies of an encoder layer, one after another, and then `norm` if there is one."""

    def __init__(
        self,
        encoder_layer: Module,
        num_layers: int,
        norm: Module | None = None,
        enable_nested_tensor: bool = True,
        mask_check: bool = True,
    ) -> None:
        super().__init__(encoder_layer, num_layers, norm)

    def forward(
        self,
        src: Input,
        mask: Input | None = None,
        src_key_padding_mask: Input | None = None,
        is_causal: bool | None = None,
    ) -> Tensor:
        return self._through(src, src_mask=mask, src_key_padding_mask=src_key_padding_mask, is_causal=bool(is_causal))


class TransformerDecoder(_Stack):
    """The same of a decoder layer, whose arguments it takes."""

    def __init__(self, decoder_layer: Module, num_layers: int, norm: Module | None = None) -> None:
        super().__init__(decoder_layer, num_layers, norm)

    def forward(self, tgt: Input, memory: Input, *masks: Any, **named_masks: Any) -> Tensor:
        return self._through(tgt, memory, *masks, **named_masks)


class Transformer(Module):
    """An encoder, and a decoder that reads its output. Embeddings and positions are the caller's."""

    def __init__(
        self,
        d_model: int = 512,
        nhead: int = 8,
        num_encoder_layers: int = 6,
        num_decoder_layers: int = 6,
        dim_feedforward: int = 2048,
        dropout: float = 0.1,
        activation: str | Callable[[Tensor], Tensor] = "relu",
        *,
        layer_norm_eps: float = 1e-5,
        batch_first: bool = False,
        norm_first: bool = False,
        bias: bool = True,
        device: Any = None,
        dtype: DType | None = None,
    ) -> None:
        super().__init__()
        common: dict[str, Any] = {"bias": bias, "device": device, "dtype": dtype}
        sizes = d_model, nhead, dim_feedforward, dropout, activation, layer_norm_eps, batch_first, norm_first
        first, second = (LayerNorm(d_model, layer_norm_eps, **common) for _ in range(2))
        self.encoder = TransformerEncoder(TransformerEncoderLayer(*sizes, **common), num_encoder_layers, first)
        self.decoder = TransformerDecoder(TransformerDecoderLayer(*sizes, **common), num_decoder_layers, second)
        self.d_model, self.nhead, self.batch_first = d_model, nhead, batch_first
        for parameter in self.parameters():
            if parameter.ndim > 1:
                init.xavier_uniform_(parameter)

    def forward(
        self,
        src: Input,
        tgt: Input,
        src_mask: Input | None = None,
        tgt_mask: Input | None = None,
        memory_mask: Input | None = None,
        src_key_padding_mask: Input | None = None,
        tgt_key_padding_mask: Input | None = None,
        memory_key_padding_mask: Input | None = None,
        src_is_causal: bool | None = None,
        tgt_is_causal: bool | None = None,
        memory_is_causal: bool = False,
    ) -> Tensor:
        memory = self.encoder(src, src_mask, src_key_padding_mask, src_is_causal)
        masks = tgt_mask, memory_mask, tgt_key_padding_mask, memory_key_padding_mask
        return self.decoder(tgt, memory, *masks, tgt_is_causal, memory_is_causal)

    @staticmethod
    def generate_square_subsequent_mask(sz: int, device: Any = None, dtype: DType | None = None) -> Tensor:
        """-inf where a step would look at a later one, and 0 elsewhere."""
        return full((sz, sz), -math.inf, device=device, dtype=dtype).triu(1)
