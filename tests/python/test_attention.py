"""The Attention thunk, and attention that the emitter finds in plain JAX, against JAX on the CPU."""

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import pytest
import thunkrt
from jax_programs import emitted, largest_temporary, on_cpu
from numpy.testing import assert_allclose
from programs import text_of

TYPES = {"f32": np.float32, "bf16": jnp.bfloat16, "f16": np.float16, "s32": np.int32, "pred": np.bool_}
TOLERANCES = {"f32": 2e-5, "bf16": 3e-2, "f16": 4e-3}
LOWEST = float(np.finfo(np.float32).min)


def normal(shape, dtype="f32", seed=0):
    return np.random.default_rng(seed).normal(size=shape).astype(TYPES[dtype])


def type_of(array):
    name = next(name for name, dtype in TYPES.items() if array.dtype == dtype)
    return f"{name}[{','.join(map(str, array.shape))}]"


def assert_close(got, want, tolerance):
    for one, wanted in zip(jax.tree.leaves(got), jax.tree.leaves(want), strict=True):
        assert_allclose(np.asarray(one, np.float32), np.asarray(wanted, np.float32), rtol=tolerance, atol=tolerance)


def both_ways(attend):
    def run(q, k, v, pull):
        out, pull_back = jax.vjp(attend, q, k, v)
        return out, *pull_back(pull)

    return run


def plain(bias=0, mask=True, key_lengths=None, causal=False, scale=None, hidden_score=LOWEST):
    def attend(q, k, v):
        k, v = (jnp.repeat(x, q.shape[2] // k.shape[2], 2) for x in (k, v))
        scores = jnp.einsum("bqhd,bkhd->bhqk", q, k) * (scale or q.shape[-1] ** -0.5) + bias
        reach = k.shape[1] if key_lengths is None else np.clip(key_lengths, 0, k.shape[1])[:, None, None, None]
        reach = reach - causal * jnp.arange(q.shape[1])[::-1, None]
        scores = jnp.where(mask & (jnp.arange(k.shape[1]) < reach), scores, hidden_score)
        return jnp.einsum("bhqk,bkhd->bqhd", jax.nn.softmax(scores), v)

    return attend


def run_thunks(q, k, v, pull, device, mode="graph", **options):
    b = thunkrt.ProgramBuilder()
    arrays = dict(query=q, key=k, value=v, pull=pull)
    arrays |= {name: x for name, x in options.items() if isinstance(x, np.ndarray)}
    fields = options | {name: b.input(name, type_of(x)) for name, x in arrays.items()}
    out_gradient = fields.pop("pull")
    fields["out"] = b.output("out", type_of(pull))
    fields["statistics"] = b.temporary("statistics", type_of(np.zeros((*q.shape[:3], 2), np.float32)))
    gradients = {f"{name}_gradient": b.output(f"d{name}", type_of(arrays[name])) for name in ("query", "key", "value")}
    b.attention(**fields)
    b.attention(**fields, out_gradient=out_gradient, **gradients)
    results = thunkrt.load(b.build(), device, mode=mode).run(arrays)
    return [results[name] for name in ("out", "dquery", "dkey", "dvalue")]


def inputs(dtype, batch, queries, keys, heads, key_heads, width, value_width):
    shapes = [(queries, heads, width), (keys, key_heads, width), (keys, key_heads, value_width)]
    arrays = [normal((batch, *shape), dtype, seed) for seed, shape in enumerate(shapes)]
    return [*arrays, (normal((batch, queries, heads, value_width), seed=3) / 4).astype(TYPES[dtype])]


MASK = np.random.default_rng(0).random((2, 1, 70, 150)) < np.linspace(-0.1, 1, 70)[:, None]


@pytest.mark.parametrize(
    ("dtype", "sizes", "options"),
    [
        ("bf16", (1, 200, 200, 2, 2, 64, 64), dict(causal=True)),
        ("f32", (2, 70, 150, 4, 2, 7, 9), dict(mask=MASK, bias=normal((1, 4, 1, 150)), scale=0.3)),
        # A cache, whose second sequence has fewer keys than queries, and whose third has none.
        ("f16", (3, 2, 600, 4, 1, 32, 32), dict(causal=True, key_lengths=np.int32([450, 1, -5]))),
        pytest.param("bf16", (2, 333, 520, 6, 3, 128, 128), dict(causal=True), marks=pytest.mark.gpu),
        pytest.param("bf16", (1, 130, 130, 2, 2, 256, 200), {}, marks=pytest.mark.gpu),
        pytest.param("f32", (1, 130, 130, 2, 2, 256, 256), dict(hidden_score=-5.0, causal=True), marks=pytest.mark.gpu),
        pytest.param("f32", (2, 300, 300, 2, 1, 80, 64), dict(causal=True, allow_tf32=True), marks=pytest.mark.gpu),
    ],
)
def test_the_thunk_and_its_gradients(device, dtype, sizes, options):
    arrays = inputs(dtype, *sizes)
    meaning = {name: value for name, value in options.items() if name != "allow_tf32"}
    want = on_cpu(both_ways(plain(**meaning)), *(x.astype(np.float32) for x in arrays))
    tolerance = TOLERANCES["f16" if options.get("allow_tf32") else dtype]
    assert_close(run_thunks(*arrays, device, **options), want, tolerance)


def test_a_hidden_score_of_minus_infinity_gives_nan_for_a_row_that_sees_nothing(device, mode):
    arrays = inputs("f32", 2, 70, 150, 4, 2, 7, 9)
    out = run_thunks(*arrays, device, mode, mask=MASK, hidden_score=-np.inf)[0]
    assert np.isnan(out).any()
    assert_close(out, on_cpu(plain(mask=MASK, hidden_score=-np.inf), *arrays[:3]), TOLERANCES["f32"])


def test_f32_keeps_its_digits_and_its_infinities(device):
    q, k, v, pull = inputs("f32", 1, 3, 3000, 1, 1, 64, 8)
    v = np.abs(v) + 1
    v[0, 7, 0, 0] = np.inf
    weights = np.exp(q[0, :, 0].astype(float) @ k[0, :, 0].T / 8)
    want = weights / weights.sum(1, keepdims=True) @ v[0, :, 0]
    assert_allclose(np.asarray(run_thunks(q, k, v, pull, device)[0])[0, :, 0], want, rtol=1e-6)


def test_sizes_may_be_given_at_run_time(device):
    b = thunkrt.ProgramBuilder()
    b.size("queries", 0, 200), b.size("keys", 1, 600)
    query, cache = b.input("query", "f32[1,queries,2,8]"), b.input("cache", "f32[1,keys,2,8]")
    b.attention(query, cache, cache, b.output("out", "f32[1,queries,2,8]"), causal=True)
    executor = thunkrt.load(b.build(), device)
    for queries, keys in (0, 3), (1, 600), (130, 131):
        q, k = normal((1, queries, 2, 8)), normal((1, keys, 2, 8), seed=1)
        assert_close(executor.run({"query": q, "cache": k})["out"], on_cpu(plain(causal=True), q, k, k), 2e-5)


@pytest.mark.parametrize(
    ("types", "message"),
    [
        (dict(query="f64[1,4,2,8]"), "takes f16, bf16 or f32"),
        (dict(key="f32[4,2,8]"), r"must be \[batch, positions, heads, features\]"),
        (dict(key="f32[1,6,3,8]"), "its heads must divide the 2"),
        (dict(key="f32[1,0,2,8]"), "at least one key"),
        (dict(value="f32[1,6,2,300]"), "from 1 to 256 features"),
        (dict(value="f32[1,5,2,8]"), r"must be f32\[1,6,2,8\]"),
        (dict(mask="pred[1,1,6,4]"), r"which is \[1,2,4,6\]"),
        (dict(bias="s32[1,1,4,6]"), "must be f16, bf16 or f32"),
        (dict(key_lengths="s32[2]"), "one for each sequence"),
        (dict(out_gradient="f32[1,4,2,8]"), "statistics"),
    ],
)
def test_the_thunk_says_what_is_wrong(types, message):
    b = thunkrt.ProgramBuilder()
    types = dict(query="f32[1,4,2,8]", key="f32[1,6,2,8]", value="f32[1,6,2,8]") | types
    fields = {name: b.input(name, type) for name, type in types.items()}
    with pytest.raises(thunkrt.Refused, match=message):
        b.attention(**fields, out=b.output("out", "f32[1,4,2,8]"))


def causal(q, k):
    return jnp.arange(k.shape[1]) <= jnp.arange(q.shape[1])[:, None]


def by_matmul(q, k, v):
    q, k, v = (x.swapaxes(1, 2) for x in (q, k, v))
    scores = q @ k.mT / 8 + jnp.where(jnp.tri(q.shape[2], dtype=bool), 0, -jnp.inf).astype(q.dtype)
    weights = jnp.exp(scores - scores.max(-1, keepdims=True))
    return (weights @ v / weights.sum(-1, keepdims=True)).swapaxes(1, 2)


def with_where(q, k, v):
    # The first queries see nothing, and get 0.
    sees = jnp.arange(k.shape[1]) < jnp.arange(q.shape[1])[:, None] - 3
    return jnp.einsum("bhqk,bkhd->bqhd", jax.nn.softmax(jnp.einsum("bqhd,bkhd->bhqk", q, k) / 8, where=sees), v)


def with_peaks(q, k, v):
    # The gradient of a maximum needs each sweep to find the very same scores.
    scores = jnp.einsum("bqhd,bkhd->bqhk", q, k) / 8
    return jnp.einsum("bqhk,bkhd->bqhd", jax.nn.softmax(scores), v) + scores.max(-1, keepdims=True)


def with_slopes(q, k, v):
    distance = jnp.abs(jnp.arange(k.shape[1]) - jnp.arange(q.shape[1])[:, None])
    return plain(bias=(-distance * 0.5 ** jnp.arange(1, q.shape[2] + 1)[:, None, None]).astype(q.dtype))(q, k, v)


SPELLINGS = {
    "jax": lambda q, k, v: jax.nn.dot_product_attention(q, k, v, is_causal=True),
    "grouped": lambda q, k, v: jax.nn.dot_product_attention(q, k[:, :, :2], v[:, :, :2], local_window_size=(70, 5)),
    "lengths": lambda q, k, v: jax.nn.dot_product_attention(q, k, v, key_value_seq_lengths=jnp.int32([0, 90])),
    "flax": lambda q, k, v: nn.dot_product_attention(q, k, v, mask=causal(q, k)),
    "matmul": by_matmul,
    "where": with_where,
    "peaks": with_peaks,
    "slopes": with_slopes,
    "rematerialised": jax.checkpoint(jax.nn.dot_product_attention),
}


@pytest.mark.parametrize("dtype", ["f32", "bf16"])
@pytest.mark.parametrize("spelling", SPELLINGS)
def test_no_spelling_stores_its_scores(spelling, dtype):
    length = 1 << 14
    shape = jax.ShapeDtypeStruct((2, length, 4, 64), TYPES[dtype])
    program = emitted(both_ways(SPELLINGS[spelling]), *[shape] * 4)
    assert largest_temporary(program) <= 2 * length * 4 * 64


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_each_spelling_gives_the_plain_answer(device, spelling):
    function, arrays = both_ways(SPELLINGS[spelling]), inputs("f32", 2, 140, 140, 4, 4, 8, 8)
    results = thunkrt.load(emitted(function, *arrays), device).run({f"in{i}": x for i, x in enumerate(arrays)})
    assert_close(list(results.values()), on_cpu(function, *arrays), TOLERANCES["f32"])


def run_fused(device, function, *arrays):
    program = emitted(function, *arrays)
    assert "Sweep<" in text_of(program)
    return list(thunkrt.load(program, device).run({f"in{i}": x for i, x in enumerate(arrays)}).values())


def test_a_rounded_result_does_not_spoil_the_gradient(device):
    q, k, v, pull = (normal((2, 136, 8), seed=seed) for seed in range(4))
    function = both_ways(lambda q, k, v: (jax.nn.softmax(q @ k.mT / 3) @ v).astype(jnp.bfloat16))
    arrays = q, k, v + 100, pull.astype(jnp.bfloat16)
    assert_close(run_fused(device, function, *arrays)[1:], on_cpu(function, *arrays)[1:], 1e-3)


def test_a_score_that_is_seen_rounded_is_rounded_in_every_use(device):
    def best_only(q, k, v):
        scores = q @ k.mT
        best, scores = jax.lax.top_k(scores, 1)[0].astype("f"), scores.astype("f")
        return jax.nn.softmax(jnp.where(scores >= best, scores, -jnp.inf)).astype(v.dtype) @ v

    q, k = (normal((2, 136, 8), seed=seed).astype(jnp.bfloat16) for seed in range(2))
    (out,) = run_fused(device, best_only, q, k, np.ones_like(k))
    assert_allclose(np.asarray(out, "f"), 1, rtol=1e-2)


def test_an_infinite_score_gives_an_infinite_logsumexp(device):
    def attend(q, k, v, bias):
        scores = q @ k.mT + bias
        total = jax.nn.logsumexp(scores, -1, keepdims=True)
        return jnp.exp(scores - total) @ v, total

    arrays = [normal((2, 136, 8), seed=seed) for seed in range(3)] + [np.zeros((136, 136), "f")]
    arrays[3][3, 5] = np.inf
    for got, want in zip(run_fused(device, attend, *arrays), on_cpu(attend, *arrays), strict=True):
        assert_allclose(got, want, atol=1e-4)
