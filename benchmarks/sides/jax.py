"""JAX: the whole training step as one `jit` with donated buffers, on batches that are already on the device."""

from collections.abc import Iterator
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import jaxlib.mlir.dialects.mhlo  # noqa: F401  The first step would import this, and its time counts no imports.
import numpy as np
from jax import Array

from benchmarks.job import Job
from benchmarks.sides import Task
from benchmarks.sides.jax_networks import NETWORKS, VARIANTS, Arrays, Layers
from benchmarks.workloads import LEARNING_RATE, Workload

jax.config.update("jax_platforms", "cpu")


# XLA hands products, convolutions and reductions to the YNNPACK library, which often slows them.
OPTIONS: dict[str, dict[str, Any]] = {
    "defaults": {},
    "512-bit vectors": {"xla_cpu_prefer_vector_width": 512},
    "no YNNPACK": {"xla_cpu_prefer_vector_width": 512, "xla_cpu_experimental_ynn_fusion_type": ""},
    "YNNPACK for products only": {
        "xla_cpu_prefer_vector_width": 512,
        "xla_cpu_experimental_ynn_fusion_type": "LIBRARY_FUSION_TYPE_INDIVIDUAL_DOT",
    },
}


class Mode(NamedTuple):
    variant: str
    options: str

    def __str__(self) -> str:
        return ", ".join(filter(None, self))


class State(NamedTuple):
    weights: Arrays
    statistics: Arrays
    means: Arrays
    squares: Arrays
    steps: Any


def modes(workload: Workload, task: Task, times: dict[Mode, float]) -> Iterator[Mode]:
    return (Mode(variant, options) for variant in ["", *VARIANTS.get(workload.name, [])] for options in OPTIONS)


def prepare(workload: Workload, task: Task, mode: Mode) -> Job:
    network, inputs, labels = NETWORKS[workload.name], workload.inputs(), workload.labels()
    if workload.has_images:
        inputs = [images.transpose(0, 2, 3, 1) for images in inputs]
    if workload.tokens:
        inputs = [tokens.T for tokens in inputs]
        labels = [targets.reshape(workload.batch, -1).T.ravel() for targets in labels]

    def loss_of(weights: Arrays, statistics: Arrays, x: Array, y: Array) -> tuple[Array, Arrays]:
        layers = Layers(mode.variant, weights, dict(statistics))
        log_probabilities = jax.nn.log_softmax(network(layers, x))
        return -jnp.take_along_axis(log_probabilities, y[:, None], axis=1).mean(), layers.statistics

    @partial(jax.jit, donate_argnums=0, compiler_options=OPTIONS[mode.options])
    def update(state: State, x: Array, y: Array) -> tuple[State, Array]:
        (loss, statistics), gradients = jax.value_and_grad(loss_of, has_aux=True)(state.weights, state.statistics, x, y)
        return _adam(state._replace(statistics=statistics), gradients), loss

    # One pass on shapes alone makes the weights, and compiles nothing.
    made = Layers(mode.variant)
    jax.eval_shape(partial(network, made), inputs[0])
    statistics, means, squares = (
        {name: np.zeros(array.shape, np.float32) for name, array in arrays.items()}
        for arrays in (made.statistics, made.weights, made.weights)
    )
    state = jax.device_put(State(made.weights, statistics, means, squares, np.float32(0)))

    def step(x: Array, y: Array) -> Array:
        nonlocal state
        state, loss = update(state, x, y)
        return loss

    def read(loss: Array) -> np.ndarray:
        jax.block_until_ready(state)
        return np.asarray(loss)

    return Job(step, jax.device_put([inputs, labels]), read)


def _adam(state: State, gradients: Arrays) -> State:
    steps = state.steps + 1
    means = jax.tree.map(lambda mean, gradient: 0.9 * mean + 0.1 * gradient, state.means, gradients)
    squares = jax.tree.map(lambda square, gradient: 0.999 * square + 0.001 * gradient**2, state.squares, gradients)
    correction = jnp.sqrt(1 - 0.999**steps)
    rate, epsilon = LEARNING_RATE * correction / (1 - 0.9**steps), 1e-8 * correction
    weights = jax.tree.map(
        lambda weight, mean, square: weight - rate * mean / (jnp.sqrt(square) + epsilon), state.weights, means, squares
    )
    return State(weights, state.statistics, means, squares, steps)
