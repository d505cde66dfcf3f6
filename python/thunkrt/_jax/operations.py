"""Rules for the operations, other than linear algebra and callbacks, that JAX lowers badly or not at all for us."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax
from jax.interpreters import mlir

from thunkrt._jax import attention, internals, ragged_dot

# JAX's rules for CUDA give plain HLO for these. Real convolutions reach the library where a complex one would not, and
# the others keep subnormal numbers or have no other rule.
_AS_FOR_CUDA = ("conv_general_dilated", "fmuladd", "logistic", "pbroadcast")


def _approx_top_k(context: Any, operand: Any, *, reduction_dimension: int, is_max_k: bool, **_: Any) -> Any:
    """Exact, since top_k is linear work here. JAX's own rule sorts the whole array."""
    count = context.avals_out[0].shape[reduction_dimension]

    def best(x: Any) -> Any:
        rows = jnp.moveaxis(x if is_max_k else -x, reduction_dimension, -1)
        values, indices = (jnp.moveaxis(each, -1, reduction_dimension) for each in lax.top_k(rows, count))
        return values if is_max_k else -values, indices

    return mlir.lower_fun(best, multiple_results=True)(context, operand)


def _sparse_solve(data: Any, indices: Any, indptr: Any, b: Any, **_: Any) -> Any:
    """jax.experimental.sparse.linalg.spsolve, by SciPy as on a CPU."""

    def solve(data: Any, indices: Any, indptr: Any, b: Any) -> Any:
        import scipy.sparse.linalg  # noqa: PLC0415

        matrix = scipy.sparse.csr_matrix((data, indices, indptr), shape=(b.size, b.size), copy=True)
        return scipy.sparse.linalg.spsolve(matrix, b.copy()).astype(b.dtype)

    return jax.pure_callback(solve, jax.ShapeDtypeStruct(b.shape, b.dtype), data, indices, indptr, b)


_RULES: dict[str, Callable[..., Any]] = {
    "approx_top_k": _approx_top_k,
    "dot_product_attention_bwd_wrapper": mlir.lower_fun(attention.backward, multiple_results=True),
    "dot_product_attention_fwd_wrapper": mlir.lower_fun(attention.forward, multiple_results=True),
    "ragged_dot_general": ragged_dot.lower,
    "spsolve": mlir.lower_fun(_sparse_solve, multiple_results=False),
}


def register(platform: str) -> None:
    internals.register_lowerings_by_name(platform, internals.lowerings_for("cuda", _AS_FOR_CUDA) | _RULES)
    internals.allow_cudnn_attention(platform)
