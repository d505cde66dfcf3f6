"""More programs of the kinds in workloads.py, with odd sizes, and two of those at any size."""

import importlib
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from methods import BATCHES, METHODS
from networks import NETWORKS
from shapes import SHAPES
from workloads import WORKLOADS, Array, Builder, Program, conjugate_gradient, heat, layer_norm, normal


def sampler(rng: np.random.Generator) -> Program:
    """500 Langevin steps of 301 chains in 7 dimensions, with noise drawn inside the loop."""

    def energy(x: Array, centre: Array) -> Array:
        return jnp.sum(0.5 * (x - centre) ** 2 + 0.1 * jnp.sum(x * x, -1, keepdims=True) * x**2)

    def run(x: Array, centre: Array, seed: Array) -> Array:
        def step(x: Array, key: Array) -> tuple[Array, Array]:
            x = x - 0.01 * jax.grad(energy)(x, centre) + 0.14 * jax.random.normal(key, x.shape)
            return x, x.mean(0)

        return lax.scan(step, x, jax.random.split(jax.random.key(seed), 500))

    return run, [normal(rng, 301, 7), normal(rng, 7), np.uint32(1)]


def adaptive_solver(rng: np.random.Generator) -> Program:
    """A ring of 999 coupled oscillators, by Runge-Kutta 3(2) with a step size that follows the error."""

    def run(y: Array, frequency: Array) -> Array:
        def slope(y: Array) -> Array:
            return frequency + 2 * (jnp.sin(jnp.roll(y, 1) - y) + jnp.sin(jnp.roll(y, -1) - y)) - jnp.sin(y)

        def step(state: Array) -> Array:
            t, h, y, k1 = state
            k2 = slope(y + h / 2 * k1)
            k3 = slope(y + 3 * h / 4 * k2)
            better = y + h * (2 * k1 + 3 * k2 + 4 * k3) / 9
            k4 = slope(better)
            error = jnp.max(jnp.abs(h * (-5 * k1 / 72 + k2 / 12 + k3 / 9 - k4 / 8))) / 1e-5
            t, y, k1 = lax.cond(error <= 1, lambda: (t + h, better, k4), lambda: (t, y, k1))
            return t, jnp.minimum(h * jnp.clip(0.9 * error ** (-1 / 3), 0.2, 5), 50 - t), y, k1

        return lax.while_loop(lambda s: s[0] < 49.9999, step, (0.0, 1e-3, y, slope(y)))[2]

    return run, [normal(rng, 999, scale=0.5), normal(rng, 999, scale=0.2)]


def stacked_layers(rng: np.random.Generator) -> Program:
    """A scan over 48 residual blocks whose weights are stacked, on 5 rows of 200."""

    def run(x: Array, up: Array, down: Array, bias: Array) -> Array:
        def block(x: Array, weights: Array) -> tuple[Array, None]:
            return x + jax.nn.gelu(layer_norm(x) @ weights[0] + weights[2]) @ weights[1], None

        return lax.scan(block, x, (up, down, bias))[0]

    weights = [normal(rng, 48, 200, 600, scale=0.07), normal(rng, 48, 600, 200, scale=0.01), normal(rng, 48, 600)]
    return run, [normal(rng, 5, 200), *weights]


def sinkhorn(rng: np.random.Generator) -> Program:
    """Optimal transport between 333 and 421 points, iterated in the log domain to a tolerance."""

    def run(a: Array, b: Array) -> Array:
        score = -jnp.sum((a[:, None] - b) ** 2, -1) / 0.02

        def step(state: Array) -> Array:
            _, f, g = state
            new_f = -jax.nn.logsumexp(score + g, 1) - np.log(len(a))
            g = -jax.nn.logsumexp(score + new_f[:, None], 0) - np.log(len(b))
            return jnp.max(jnp.abs(new_f - f)), new_f, g

        _, f, g = lax.while_loop(lambda s: s[0] > 1e-3, step, (1.0, jnp.zeros(len(a)), jnp.zeros(len(b))))
        return jnp.exp(score + f[:, None] + g) @ b

    return run, [normal(rng, 333, 2, scale=0.7), normal(rng, 421, 2, scale=0.7)]


def gru(rng: np.random.Generator) -> Program:
    """A gated recurrent unit: 199 steps, batch 11, 300 wide."""

    def run(xs: Array, w: Array, u: Array) -> Array:
        def cell(h: Array, x: Array) -> tuple[Array, Array]:
            given, kept = jnp.split(x @ w, 3, -1), jnp.split(h @ u, 3, -1)
            reset, update = (jax.nn.sigmoid(given[i] + kept[i]) for i in (0, 1))
            h = (1 - update) * jnp.tanh(given[2] + reset * kept[2]) + update * h
            return h, h

        return lax.scan(cell, jnp.zeros((11, 300)), xs)[1]

    return run, [normal(rng, 199, 11, 123), normal(rng, 123, 900, scale=0.09), normal(rng, 300, 900, scale=0.05)]


def resized(build: Builder, size: int, rng: np.random.Generator) -> Program:
    return build(rng)[0], [normal(rng, size, size)]


OTHERS: dict[str, Builder] = {f.__name__: f for f in (sampler, adaptive_solver, stacked_layers, sinkhorn, gru)}
SWEEP: dict[str, Builder] = {
    f"{build.__name__}_{size}": partial(resized, build, size)
    for build in (heat, conjugate_gradient)
    for size in (32, 64, 128, 256, 512, 1024, 2048, 4096)
}
# These are only timed, and briefly.
SWEPT = SWEEP | BATCHES | SHAPES
APPLICATIONS: dict[str, Builder] = importlib.import_module("applications").WORKLOADS
CLIFFS: dict[str, Builder] = importlib.import_module("cliffs").WORKLOADS
MODELS: dict[str, Builder] = importlib.import_module("models").WORKLOADS
ALL = (
    {name: build for name, (_, build) in WORKLOADS.items()}
    | OTHERS
    | SWEPT
    | APPLICATIONS
    | METHODS
    | CLIFFS
    | MODELS
    | NETWORKS
)
PARTS = {
    "workloads": list(WORKLOADS),
    "others": list(OTHERS),
    "sweep": list(SWEEP),
    "applications": list(APPLICATIONS),
    "methods": list(METHODS),
    "batches": list(BATCHES),
    "cliffs": list(CLIFFS),
    "models": list(MODELS),
    "networks": list(NETWORKS),
    "shapes": list(SHAPES),
}
