"""jax.lax.linalg against JAX's CPU back end where results are defined, and otherwise against what defines them."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import thunkrt
import thunkrt._jax.platforms
from jax import lax
from jax._src.lax.linalg import geqp3, geqrf
from jax.lax import linalg
from numpy.testing import assert_allclose, assert_array_equal

ON_EVERY_FORM = pytest.mark.parametrize("form", ["generated", "library"])


@pytest.fixture(autouse=True)
def wide_types():
    with jax.enable_x64():
        yield


def program_of(function, args, form):
    lowered = jax.jit(function, keep_unused=True).trace(*args).lower(lowering_platforms=("thunkrt",))
    disabled = ["generate_solvers"] * (form == "library")
    return thunkrt.Program.from_hlo(lowered.as_text(dialect="hlo"), device="sm_90", disable=disabled)


def run(function, *args, device, form="generated"):
    """Both devices run the GPU's form of the program."""
    inputs = {f"in{i}": leaf for i, leaf in enumerate(jax.tree.leaves(args))}
    results = thunkrt.load(program_of(function, args, form), device).run(inputs)
    tree = jax.tree.structure(jax.eval_shape(function, *args))
    return jax.tree.unflatten(tree, [np.asarray(results[f"out{i}"]) for i in range(tree.num_leaves)])


def each(function):
    """One program for a list of cases, since each program takes time to compile."""
    return lambda cases: [function(*case) if isinstance(case, tuple) else function(case) for case in cases]


def normal(shape, dtype):
    real, imaginary = np.random.default_rng(shape).normal(size=(2, *shape))
    return (real + 1j * imaginary if np.issubdtype(dtype, np.complexfloating) else real).astype(dtype)


def adjoint(a):
    return a.mT.conj()


def positive(shape, dtype):
    a = normal(shape, dtype)
    return a @ adjoint(a) + shape[-1] * np.eye(shape[-1], dtype=dtype)


def assert_near(got, wanted, roundings=200):
    assert got.shape == wanted.shape
    if not np.issubdtype(got.dtype, np.inexact):
        return assert_array_equal(got, wanted)
    scale = np.abs(np.nan_to_num(wanted, posinf=0, neginf=0)).max(initial=0)
    assert_allclose(got, wanted, rtol=0, atol=roundings * np.finfo(got.dtype).eps * scale)


def assert_as_on_cpu(function, *args, roundings=200, **where):
    with jax.default_device(jax.devices("cpu")[0]):
        wanted = jax.tree.map(np.asarray, jax.jit(function)(*args))
    jax.tree.map(functools.partial(assert_near, roundings=roundings), run(function, *args, **where), wanted)


def assert_orthonormal(q):
    assert_near(adjoint(q) @ q, np.broadcast_to(np.eye(q.shape[-1]), (*q.shape[:-2], *2 * q.shape[-1:])))


# For a thread, for parts of a warp with spare teams, and for a warp whose lanes take several rows.
SQUARE = [(2, 3, 3), (5, 7, 7), (1, 35, 35)]
ANY = [*SQUARE, (4, 2), (2, 5, 11), (2, 70, 4)]
TYPES = pytest.mark.parametrize("dtype", [np.float32, np.complex128])


@ON_EVERY_FORM
@TYPES
def test_factors_have_the_signs_and_pivots_of_lapack(device, form, dtype):
    def factors(square, general):
        # cuBLAS compares the pivots of a batch of square complex matrices by their modulus.
        by_modulus = (device, form, dtype) == ("cuda", "library", np.complex128)
        return (
            each(linalg.cholesky)(square),
            each(linalg.lu)(general[2 * by_modulus :]),
            each(geqrf)(general),
            each(linalg.qr)(general),
        )

    square, general = [positive(shape, dtype) for shape in SQUARE], [normal(shape, dtype) for shape in ANY]
    assert_as_on_cpu(factors, square, general, roundings=2000, device=device, form=form)


@ON_EVERY_FORM
@TYPES
def test_triangular_solves(device, form, dtype):
    names = ["left_side", "lower", "transpose_a", "conjugate_a", "unit_diagonal"]
    flags = [
        dict(zip(names, map(bool, np.unpackbits(np.uint8(n))[3:]), strict=True)) for n in (0, 7, 9, 12, 16, 22, 25, 30)
    ]
    shapes = [(2, 3, 1), (3, 9, 40), (1, 35, 1), (2, 4, 3)] * 2
    cases = []
    for (batch, n, columns), chosen in zip(shapes, flags, strict=True):
        a = normal((batch, n, n), dtype) / n + 2 * np.eye(n, dtype=dtype)
        cases.append((a, normal((batch, n, columns) if chosen["left_side"] else (batch, columns, n), dtype)))

    def solve(cases):
        a, b = cases[1]
        views = linalg.triangular_solve(a.mT, b), linalg.triangular_solve(jnp.broadcast_to(a[1], a.shape), b)
        return views, [linalg.triangular_solve(*case, **chosen) for case, chosen in zip(cases, flags, strict=True)]

    assert_as_on_cpu(solve, cases, device=device, form=form)


@ON_EVERY_FORM
def test_products_with_q(device, form):
    def products(a, left, right):
        packed, taus = geqrf(a)
        sides = ((left, True), (right, False))
        return [linalg.ormqr(packed, taus, c, left=side, transpose=flip) for c, side in sides for flip in (False, True)]

    args = (normal(shape, np.complex64) for shape in ((2, 9, 4), (2, 9, 37), (2, 1, 9)))
    assert_as_on_cpu(products, *args, device=device, form=form)


def awkward(dtype):
    """Matrices of low rank, with equal values, with nothing on the diagonal, and at the ends of the range."""
    ones, cycle, plain = np.ones((6, 6)), np.roll(np.eye(6), 1, 0), normal((6, 6), dtype)
    graded = plain * np.logspace(0, -20, 6)
    return np.stack([0 * ones, ones, np.eye(6), cycle, graded, plain * 1e-30, plain * 1e30]).astype(dtype)


@ON_EVERY_FORM
@TYPES
def test_eigh(device, form, dtype):
    cases = [
        a + adjoint(a) for a in (*(normal(shape, dtype) for shape in [(1, 1), *SQUARE[:2], (18, 18)]), awkward(dtype))
    ]
    solve = functools.partial(linalg.eigh, symmetrize_input=False, lower=False)
    results = run(each(solve), [np.triu(a) for a in cases], device=device, form=form)
    for batch, (vectors, values) in zip(cases, results, strict=True):
        assert_orthonormal(vectors)
        assert (np.diff(values) >= 0).all()
        for i in np.ndindex(batch.shape[:-2]):
            assert_near(vectors[i] * values[i] @ adjoint(vectors[i]), batch[i])


@ON_EVERY_FORM
@TYPES
def test_svd(device, form, dtype):
    shapes = [(2, 3, 3), (17, 17), (3, 9, 4), (2, 5, 8), (1, 3)]
    cases = [*(normal(shape, dtype) for shape in shapes), awkward(dtype)]

    def solve(cases):
        svds = [linalg.svd(a, full_matrices=i % 2 == 1) for i, a in enumerate(cases)]
        return svds, linalg.svd(cases[2], compute_uv=False)

    results, values_alone = run(solve, cases, device=device, form=form)
    assert_near(values_alone, results[2][1])
    for batch, (u, s, vt) in zip(cases, results, strict=True):
        assert_orthonormal(u)
        assert_orthonormal(adjoint(vt))
        assert (np.diff(s) <= 0).all() and (s >= 0).all()
        k = s.shape[-1]
        for i in np.ndindex(batch.shape[:-2]):
            assert_near(u[i][:, :k] * s[i] @ vt[i][:k], batch[i])


def test_many_rotations_do_not_lengthen_the_vectors(device):
    a = normal((32, 32), np.float32)
    (u, _, vt), (vectors, _) = run(lambda a: (linalg.svd(a), linalg.eigh(a)), a, device=device)
    for q in u, vt, vectors:
        assert_near(q.T @ q, np.eye(32), roundings=20)


def test_subsets_of_a_spectrum(device):
    def subsets(a):
        return linalg.eigh(a, subset_by_index=(1, 3)), linalg.svd(a, full_matrices=False, subset_by_index=(0, 1))

    (vectors, values), (u, s, vt) = run(subsets, np.diag(np.float32([3, -4, 1, 2])), device=device)
    assert_array_equal(values, [1, 2])
    assert_array_equal(np.abs(vectors), np.eye(4)[:, 2:])
    assert_array_equal(u * s @ vt, np.diag([0, -4, 0, 0]))


@ON_EVERY_FORM
@pytest.mark.parametrize("n", [3, 9])
def test_bad_matrices_give_what_the_cpu_gives(device, form, n):
    a = positive((5, n, n), np.float32)
    a[0], a[1, 1, 1], a[2, 1, 1], a[3, 1, 1] = 0, -1, np.nan, np.inf

    def solve(a):
        with_answer = a[jnp.array([0, 1, 4])]
        return linalg.cholesky(with_answer), linalg.lu(with_answer), geqrf(with_answer), jnp.linalg.eigvalsh(a[:3])

    assert_as_on_cpu(solve, a, device=device, form=form)
    results = run(
        lambda a: (linalg.eigh(a), linalg.svd(a), linalg.svd(a[..., 1:], full_matrices=False)),
        a,
        device=device,
        form=form,
    )
    for result in jax.tree.leaves(results):
        assert np.isnan(result[2:4]).all() and np.isfinite(result[[0, 1, 4]]).all()


def test_empty_matrices(device):
    def solve(a):
        square = a[..., :0, :0]
        general = linalg.lu(a), linalg.qr(a), linalg.svd(a), linalg.svd(a, full_matrices=False)
        return general, linalg.cholesky(square), linalg.eigh(square), linalg.eig(square)

    assert_as_on_cpu(
        each(solve), [np.zeros(shape, np.float32) for shape in ((0, 3), (2, 3, 0), (0, 2, 2))], device=device
    )


@TYPES
def test_what_runs_on_the_host(device, dtype):
    def solve(a, leading):
        reductions = linalg.hessenberg(a), linalg.tridiagonal(a), linalg.tridiagonal(a, lower=False)
        return reductions, linalg.hessenberg(a[:, :1, :1]), linalg.qr(a[:, 1:], pivoting=True), geqp3(a, leading)

    assert_as_on_cpu(solve, normal((2, 6, 6), dtype), np.int32([[0, 0, 0, 1, 0, 1], [0] * 6]), device=device)


def test_eigenvalues_of_real_matrices_are_real_or_in_pairs(device):
    a = normal((9, 9), np.float64)
    roots = np.logspace(-8, 8, 9)
    companion = np.diag(np.ones(8), -1)
    companion[0] = -np.poly(roots)[1:]
    batch = np.stack([a, companion, np.diag(np.ones(8), 1), np.eye(9)])
    (values, left, right), (form, basis) = run(lambda x: (linalg.eig(x), linalg.schur(x[0])), batch, device=device)
    assert_near(np.sort_complex(values[0]), np.sort_complex(np.linalg.eigvals(a)))
    assert_allclose(np.sort(values[1]), roots, rtol=1e-9)
    first = np.flatnonzero(values[0].imag > 0)
    assert first.size > 0
    for vectors in left[0], right[0]:
        assert_array_equal(vectors[:, first + 1], vectors[:, first].conj())
        assert not vectors[:, values[0].imag == 0].imag.any()
    assert_allclose(np.linalg.norm(right, axis=1), 1)
    assert_near(batch[2:] @ right[2:] + 1, right[2:] * values[2:, None] + 1)
    assert_near(basis @ form @ basis.T, a)
    assert_near(np.sort(np.diag(form)), np.sort(values[0].real))


def test_updates_and_permutations(device):
    def solve(r, w, pivots):
        product = linalg.symmetric_product(r, r, alpha=2.0, symmetrize_output=True)
        return linalg.cholesky_update(r, w), product, linalg.lu_pivots_to_permutation(pivots, 7)

    r, w = np.linalg.cholesky(positive((5, 5), np.float32)).T.copy(), np.float32([0, 1, -2, 0, 3])
    assert_as_on_cpu(solve, r, w, np.int32([[6, 6, 2, 0], [1, 0, 3, 3]]), device=device)


def test_small_algebra_stays_inside_the_kernel_of_a_loop(device):
    def smooth(a, b):
        def step(x, _):
            spread = a + x * x.mT / 8
            q, _ = jnp.linalg.qr(spread)
            return jnp.linalg.solve(spread, x + b) + jnp.linalg.cholesky(spread) * q / 4 + jnp.linalg.eigvalsh(spread)[
                ..., None
            ] / 99, None

        return lax.scan(step, b, length=5)[0]

    for shape in (40, 3, 3), (3, 8, 8):
        args = positive(shape, np.float32), normal(shape, np.float32) / 4
        explanation = str(thunkrt.explain(thunkrt.load(program_of(smooth, args, "generated"), device)))
        assert "persistent kernel" in explanation and "solver" not in explanation
        assert_as_on_cpu(smooth, *args, device=device)


def test_large_matrices_go_to_the_library_and_explain_says_what_that_costs(device):
    def solve(a):
        return jnp.linalg.solve(a, a[0]), jnp.linalg.eigvalsh(a)

    a = positive((130, 130), np.float32)
    explanation = str(thunkrt.explain(thunkrt.load(program_of(solve, [a], "generated"), device)))
    assert "= lu(" in explanation and "triangular_solve" in explanation
    assert ("waits for the GPU as it iterates" in explanation) == (device == "cuda")
    assert_as_on_cpu(solve, a, device=device)


def test_gradients_through_jit():
    def loss(a):
        return (
            jnp.linalg.slogdet(a)[1]
            + jnp.linalg.eigvalsh(a)[-1]
            + jnp.linalg.norm(a, "nuc")
            + jnp.linalg.qr(a)[1].sum()
        )

    a = positive((4, 4), np.float64)
    with jax.default_device(jax.devices("cpu")[0]):
        wanted = np.asarray(jax.jit(jax.grad(loss))(a))
    assert_near(np.asarray(thunkrt.jit(jax.grad(loss))(a)), wanted)


def test_the_builder_writes_a_solver(device):
    b = thunkrt.ProgramBuilder()
    a, values = b.input("a", "f32[2,2]"), b.output("values", "f32[2]")
    with pytest.raises(thunkrt.Refused, match="kind LU needs out"):
        b.solver("lu", a)
    b.solver("svd", a, values=values, algorithm="jacobi")
    assert_allclose(
        thunkrt.load(b.build(), device).run({"a": np.float32([[0, 2], [-3, 0]])})["values"], [3, 2], rtol=1e-6
    )
