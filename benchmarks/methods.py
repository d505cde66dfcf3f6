"""Numerical methods of other kinds than those in applications.py, and one loop at any batch and size of state.

Each builder gives (function, arguments). `small=True` gives sizes that a CPU can check.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from workloads import Array, Program, normal


def heston_paths(rng: np.random.Generator, small: bool = False) -> Program:
    """Euler-Maruyama on 20,000 paths of a price with stochastic volatility, 500 steps each."""
    paths, steps = (50, 20) if small else (20_000, 500)

    def path(key: Array, start: Array) -> Array:
        def step(state: Array, key: Array) -> tuple[Array, None]:
            price, variance = state
            first, second = jax.random.normal(key, (2,)) * jnp.sqrt(jnp.maximum(variance, 0) / steps)
            variance += 2 * (0.04 - variance) / steps + 0.3 * (-0.7 * first + 0.714 * second)
            return (price * (1 + 0.02 / steps + first), variance), None

        return lax.scan(step, (start, 0.04), jax.random.split(key, steps))[0][0]

    def run(starts: Array, seed: Array) -> Array:
        return jax.vmap(path)(jax.random.split(jax.random.key(seed), paths), starts)

    return run, [rng.uniform(0.9, 1.1, paths).astype("f"), np.uint32(1)]


def particle_filter(rng: np.random.Generator, small: bool = False) -> Program:
    """A bootstrap filter of 2,000 particles over 300 observations, resampled at every step: the log-likelihood."""
    particles, steps = (200, 10) if small else (2000, 300)

    def run(seen: Array, seed: Array) -> Array:
        def step(cloud: Array, given: Array) -> tuple[Array, Array]:
            moving, drawing = jax.random.split(given[1])
            cloud = 0.9 * cloud + 0.3 * jax.random.normal(moving, cloud.shape)
            weights = -0.5 * (given[0] ** 2 * jnp.exp(-cloud) + cloud)
            total = jax.nn.logsumexp(weights)
            places = (jnp.arange(particles) + jax.random.uniform(drawing)) / particles
            parents = jnp.searchsorted(jnp.cumsum(jnp.exp(weights - total)), places)
            return cloud[jnp.minimum(parents, particles - 1)], total

        return lax.scan(step, jnp.zeros(particles), (seen, jax.random.split(jax.random.key(seed), steps)))[1].sum()

    return run, [normal(rng, steps), np.uint32(1)]


def ilqr(rng: np.random.Generator, small: bool = False) -> Program:
    """Ten rounds of iterative LQR that steer each of 128 cars to the origin in 50 steps."""
    cars, horizon, rounds = (3, 6, 2) if small else (128, 50, 10)

    def move(x: Array, u: Array) -> Array:
        return x + 0.1 * jnp.stack([x[3] * jnp.cos(x[2]), x[3] * jnp.sin(x[2]), x[3] * u[0], u[1]])

    def backward(value: Array, at: Array) -> tuple[Array, Array]:
        (slope, curvature), (x, u) = value, at
        a, b = jax.jacobian(move, (0, 1))(x, u)
        qu, qux, quu = u + b.T @ slope, b.T @ curvature @ a, 2 * jnp.eye(2) + b.T @ curvature @ b
        k, gain = -jnp.linalg.solve(quu, qu), -jnp.linalg.solve(quu, qux)
        return (x + a.T @ slope + qux.T @ k, jnp.eye(4) + a.T @ curvature @ a + qux.T @ gain), (k, gain)

    def forward(x: Array, given: Array) -> tuple[Array, Array]:
        old, u, k, gain = given
        u = u + 0.3 * k + gain @ (x - old)
        return move(x, u), (x, u)

    def plan(start: Array) -> Array:
        def improve(_: Array, path: Array) -> Array:
            policy = lax.scan(backward, (path[0][-1], jnp.eye(4)), path, reverse=True)[1]
            return lax.scan(forward, start, (*path, *policy))[1]

        none = jnp.zeros((horizon, 2))
        path = lax.scan(forward, start, (jnp.zeros((horizon, 4)), none, none, jnp.zeros((horizon, 2, 4))))[1]
        return lax.fori_loop(0, rounds, improve, path)

    return jax.vmap(plan), [normal(rng, cars, 4, scale=0.5)]


def mixture_em(rng: np.random.Generator, small: bool = False) -> Program:
    """200 rounds of expectation-maximisation for 6 diagonal Gaussians on 30,011 points in 5 dimensions."""
    points, rounds = (701, 5) if small else (30_011, 200)

    def run(x: Array, means: Array) -> Array:
        def step(model: Array, _: None) -> tuple[Array, Array]:
            shares, means, variances = model
            logs = jnp.log(shares) - 0.5 * ((x[:, None] - means) ** 2 / variances + jnp.log(variances)).sum(-1)
            belief = jax.nn.softmax(logs)
            counts = belief.sum(0)[:, None]
            means = belief.T @ x / counts
            model = counts[:, 0] / points, means, belief.T @ x**2 / counts - means**2 + 1e-3
            return model, jax.nn.logsumexp(logs, 1).mean()

        return lax.scan(step, (jnp.ones(6) / 6, means, jnp.ones_like(means)), length=rounds)

    centres = normal(rng, 6, 5, scale=3)
    return run, [centres[rng.integers(0, 6, points)] + normal(rng, points, 5), centres + normal(rng, 6, 5, scale=0.5)]


def bicgstab(rng: np.random.Generator, small: bool = False) -> Program:
    """JAX's BiCGSTAB on a dense system of 1,500 unknowns."""
    size = 300 if small else 1500

    def run(a: Array, b: Array) -> Array:
        return jax.scipy.sparse.linalg.bicgstab(lambda x: jnp.dot(a, x, precision="highest"), b, tol=1e-6)[0]

    return run, [normal(rng, size, size, scale=size**-0.5) + 1.15 * np.eye(size, dtype="f"), normal(rng, size)]


def gravity(rng: np.random.Generator, small: bool = False) -> Program:
    """400 leapfrog steps of 500 bodies."""
    bodies, steps = (101, 4) if small else (500, 400)

    def run(x: Array, v: Array, masses: Array) -> Array:
        def step(_: Array, state: Array) -> Array:
            x, v = state
            apart = x - x[:, None]
            v = v + 1e-3 * (apart * (masses * ((apart**2).sum(-1) + 0.05) ** -1.5)[..., None]).sum(1)
            return x + 1e-3 * v, v

        return lax.fori_loop(0, steps, step, (x, v))

    masses = rng.uniform(0.5, 1.5, bodies).astype("f") / bodies
    return run, [normal(rng, bodies, 3), normal(rng, bodies, 3, scale=0.3), masses]


def relaxation(batch: int, size: int, rng: np.random.Generator) -> Program:
    """Each member iterates its state until that stops changing, which takes it from 20 to about 200 trips."""

    def settle(x: Array, rate: Array) -> Array:
        def step(state: Array) -> Array:
            x = state[0]
            change = rate * (jnp.tanh(0.3 * jnp.roll(x, 1) + 0.2 * x.mean() + 1) - x)
            return x + change, jnp.abs(change).max() / rate

        return lax.while_loop(lambda state: state[1] > 1e-3, step, (x, 1.0))[0]

    return jax.vmap(settle), [normal(rng, batch, size), rng.uniform(0.05, 0.5, batch).astype("f")]


METHODS: dict[str, Callable[..., Any]] = {
    f.__name__: f for f in (heston_paths, particle_filter, ilqr, mixture_em, bicgstab, gravity)
}
BATCHES = {
    f"relaxation_{batch}x{size}": partial(relaxation, batch, size)
    for batch in (1, 100, 3000, 100_000)
    for size in (2, 16, 64, 512)
}
