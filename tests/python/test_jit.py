"""thunkrt.jit in the place of jax.jit."""

import collections
import concurrent.futures
import copy
import functools
import gc
import pickle
import subprocess
import sys
import threading
import time
import weakref

import numpy as np
import programs
import pytest
import thunkrt
from numpy.testing import assert_allclose, assert_array_equal

jax = pytest.importorskip("jax")
jnp = jax.numpy
X = np.arange(8, dtype=np.float32)


@pytest.fixture
def jit(device):
    return functools.partial(thunkrt.jit, device=device)


def assert_same(got, want):
    assert jax.tree.structure(got) == jax.tree.structure(want)
    for a, b in zip(jax.tree.leaves(got), jax.tree.leaves(want), strict=True):
        assert jax.typeof(a) == jax.typeof(b)
        assert_allclose(np.asarray(a).astype(complex), np.asarray(b).astype(complex), rtol=1e-6)


def test_pytrees_keywords_unused_arguments_and_repeated_results(jit):
    Pair = collections.namedtuple("Pair", "a b")

    def f(tree, unused, *, by):
        y = tree["x"] * by
        return {"twice": Pair(y, y), "same": tree["x"], "none": None, "constant": 3, "empty": tree["rest"][0] + 1}

    args = ({"x": jnp.asarray(X), "rest": [np.zeros((0, 3), np.int8), None]}, X)
    assert_same(jit(f)(*args, by=2.5), jax.jit(f)(*args, by=2.5))
    assert jit(lambda: None)() is None


def test_a_signature_is_traced_once(jit):
    traces = []
    f = jit(lambda x, n, m=1: traces.append(n) or x * n * m, static_argnames=("n", "m"))
    y = f(X, 2)
    for x in (y, jnp.asarray(X), X.astype(np.float64), thunkrt.asarray(X, "host")):
        assert_array_equal(f(x, 2), 2 * np.asarray(x))
    assert traces == [2]
    f(X, 2.0), f(X[:4], 2)
    assert_array_equal(f(X, n=2, m=3), 6 * X)
    assert len(traces) == 4
    with jax.numpy_rank_promotion("raise"):
        f(X, 2)
    assert len(traces) == 5


def test_python_scalars_stay_weak(jit):
    def f(x, a, flag):
        return x * a, a + 1, ~flag

    x = jnp.ones(4, jnp.bfloat16)
    results = jit(f)(x, 2.0, True)
    assert_same(results, jax.jit(f)(x, 2.0, True))
    assert (results[1] * x).dtype == jit(f)(*results)[0].dtype == jnp.bfloat16


def test_x64(jit):
    f = jit(lambda x: x + 1)
    assert f(np.array([2**20])).dtype == np.int32
    with jax.enable_x64():
        assert f(np.array([2**40])).tolist() == [2**40 + 1]
        wide = f(2.0**-40), jnp.zeros(())
        assert float(wide[0]) == 1 + 2.0**-40
    assert [(f(x).dtype, float(f(x))) for x in wide] == [(np.float32, 2), (np.float32, 1)]


def test_a_numpy_argument_may_change_after_the_call(jit):
    f, x = jit(lambda x: x + 1), X.copy()
    y = f(x)
    x[:] = -1
    assert_array_equal(y, X + 1)
    assert_array_equal(f(x), 0)


@pytest.mark.parametrize("options", [{"donate_argnums": 1}, {"donate_argnames": "state"}])
def test_a_donated_result_is_updated_in_place(jit, options):
    f = jit(lambda step, state: state + step, **options)
    original = jnp.asarray(X)
    first = f(1.0, original)
    address = first.unsafe_buffer_pointer()
    last = f(1.0, state=f(1.0, first))
    assert first.is_deleted() and last.unsafe_buffer_pointer() == address
    assert_array_equal(last, X + 3)
    assert_array_equal(original, X)
    with pytest.raises(thunkrt.Refused, match=r"args\[1\] of lambda: the array has been donated"):
        f(1.0, first)


def test_donation_spares_memory_that_others_see(jit):
    f = jit(lambda x, other: x + other[::-1], donate_argnums=0)
    x = f(X, X)
    view = x.__jax_array__()
    y = f(x, X)
    assert_array_equal(view, 7)
    assert_array_equal(f(y, y), 21)


def test_donation_spares_what_another_thread_is_waiting_to_read(jit):
    def spin(flag, x):
        return x + jax.lax.while_loop(lambda n: n > 0, lambda n: n - 1 - (n % 2 > 5), flag)

    f, step = jit(spin, disable="count_loops"), jit(lambda x: x + 1, donate_argnums=0)
    step(f(1, X)).block_until_ready()
    with concurrent.futures.ThreadPoolExecutor() as pool:
        for read in (np.array, jnp.asarray):
            x, started = f(2_000_000, X), threading.Event()
            reading = pool.submit(lambda read=read, x=x, started=started: started.set() or read(x))
            started.wait()
            time.sleep(0.002)
            assert_array_equal(step(x), X + 1)
            # If that thread was late after all, it is told so.
            if not isinstance(reading.exception(), thunkrt.Refused):
                assert_array_equal(reading.result(), X)


def test_a_result_is_not_written_by_an_executor(jit, device):
    s = jit(lambda: jnp.zeros(4, int))()
    assert thunkrt.load(programs.counting(), device).run({"s": s})["s"].tolist() == [1] * 4
    assert s.tolist() == [0] * 4
    with pytest.raises(thunkrt.Refused, match="cannot be written to"):
        thunkrt.load(programs.copying("s32[4]"), device).run({"x": [1] * 4, "y": s})


def test_a_pytree_class_may_insist_on_arrays(jit):
    class Box:
        def __init__(self, a):
            self.a = jnp.asarray(a)

    jax.tree_util.register_pytree_node(Box, lambda box: ([box.a], None), lambda _, leaves: Box(*leaves))
    assert_array_equal(jit(lambda box, self: Box(box.a * self))(Box(X), self=2).a, 2 * X)


def test_clearing_the_cache_and_copying(jit):
    by = [2]
    f = jit(lambda x: x * by[0])
    assert (float(f(1.0)), float(jax.grad(f)(1.0))) == (2, 2)
    by[0] = 3
    f.clear_cache()
    y = f(1.0)
    assert (float(y), float(jax.grad(f)(1.0)), float(copy.deepcopy(f)(1.0))) == (3, 3, 3)
    assert weakref.ref(y)() is y


def test_results_behave_as_jax_arrays(jit):
    y, want = jit(lambda x: x + 1)(X), jnp.asarray(X + 1)
    assert jax.block_until_ready(y) is y and isinstance(y, jax.Array) and isinstance(y, thunkrt.Array)
    for use in (
        lambda a: (2 * a - a / 3, -(a**2), a @ a, a > 2, a == a, X + a, want * a, np.float32(2) * a),
        lambda a: (jnp.sin(a), jnp.sum(a), jnp.concatenate([a, a]), jnp.asarray(a), jnp.where(a > 2, a, 0)),
        lambda a: (a[2], a[1:3], a.reshape(2, 4).T, a.at[0].set(9), a.astype(int), a.mean(), list(a)),
        lambda a: (jax.lax.add(a, a), jax.nn.softmax(a), jax.jit(jnp.cos)(a), jax.jit(lambda: a + 1)()),
        lambda a: (jax.grad(lambda v: v @ a)(a), jax.vmap(jnp.exp)(a), jax.device_put(a), jax.device_get(a)),
        lambda a: (pickle.loads(pickle.dumps(a)), copy.deepcopy(a), jnp.zeros_like(a)),
    ):
        assert_same(use(y), use(want))
    assert (repr(y), str(y), len(y), f"{y.sum():.1f}") == (repr(want), str(want), 8, "36.0")


def test_transformations_trace_through(jit):
    f = jit(lambda x, n: jnp.sum(x**n), static_argnums=1)
    assert_allclose(jax.grad(f)(X, 2), 2 * X)
    assert_allclose(jax.vmap(lambda x: f(x, 2))(X), X**2)
    assert jax.jit(lambda: f(X, 1))() == 28
    assert float(jit(lambda x: f(x, 1) + 1)(X)) == 29
    assert jax.grad(lambda a: jit(lambda: a * a)())(3.0) == 6


def test_keys_and_float0_come_back_as_jax_gives_them(jit):
    f = jit(jax.random.split)
    for key in (jax.random.key(3), jax.random.key(3, impl="rbg"), jax.random.PRNGKey(3)):
        got, want = f(f(key)[1]), jax.random.split(jax.random.split(key)[1])
        assert got.dtype == want.dtype
        assert_array_equal(jax.random.key_data(got), jax.random.key_data(want))
    assert jit(jax.grad(lambda n: n * 2.0, allow_int=True))(3).dtype == jax.dtypes.float0


@pytest.mark.parametrize("dtype", ["float32", "bfloat16", "complex64", "bool"])
def test_closed_over_arrays_are_not_text(jit, dtype):
    rng = np.random.default_rng(0)
    outer, inner = jnp.asarray(rng.integers(0, 3, 20_000), dtype), rng.integers(0, 3, 20_000).astype(dtype)
    nested = jax.jit(lambda x: x + inner)

    def f(x):
        return jax.lax.fori_loop(0, 3, lambda _, x: nested(x), x * outer) + nested(x)

    x = np.ones(20_000, dtype)
    assert len(jit(f).compile(x).hlo) < x.size
    assert_same(jit(f)(x), jax.jit(f)(x))


def test_a_saved_program_runs_without_jax(jit, tmp_path, device):
    weights = jnp.arange(1000.0)
    jit(lambda x: x * weights).save(tmp_path / "f.binpb", jax.ShapeDtypeStruct((), np.float32))
    script = f"""if True:
        import sys, thunkrt
        y = thunkrt.load("f.binpb", "{device}").run({{"in0": 2}})["out0"]
        assert y.tolist() == list(range(0, 2000, 2)) and "jax" not in sys.modules"""
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)


def test_a_donated_result_keeps_its_name_in_the_program(jit):
    executor = jit(lambda x: (x.sum(), x + 1), donate_argnums=0).compile(X).executor
    results = executor.run({"in0": X.copy()})
    assert (float(results["out0"]), results["out1"].tolist()) == (28, list(X + 1))


def test_an_array_is_exported_once_and_not_kept_alive(jit, monkeypatch):
    f, x, exports = jit(lambda x: x + 1), jnp.asarray(X) + 1, []
    export = type(x).__dlpack__
    monkeypatch.setattr(type(x), "__dlpack__", lambda self, **how: exports.append(1) or export(self, **how))
    for _ in range(5):
        assert_array_equal(f(x), X + 2)
    assert len(exports) == 1
    alive = weakref.ref(x)
    del x
    gc.collect()
    assert alive() is None
    # New arrays soon get the id() of dead ones.
    assert [float(f(jnp.asarray(X + i))[0]) for i in range(20)] == list(range(1, 21))


def test_jax_can_still_donate_or_delete_an_argument(jit):
    f, x = jit(lambda x: x + 1), jnp.asarray(X) + 1
    results = [f(x), f(x)]
    assert_array_equal(jax.jit(lambda x: x * 2, donate_argnums=0)(x), 2 * X + 2)
    x.delete()
    assert_array_equal(results, [X + 2] * 2)
    with pytest.raises(thunkrt.Refused, match="donated or deleted"):
        f(x)
    assert_array_equal(jax.jit(lambda x: x * 2, donate_argnums=0)(results[0]), 2 * X + 4)


def test_methods_decorators_and_threads(jit):
    class Scaler:
        @jit(static_argnums=0)
        def twice(self, x):
            """Doubles."""
            return 2 * x

    scaler = Scaler()
    assert Scaler.twice.__doc__ == "Doubles."
    with concurrent.futures.ThreadPoolExecutor(8) as pool:
        assert list(pool.map(lambda i: int(scaler.twice(i)), range(200))) == list(range(0, 400, 2))


def test_switches_and_memory(jit):
    def f(x):
        return jnp.tanh(x * 2 + 1)

    fused, plain = jit(f), jit(f, disable=thunkrt.optimizations())
    assert fused.compile(X).executor.memory_bytes < plain.compile(X).executor.memory_bytes
    assert_allclose(plain(X), fused(X), rtol=1e-6)


def test_looking_inside(jit):
    weights = np.ones(300, np.float32)
    f, x = jit(lambda x: jnp.log(x * weights)), np.arange(300.0) + 1
    assert "log" in str(f.explain(x)) and f.profile(x).thunks[0].calls == 1 and not f.check(x).findings
    assert [(each.kind, each.element) for each in f.check(250.5 - x).findings] == [("nan", 250)]


def test_an_endless_loop_stops(jit):
    def halve(x):
        return jax.lax.while_loop(lambda x: ~(x < 1), lambda x: x / 2, x)

    timed, f = jit(halve, timeout=0.2), jit(halve)
    with pytest.raises(thunkrt.Timeout):
        timed(np.nan)
    y = f(np.nan)
    f.cancel()
    for use in (np.asarray, jnp.sin, f, jax.block_until_ready):
        with pytest.raises(thunkrt.Cancelled):
            use(y)
    assert float(timed(6.0)) == float(f(6.0)) == 0.75


def test_mistakes_are_named():
    with pytest.raises(TypeError, match=r"kwargs\['x'\]\['name'\] of lambda is a str.*static_argnames"):
        thunkrt.jit(lambda x: x)(x={"name": "text"})
    with pytest.raises(ValueError, match="static argument 0 must be hashable"):
        thunkrt.jit(lambda x: x, static_argnums=0)([])
    with pytest.raises(ValueError, match="static_argnames has 'y'"):
        thunkrt.jit(lambda x: x, static_argnames="y")
    with pytest.raises(TypeError, match="no option 'in_shardings'"):
        thunkrt.jit(lambda x: x, in_shardings=None)
    with pytest.raises(jax.errors.TracerBoolConversionError, match=r"(?s)test_jit.py.*the argument flag"):
        thunkrt.jit(lambda flag: 1 if flag else 0)(True)
    with pytest.raises(thunkrt.Refused, match="jax.Ref"):
        thunkrt.jit(lambda x: x[...])(jax.new_ref(X))
    with pytest.raises(thunkrt.Refused, match="float6"):
        thunkrt.jit(lambda x: x)(np.ones(2, jnp.float6_e2m3fn))


def test_trace_lower_and_compile_trace_once(device):
    traces = []

    @thunkrt.jit(device=device, static_argnums=1, donate_argnums=0)
    def scale(x, factor, *, shift):
        traces.append(factor)
        return {"y": x * factor + shift}

    like = jax.ShapeDtypeStruct((4,), np.float32)
    traced = scale.trace(like, 3, shift=like)
    assert "mul" in str(traced.jaxpr)
    assert traced.out_info["y"].shape == (4,)
    lowered = traced.lower()
    assert "stablehlo.multiply" in lowered.as_text()
    assert "HloModule" in lowered.as_text("hlo")
    compiled = lowered.compile()
    ones = np.ones(4, np.float32)
    assert compiled(ones, shift=ones)["y"].tolist() == scale(ones, 3, shift=ones)["y"].tolist() == [4] * 4
    assert traces == [3]
    memory = compiled.memory_analysis()
    assert (memory.argument_size_in_bytes, memory.output_size_in_bytes, memory.alias_size_in_bytes) == (32, 16, 16)
    with pytest.raises(TypeError, match=r"compiled with leaf 0 as float32\[4\], but is given float32\[2\]"):
        compiled(ones[:2], shift=ones)
    with pytest.raises(TypeError, match="compiled for the arguments"):
        compiled(ones, ones)


def test_eval_shape_opens_no_device():
    halves = thunkrt.jit(lambda x, n: x.reshape(n, -1), static_argnames="n", device="cuda:99")
    assert halves.eval_shape(jax.ShapeDtypeStruct((6,), np.int32), n=2).shape == (2, 3)
