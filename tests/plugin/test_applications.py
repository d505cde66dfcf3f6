"""The benchmark's programs from real libraries, at their small sizes, against XLA on the CPU."""

import jax
import numpy as np
import pytest
import thunkrt
from applications import WORKLOADS

# Of the norm of the difference. The sampler's chain goes its own way after a difference in rounding.
TOLERANCES = {"nuts_logistic": 0.05}


@pytest.mark.parametrize("name", WORKLOADS)
def test_gives_the_answer_of_xla(name):
    with jax.default_matmul_precision("highest"):
        with jax.default_device(jax.devices("cpu")[0]):
            function, arguments = WORKLOADS[name](np.random.default_rng(0), small=True)
            want = jax.tree.leaves(jax.jit(function)(*arguments))
        through_plugin = jax.tree.leaves(jax.jit(function)(*arguments))
        through_jit = jax.tree.leaves(thunkrt.jit(function)(*arguments))
    assert {x.device.platform for x in want} == {"cpu"}
    assert {x.device.platform for x in through_plugin} == {"thunkrt"}
    for got in through_plugin, through_jit:
        for x, y in zip(map(np.asarray, got), map(np.asarray, want), strict=True):
            assert np.linalg.norm(x - y) <= TOLERANCES.get(name, 2e-3) * np.linalg.norm(y)
