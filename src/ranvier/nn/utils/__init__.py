"""Gradient clipping, weight penalties and padded sequences."""

# Everything imported here is the public interface.
# ruff: noqa: F401
# mypy: implicit-reexport

from ranvier.nn.utils import rnn
from ranvier.nn.utils.clipping import clip_grad_norm_, clip_grad_value_
from ranvier.nn.utils.weights import l1_penalty, l2_penalty, parameters_to_vector, vector_to_parameters

clip_grad_norm = clip_grad_norm_  # As older scripts spell it.
