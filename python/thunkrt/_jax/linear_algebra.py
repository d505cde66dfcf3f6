"""The rules for jax.lax.linalg. Each decomposition becomes a custom call of docs/linear_algebra.md.

JAX's portable rules already do that for Cholesky, QR and forming Q, and suit triangular solves and symmetric products.
"""

from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.interpreters import mlir
from jax.lax import linalg

from thunkrt._jax import internals, tridiagonal

# The type of a result, and its dimensions after those of the batch.
type Result = tuple[Any, *tuple[int, ...]]
type Subset = tuple[int, int] | None

_SVD_ALGORITHMS = {"QR": "qr_iteration", "JACOBI": "jacobi", "POLAR": "polar"}


def _call(target: str, operands: Sequence[Any], results: Sequence[Result], *words: str, rank: int = 2) -> list[Any]:
    """`rank` is that of each member of the first operand. Empty words are left out."""
    batch = operands[0].shape[:-rank]
    shapes = [jax.ShapeDtypeStruct((*batch, *dims), dtype) for dtype, *dims in results]
    configuration = ",".join(filter(None, words))
    return list(
        jax.ffi.ffi_call(target, shapes, custom_call_api_version=1, legacy_backend_config=configuration)(*operands)
    )


def _real(a: Any) -> Any:
    return jnp.finfo(a.dtype).dtype


def _adjoint(a: Any) -> Any:
    return a.mT.conj()


def _chosen(subset: Subset) -> slice:
    return slice(*subset) if subset else slice(None)


def _lu(a: Any) -> Any:
    m, n = a.shape[-2:]
    return _call("LuDecomposition", [a], [(a.dtype, m, n), (np.int32, min(m, n)), (np.int32, m)])


def _pivots_to_permutation(pivots: Any, *, permutation_size: int) -> Any:
    return _call("thunkrt.pivots_to_permutation", [pivots], [(np.int32, permutation_size)], rank=1)


def _geqp3(a: Any, leading: Any, *, use_magma: bool | None) -> Any:
    m, n = a.shape[-2:]
    results = [(a.dtype, m, n), (a.dtype, min(m, n)), (np.int32, n)]
    packed, taus, order = _call("thunkrt.pivoted_qr", [a, (leading != 0).astype(np.int32)], results)
    return packed, (order + 1).astype(leading.dtype), taus


def _ormqr(a: Any, taus: Any, c: Any, *, left: bool, transpose: bool) -> Any:
    b = c if left else _adjoint(c)
    [product] = _call("thunkrt.apply_q", [a, taus, b], [(b.dtype, *b.shape[-2:])], "adjoint" * (transpose == left))
    return [product if left else _adjoint(product)]


def _eigh(a: Any, *, lower: bool, sort_eigenvalues: bool, subset_by_index: Subset, algorithm: Any) -> Any:
    n = a.shape[-1]
    vectors, values = _call("Eigh", [a], [(a.dtype, n, n), (_real(a), n)], str(int(lower)))
    return vectors[..., _chosen(subset_by_index)], values[..., _chosen(subset_by_index)]


def _svd(a: Any, *, full_matrices: bool, compute_uv: bool, subset_by_index: Subset, algorithm: Any = None) -> Any:
    m, n = a.shape[-2:]
    k, chosen = min(m, n), _chosen(subset_by_index)
    method = _SVD_ALGORITHMS.get(algorithm.name, "") if algorithm else ""
    if not compute_uv:
        return [_call("thunkrt.svd", [a], [(_real(a), k)], method)[0][..., chosen]]
    results = [(_real(a), k), *((a.dtype, size, size if full_matrices else k) for size in (m, n))]
    s, u, v = _call("thunkrt.svd", [a], results, "vectors", "full" * bool(full_matrices), method)
    return (s, u, _adjoint(v)) if full_matrices else (s[..., chosen], u[..., chosen], _adjoint(v[..., chosen]))


def _eig(a: Any, *, compute_left_eigenvectors: bool, compute_right_eigenvectors: bool, **hints: Any) -> Any:
    n, dtype = a.shape[-1], np.result_type(a.dtype, np.complex64)
    sides = ["left_vectors"] * compute_left_eigenvectors + ["vectors"] * compute_right_eigenvectors
    return _call("thunkrt.eig", [a], [(dtype, n), *((dtype, n, n) for _ in sides)], *sides)


def _schur(a: Any, *, compute_schur_vectors: bool, sort_eig_vals: bool, select_callable: Any) -> Any:
    if sort_eig_vals:
        raise NotImplementedError("schur cannot sort its eigenvalues, here or on JAX's own back ends")
    results = [(a.dtype, *a.shape[-2:])] * (1 + compute_schur_vectors)
    return _call("thunkrt.schur", [a], results, "vectors" * compute_schur_vectors)


def _reduce(target: str, a: Any) -> Any:
    n = a.shape[-1]
    return _call(target, [a], [(a.dtype, n, n), (a.dtype, max(n - 1, 0))])


def _hessenberg(a: Any) -> Any:
    return _reduce("thunkrt.hessenberg", a)


def _tridiagonal(a: Any, *, lower: bool) -> Any:
    if lower:
        packed, taus = _reduce("thunkrt.tridiagonal", a)
    else:
        # LAPACK reduces the upper triangle from the last column on, which is the mirror image.
        packed, taus = _reduce("thunkrt.tridiagonal", jnp.flip(a, (-2, -1)))
        packed, taus = jnp.flip(packed, (-2, -1)), jnp.flip(taus, -1)
    return packed, *(jnp.diagonal(packed, offset, -2, -1).real for offset in (0, -1 if lower else 1)), taus


def _tridiagonal_solve(*operands: Any, **parameters: Any) -> Any:
    return [tridiagonal.solve(*operands, **parameters)]


def _cholesky_update(r: Any, w: Any) -> Any:
    """A Givens rotation for each row, in a loop. JAX's portable rule writes each one out."""

    def rotate(w: Any, row_and_index: Any) -> Any:
        row, k = row_and_index
        length = jnp.hypot(row[k], w[k])
        cosine, sine = jnp.where(w[k] == 0, 1, row[k] / length), jnp.where(w[k] == 0, 0, w[k] / length)
        return cosine * w - sine * row, cosine * row + sine * w

    return [lax.scan(rotate, w, (r, jnp.arange(len(w))))[1] if len(w) else r]


_RULES: dict[Any, Callable[..., Any]] = {
    internals.cholesky_update_p: _cholesky_update,
    internals.geqp3_p: _geqp3,
    internals.ormqr_p: _ormqr,
    linalg.eig_p: _eig,
    linalg.eigh_p: _eigh,
    linalg.hessenberg_p: _hessenberg,
    linalg.lu_p: _lu,
    internals.lu_pivots_to_permutation_p: _pivots_to_permutation,
    linalg.schur_p: _schur,
    linalg.svd_p: _svd,
    linalg.tridiagonal_p: _tridiagonal,
    linalg.tridiagonal_solve_p: _tridiagonal_solve,
}


def register(platform: str) -> None:
    for primitive, rule in _RULES.items():
        internals.register_lowering(platform, primitive, mlir.lower_fun(rule, multiple_results=True))
