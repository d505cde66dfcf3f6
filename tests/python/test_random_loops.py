"""The random vmapped loops of the conformance generator, with callbacks in them, against jax.jit on the CPU."""

import importlib
import pathlib

import jax
import numpy as np
import pytest
import thunkrt


@pytest.fixture
def batches(monkeypatch):
    monkeypatch.syspath_prepend(pathlib.Path(__file__).parents[1] / "conformance" / "random")
    return importlib.import_module("batches")


@pytest.mark.parametrize("seed", range(8))
def test_members_end_as_in_jax(batches, device, seed):
    case = batches.make_case(batches.Random([seed]), crosses=seed % 2 == 1, calls=True)
    with jax.default_device(jax.devices("cpu")[0]):
        want = jax.jit(case.function)(*case.arguments)
    got = thunkrt.jit(case.function, device=device, timeout=60)(*case.arguments)
    for ours, theirs in zip(got, want, strict=True):
        np.testing.assert_array_equal(ours, theirs)
