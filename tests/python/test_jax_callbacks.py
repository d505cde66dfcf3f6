"""JAX's callbacks and run-time checks under thunkrt.jit."""

import time

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import thunkrt
from jax import lax
from jax.experimental import checkify, io_callback
from jax.extend.core import Primitive
from jax.interpreters import mlir
from jax.interpreters.mlir import emit_python_callback
from numpy.testing import assert_allclose, assert_array_equal
from thunkrt._jax import callbacks


def test_a_pure_callback_in_a_loop_is_saved_by_its_name(device, tmp_path):
    def in_order(row):
        return np.sort(row)

    f = thunkrt.jit(lambda x: lax.map(lambda row: jax.pure_callback(in_order, row, row) + 1, x), device=device)
    x = np.random.default_rng(0).standard_normal((5, 7), np.float32)
    assert_array_equal(f(x), np.sort(x) + 1)
    assert f.compile(x).executor.host_driven == []
    f.save(tmp_path / "f.binpb", x)
    [name] = thunkrt.Program.read(tmp_path / "f.binpb").callbacks
    assert name.partition(".")[0] == "in_order"
    saved = thunkrt.load(tmp_path / "f.binpb", device, callbacks={name: np.negative})
    assert_array_equal(saved.run({"in0": x})["out0"], 1 - x)


def test_ordered_effects_keep_their_order_within_and_between_calls(device, capsys):
    def note(x):
        time.sleep(0.002)
        print("noted", x)
        return x + 1

    def body(i, x):
        x = io_callback(note, x, x, ordered=True)
        io_callback(lambda i: print("trip", i), None, i, ordered=True)
        return x

    first = thunkrt.jit(lambda x: lax.fori_loop(0, 2, body, x), device=device, donate_argnums=0)
    second = thunkrt.jit(lambda x: jax.debug.print("then {}", x, ordered=True), device=device)
    second.compile(np.int32(0))
    result = first(np.int32(5))
    second(np.int32(1))
    jax.effects_barrier()
    assert capsys.readouterr().out.splitlines() == ["noted 5", "trip 0", "noted 6", "trip 1", "then 1"]
    assert result == 7


def test_the_barrier_waits_for_unordered_effects(device):
    seen = []

    def body(i, _):
        jax.debug.callback(lambda i: time.sleep(0.01) or seen.append(int(i)), i)

    thunkrt.jit(lambda: lax.fori_loop(0, 4, body, None), device=device)()
    jax.effects_barrier()
    assert seen == [0, 1, 2, 3]


def test_checkify_reports_and_raises(device):
    def root(x):
        checkify.check(x >= 0, "{} is negative", x)
        return jnp.sqrt(x)

    error, _ = thunkrt.jit(checkify.checkify(root), device=device)(-2.0)
    assert "-2.0 is negative" in error.get()
    jax.config.update("jax_experimental_unsafe_xla_runtime_errors", True)
    try:
        raising = thunkrt.jit(root, device=device)
        assert raising(4.0) == 2
        with pytest.raises(thunkrt.Aborted, match=r"-2\.0 is negative"):
            raising(-2.0)
    finally:
        jax.config.update("jax_experimental_unsafe_xla_runtime_errors", False)


def test_a_library_may_emit_its_own_callback(device):
    def lower(context, x):
        arguments = lambda x: (x[::-1],), None, [x], context.avals_in, context.avals_out
        return emit_python_callback(context, *arguments, has_side_effect=False)[0]

    flip = Primitive("flip_on_host")
    flip.def_abstract_eval(lambda x: x)
    mlir.register_lowering(flip, lower)
    x = np.arange(3, dtype=np.int32)
    assert_array_equal(thunkrt.jit(flip.bind, device=device)(x), [2, 1, 0])
    assert_array_equal(jax.jit(flip.bind)(x), [2, 1, 0])


def test_a_host_driven_callback_may_compile_and_run_on_the_device(device):
    inner = thunkrt.jit(lambda x: x * 3, device=device)
    nested = thunkrt.host_driven(lambda x: inner(np.asarray(x)))
    f = thunkrt.jit(lambda x: lax.fori_loop(0, 2, lambda _, x: jax.pure_callback(nested, x, x), x), device=device)
    assert f(np.float32(2)) == 18
    assert "declared host-driven" in f.compile(np.float32(2)).executor.host_driven[0]


def as_on_a_gpu(f, device, *args):
    """An executor of the program that a GPU gets, which is one persistent kernel, and how that is launched."""
    compiled = thunkrt.jit(f, device=device).compile(*args)
    program = thunkrt.Program.from_hlo(compiled.hlo, device="sm_90")
    executor = thunkrt.load(program, device, callbacks=callbacks.find(program.callbacks))
    explanation = str(thunkrt.explain(executor))
    assert explanation.count("persistent kernel") == 1 and " callback:" not in explanation
    return executor, explanation


@pytest.mark.parametrize("size", [64, 100_000])
def test_a_loop_with_callbacks_is_one_kernel(device, size):
    """In one block and in a grid. The callback's arrays are the trip number, a scalar on chip, and a large one."""

    def restart(i, scale, x):
        return np.float32(scale + i), x[::-1]

    def f(x):
        def body(i, state):
            scale, x = state[0] + 1, state[1] * 0.5 + state[0]
            call = lambda: jax.pure_callback(restart, (scale, x), i, scale, x)  # noqa: E731
            return lax.cond(i % 40 == 39, call, lambda: (scale, x))

        return lax.fori_loop(0, 100, body, (jnp.float32(0), x))

    x = np.arange(size, dtype=np.float32) * 1e20
    executor, explanation = as_on_a_gpu(f, device, x)
    assert ("cooperative" in explanation) == (size > 64)
    results, (scale, want) = executor.run({"in0": x}), jax.jit(f)(x)
    assert np.asarray(results["out0"]) == scale == 218
    assert_allclose(results["out1"], want, rtol=1e-6)


def test_error_if_ends_an_endless_persistent_kernel(device):
    equinox = pytest.importorskip("equinox")

    def f(x, limit):
        return lax.while_loop(lambda x: x != 50, lambda x: equinox.error_if(x, x > limit, "it ran away") + 1, x)

    executor, _ = as_on_a_gpu(f, device, np.float32(0), np.float32(0))
    assert np.asarray(executor.run({"in0": 0, "in1": 60})["out0"]) == 50
    with pytest.raises(thunkrt.Aborted, match="it ran away"):
        np.asarray(executor.run({"in0": 0.5, "in1": 60})["out0"])
