"""What versus_xla.py runs in each side's own process, since XLA reads its flags once."""

import collections
import itertools
import statistics
import time
from collections.abc import Callable, Iterable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from programs import ALL

RUNS = 25
WARM_UP_RUNS = 4
SAMPLE_SIZE = 100_000


def median_ms(run: Callable[[], object], seconds: float = float("inf")) -> float:
    """Once `seconds` have gone by, it stops at three runs past the warm-up."""
    times: list[float] = []
    while len(times) < RUNS and (len(times) < WARM_UP_RUNS + 3 or sum(times) < seconds):
        start = time.perf_counter()
        run()
        times.append(time.perf_counter() - start)
    return 1e3 * statistics.median(times[WARM_UP_RUNS:])


class Side:
    """Holds programs with their inputs on the device. Subclasses compile them."""

    def __init__(self, names: Iterable[str]) -> None:
        self.functions: dict[str, Any] = {}
        self.arguments: dict[str, list[Any]] = {}
        self.compiled: dict[str, Any] = {}
        for name in names:
            self.functions[name], arguments = ALL[name](np.random.default_rng(0))
            self.arguments[name] = jax.block_until_ready(jax.device_put(arguments))

    def compile(self, name: str) -> Any:
        raise NotImplementedError

    def scratch_bytes(self, name: str) -> int:
        raise NotImplementedError

    def run(self, name: str) -> Any:
        return jax.block_until_ready(self.compiled[name](*self.arguments[name]))

    def first_result(self, name: str) -> float:
        """Seconds to trace, compile and run."""
        start = time.perf_counter()
        self.compiled[name] = self.compile(name)
        self.run(name)
        return time.perf_counter() - start

    def time(self, name: str, seconds: float) -> float:
        compiled, arguments = self.compiled[name], self.arguments[name]
        return median_ms(lambda: jax.block_until_ready(compiled(*arguments)), seconds)

    def time_moving(self, name: str) -> float:
        """The first input and all the results are at other addresses than in the run before."""
        compiled, (first, *rest) = self.compiled[name], self.arguments[name]
        copies = itertools.cycle([[jax.block_until_ready(jax.tree.map(jnp.copy, first)), *rest] for _ in range(2)])
        kept: collections.deque[Any] = collections.deque(maxlen=1)
        return median_ms(lambda: kept.append(jax.block_until_ready(compiled(*next(copies)))))

    def answer(self, name: str, only_last: bool) -> list[Any]:
        """Evenly spaced elements of each result."""
        flat = [np.asarray(result).ravel() for result in jax.tree.leaves(self.run(name))[-only_last:]]
        return [x[:: len(x) // SAMPLE_SIZE | 1].astype(np.float64) for x in flat]

    def machine(self) -> str:
        return f"{jax.devices()[0].device_kind}, JAX {jax.__version__}"


class Xla(Side):
    def compile(self, name: str) -> Any:
        return jax.jit(self.functions[name]).lower(*self.arguments[name]).compile()

    def scratch_bytes(self, name: str) -> int:
        return int(self.compiled[name].memory_analysis().temp_size_in_bytes)


class Thunkrt(Side):
    def __init__(self, names: Iterable[str], disable: list[str], allow_tf32: bool) -> None:
        import thunkrt  # noqa: PLC0415

        super().__init__(names)
        self.jit = thunkrt.jit(allow_tf32=allow_tf32, disable=disable)

    def compile(self, name: str) -> Any:
        return self.jit(self.functions[name])

    def scratch_bytes(self, name: str) -> int:
        return int(self.compiled[name].compile(*self.arguments[name]).executor.memory_bytes)
