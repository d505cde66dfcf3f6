"""The operations that need a rule of their own, or that the emitter spells with others."""

import functools
import importlib

import jax
import jax.numpy as jnp
import numpy as np
import programs
import pytest
import thunkrt
from jax import lax
from jax_programs import emitted, on_cpu
from numpy.testing import assert_allclose, assert_array_equal
from thunkrt._jax import ragged_dot

f32 = np.float32


def normal(*shape, seed=0):
    return np.random.default_rng(seed).normal(size=shape).astype(f32)


def assert_close(got, want, tolerance):
    for one, wanted in zip(jax.tree.leaves(got), jax.tree.leaves(want), strict=True):
        assert one.dtype == wanted.dtype
        assert_allclose(np.asarray(one).astype(f32), np.asarray(wanted).astype(f32), rtol=tolerance, atol=tolerance)


def test_approximate_top_k_is_exact():
    def best(x):
        unmerged = lax.approx_max_k(x, 2, aggregate_to_topk=False)
        return lax.approx_max_k(x, 7), lax.approx_min_k(x, 2, reduction_dimension=0), unmerged

    x = normal(5, 3000)
    assert_close(thunkrt.jit(best)(x), on_cpu(best, x), 0)


@pytest.mark.parametrize("sizes", [[130, 0, 1, 150], [0, 0, 0, 300], [200, 200, 0, 5]], ids=str)
def test_ragged_dot_and_its_gradients_go_by_tiles(sizes, monkeypatch):
    monkeypatch.setattr(ragged_dot, "MAX_DENSE_MULTIPLICATIONS", 0)

    def both_ways(x, w, sizes):
        y, pull_back = jax.vjp(lambda x, w: lax.ragged_dot(x, w, sizes, precision="highest"), x, w)
        return y, pull_back(jnp.cos(y))

    arguments = normal(300, 6), normal(4, 6, 5, seed=1), np.int32(sizes)
    assert_close(thunkrt.jit(both_ways)(*arguments), on_cpu(both_ways, *arguments), 1e-4)


def test_a_large_ragged_dot_makes_no_copy_for_each_group():
    shapes = [((16384, 2048), f32), ((16, 2048, 4096), f32), ((16,), np.int32)]
    text = programs.text_of(emitted(lax.ragged_dot, *(jax.ShapeDtypeStruct(*each) for each in shapes)))
    assert "m: 512" in text and "16,16384" not in text


@pytest.mark.parametrize(
    "options",
    [
        dict(bias=normal(1, 4, 8, 8).astype(jnp.bfloat16), is_causal=True, local_window_size=(3, 0)),
        dict(query_seq_lengths=np.int32([5, 8]), key_value_seq_lengths=np.int32([8, 2]), return_residual=True),
    ],
    ids=["bias and window", "lengths"],
)
def test_cudnn_attention_gives_the_plain_answer(options):
    def both_ways(implementation, q, k, v, bias=None):
        def attend(q, k, v, bias):
            out = jax.nn.dot_product_attention(q, k, v, implementation=implementation, **options | dict(bias=bias))
            return (out[0], out[1][:, :5]) if options.get("return_residual") else (out, ())

        out, pull_back, residual = jax.vjp(attend, q, k, v, bias, has_aux=True)
        return out, residual, pull_back(q)

    arguments = [normal(2, 8, heads, 16, seed=i).astype(jnp.bfloat16) for i, heads in enumerate([4, 2, 2])]
    arguments.append(options.get("bias"))
    got = thunkrt.jit(functools.partial(both_ways, "cudnn"))(*arguments)
    assert_close(got, on_cpu(functools.partial(both_ways, "xla"), *arguments), 3e-2)


@pytest.mark.skipif(not hasattr(lax, "dot_general_ext"), reason="it came with JAX 0.12")
def test_a_product_of_scaled_blocks():
    def product(a, b, scales, zeros):
        plain, strided = lax.BlockScaling(scales, zeros), lax.BlockScaling(scales.T, None, [4], [2])
        numbers = ([1], [0]), ([], [])
        return lax.dot_general_ext(a, b, numbers, "highest", f32, lhs_block_scaling=plain, rhs_block_scaling=strided)

    a, b, scales, zeros = normal(3, 8), normal(8, 3, seed=1), normal(3, 2, seed=2), normal(3, 2, seed=3)
    want = ((a - zeros.repeat(4, 1)) * scales.repeat(4, 1)) @ (b * scales.T[[0, 0, 1, 1, 0, 0, 1, 1]])
    assert_allclose(thunkrt.jit(product)(a, b, scales, zeros), want, atol=1e-5)


def test_a_sparse_solve_runs_on_the_host():
    pytest.importorskip("scipy")
    solve = importlib.import_module("jax.experimental.sparse.linalg").spsolve
    got = thunkrt.jit(solve)(f32([2, 1, 4]), np.int32([0, 1, 1]), np.int32([0, 2, 3]), f32([4, 8]))
    assert_allclose(got, [1, 2])


def test_an_algorithm_rounds_the_operands():
    def products(x):
        return [lax.dot(x, x, precision=each) for each in ("BF16_BF16_F32", "BF16_BF16_F32_X6", "F16_F16_F32")]

    x = f32([[1 + 2**-9 + 2**-11, 0], [0, 0]])
    got = [float(each[0, 0]) for each in map(np.asarray, thunkrt.jit(products)(x))]
    assert got == [1, x[0, 0] * x[0, 0], (1 + 2**-9) ** 2]


@pytest.mark.parametrize(
    ("precision", "size", "allowed", "used"),
    [
        (None, 1024, True, True),
        ("tensorfloat32", 1024, True, True),
        ("float32", 1024, True, False),
        ("TF32_TF32_F32_X3", 1024, True, False),
        (None, 1024, False, False),
        ("TF32_TF32_F32", 1024, False, True),
        (None, 8, True, False),
    ],
)
def test_when_tf32_is_used(precision, size, allowed, used):
    x = jax.ShapeDtypeStruct((2, size, size), f32)
    with jax.default_matmul_precision(precision):
        assert ("allow_tf32" in programs.text_of(emitted(jnp.matmul, x, x, allow_tf32=allowed))) == used


def test_stateful_random_numbers_differ_in_every_use_trip_and_run():
    def draw():
        trips = lax.map(lambda _: lax.rng_uniform(f32(2), f32(6), (4000,)), np.arange(3))
        narrow = lax.rng_uniform(jnp.bfloat16(0), jnp.bfloat16(1), (4000,))
        return trips, lax.rng_uniform(f32(2), f32(6), (4000,)), lax.rng_uniform(-2, 3, (4000,)), narrow

    draw = thunkrt.jit(draw)
    (trips, other, integers, narrow), again = map(np.asarray, draw()), np.asarray(draw()[0])
    rows = np.vstack([trips, other, again])
    assert rows.min() >= 2 and rows.max() < 6 and narrow.max() < 1
    assert_allclose(rows.mean(1), 4, atol=0.15)
    assert_allclose(np.corrcoef(rows), np.eye(7), atol=0.12)
    assert_allclose(np.bincount(integers + 2), [800] * 5, atol=200)


def test_threefry_as_one_call_gives_the_same_bits():
    def draw(key):
        return jax.random.bits(key, (3, 5), np.uint32)

    key, setting = jax.random.PRNGKey(7), "jax_threefry_gpu_kernel_lowering"
    want = on_cpu(draw, key)
    jax.config.update(setting, True)
    try:
        assert "cu_threefry2x32" in thunkrt.jit(draw).lower(key).as_text()
        assert_array_equal(thunkrt.jit(draw)(key), want)
    finally:
        jax.config.update(setting, False)


@pytest.mark.parametrize("trips", [1, 20])
def test_a_short_sum_is_in_order_whatever_is_fused_with_it(trips):
    def add_up(x):
        for _ in range(7):
            x = x * jnp.exp(x - x) + jnp.sin(x - x)
        return x.sum(1)

    def repeat(x):
        return lax.fori_loop(0, trips, lambda _, total: add_up(x + 0 * total[:, None]), jnp.zeros(len(x)))

    x = normal(37, 7) * f32(10) ** np.arange(7, dtype=f32)
    assert_array_equal(thunkrt.load(emitted(repeat, x)).run({"in0": x})["out0"], x.cumsum(1)[:, -1])


def test_combiners_may_hold_small_arrays_branches_and_short_loops():
    def larger(a, b):
        pair = lax.fori_loop(0, 2, lambda i, pair: pair.at[i].add(1), jnp.stack([a, b]))
        return lax.cond(a > b, lambda: pair[0], lambda: pair @ lax.iota(f32, 2)) - jnp.ones(1).sum()

    x = np.random.default_rng(0).integers(0, 1000, (3, 100)).astype(f32)
    assert_array_equal(thunkrt.jit(lambda x: lax.reduce(x, f32(0), larger, [1]))(x), x.max(1))


def test_a_refusal_cites_the_users_line():
    def divisor(a, b):
        return lax.while_loop(lambda s: s[1] != 0, lambda s: (s[1], s[0] % s[1]), (a, b))[0]

    def common(x):
        return lax.reduce(x, 0, divisor, [0])

    line = common.__code__.co_firstlineno + 1
    with pytest.raises(thunkrt.Refused, match=rf"\(reduce\) from .*test_operations.py:{line}: .*unknown length"):
        emitted(common, np.int32([4, 6]))


def test_collectives_on_one_device():
    def body(x):
        same = lax.psum(x, "i"), lax.all_gather(x, "i", tiled=True), lax.psum_scatter(x, "i", tiled=True)
        moved = lax.ppermute(x, "i", [(0, 0)]), lax.ppermute(x, "i", []), lax.pbroadcast(x, "i", 0)
        starts, sizes, places = np.int32([[0, 3], [1, 1], [2, 1]])
        runs = lax.ragged_all_to_all(x, -x, starts, sizes, places, sizes, axis_name="i")
        return jnp.stack([*same, *moved, runs]) + lax.axis_index("i")

    mesh = jax.sharding.Mesh(jax.devices("cpu")[:1], "i")
    x = normal(4)
    program = emitted(jax.shard_map(body, mesh=mesh, in_specs=jax.P("i"), out_specs=jax.P("i"), check_vma=False), x)
    assert_array_equal(
        thunkrt.load(program).run({"in0": x})["out0"], [x, x, x, x, 0 * x, x, [-x[0], x[3], x[0], -x[3]]]
    )
