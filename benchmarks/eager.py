"""Eager JAX code on the plugin against XLA, each in a process of its own with empty caches.

The first run of a script compiles each of its operations. "Dispatch" is the time of one cached operation in a long
sequence, and "waited" that of one whose result is read back; both are medians, in microseconds.
"""

import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp

ROUNDS, CALLS = 21, 500


def script() -> float:
    """A regression and a few statistics, as a notebook would have them."""
    first, second, third = jax.random.split(jax.random.key(0), 3)
    x = jax.random.normal(first, (500, 8))
    y = x @ jnp.linspace(-1, 1, 8) + 0.1 * jax.random.normal(second, (500,))
    x = (x - x.mean(0)) / x.std(0)
    x = jnp.concatenate([x, jnp.ones((500, 1))], 1)[jax.random.permutation(third, 500)]

    def loss(w: jax.Array) -> jax.Array:
        return jnp.mean(jnp.log1p(jnp.square(jnp.tanh(x @ w) - y))) + 1e-3 * jnp.abs(w).sum()

    w = jnp.zeros(9)
    for _ in range(5):
        w = w - 0.1 * jax.grad(loss)(w)
    errors = jnp.sort(jnp.abs(x @ w - y))
    shares = jax.nn.softmax(-errors).at[:10].set(0)
    return float(jnp.where(errors > jnp.median(errors), jnp.cumsum(shares), 0).max() + jnp.argmax(w))


def microseconds(operation: Callable[[Any], Any], x: jax.Array) -> float:
    times = []
    for _ in range(ROUNDS):
        start = time.perf_counter()
        for _ in range(CALLS):
            result = operation(x)
        jax.block_until_ready(result)
        times.append(time.perf_counter() - start)
    return 1e6 * statistics.median(times) / CALLS


def measure() -> dict[str, float]:
    start = time.perf_counter()
    jax.devices()
    script()
    figures = {"First run, s": time.perf_counter() - start}
    x, one = jnp.ones((32, 32)), jnp.ones(())
    return figures | {
        "Dispatch of x + x": microseconds(lambda x: x + x, x),
        "Dispatch of x * 2.0": microseconds(lambda x: x * 2.0, x),
        "Dispatch of x.sum(0)": microseconds(lambda x: x.sum(0), x),
        "Dispatch of x @ x": microseconds(lambda x: x @ x, x),
        "Waited: float(x + x)": microseconds(lambda x: float(x + x), one),
    }


def in_process(platforms: str) -> dict[str, float]:
    with tempfile.TemporaryDirectory() as cache:
        environment = os.environ | {"JAX_PLATFORMS": platforms, "XDG_CACHE_HOME": cache, "CUDA_CACHE_PATH": cache}
        printed = subprocess.check_output([sys.executable, __file__, "--measure"], env=environment)
    return dict(json.loads(printed))


def main() -> None:
    if sys.argv[1:] == ["--measure"]:
        print(json.dumps(measure()))
        return
    theirs, ours = in_process(""), in_process("thunkrt,cpu")
    print("| | XLA | thunkrt | Ratio |\n|---|---|---|---|")
    for name in theirs:
        print(f"| {name} | {theirs[name]:.2f} | {ours[name]:.2f} | {ours[name] / theirs[name]:.2f} |")


if __name__ == "__main__":
    main()
