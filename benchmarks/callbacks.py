"""What a callback costs when it is called, and when it is not. It needs JAX and Equinox."""

import statistics
import time
from collections.abc import Callable
from typing import Any, Literal

import equinox
import jax
import numpy as np
import thunkrt
from jax import lax

TRIPS = 5000


def seconds(run: Callable[[], object]) -> float:
    times = []
    for _ in range(6):
        start = time.perf_counter()
        run()
        times.append(time.perf_counter() - start)
    return statistics.median(times[1:])


def call(elements: int, trips: int) -> float:
    """Of a function that gives its operand back, from a loop in a graph."""
    b = thunkrt.ProgramBuilder()
    x = b.output("x", f"f32[{elements}]")
    b.fill(x, 1)
    b.for_(trips, lambda: b.callback("same", [x], [x]))
    executor = thunkrt.load(b.build(), callbacks={"same": lambda x: x})

    def run() -> None:
        executor.run()
        executor.wait()

    return seconds(run) / trips


def checked_trip(elements: int, on_error: Literal["raise", "nan"]) -> float:
    """Of a loop with a branch that is never taken. It holds a callback for "raise", and none for "nan"."""

    def body(_: Any, state: tuple[Any, Any]) -> tuple[Any, Any]:
        t, x = state
        return equinox.error_if(t + 1, t < 0, "negative", on_error=on_error), x * 0.5 + t

    loop = thunkrt.jit(lambda x: lax.fori_loop(0, TRIPS, body, (x[0], x)))
    x = thunkrt.asarray(np.ones(elements, np.float32))
    return seconds(lambda: jax.block_until_ready(loop(x))) / TRIPS


if __name__ == "__main__":
    print(thunkrt.devices()[0].model)
    print(f"a call with one number: {1e6 * call(1, TRIPS):.1f} us")
    print(f"a call with 16 MiB each way: {1e3 * call(1 << 22, 2):.1f} ms")
    for size in 64, 100_000:
        with_callback, without = checked_trip(size, "raise"), checked_trip(size, "nan")
        print(f"a trip over {size} elements: {1e6 * with_callback:.3f} us with error_if, {1e6 * without:.3f} without")
