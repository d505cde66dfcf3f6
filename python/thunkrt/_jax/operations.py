"""Rules for the operations, other than linear algebra and callbacks, that JAX lowers badly or not at all for us."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from thunkrt._jax import attention, internals, ragged_dot

# JAX's rules for CUDA suit the emitter for these. Real convolutions reach the library where a complex one would not,
# and the others keep subnormal numbers, obey a setting, or have no other rule.
_AS_FOR_CUDA = ("conv_general_dilated", "fmuladd", "logistic", "pbroadcast", "threefry2x32")


def _approx_top_k(context: Any, operand: Any, *, reduction_dimension: int, is_max_k: bool, **_: Any) -> Any:
    """Exact, since top_k is linear work here. JAX's own rule sorts the whole array."""
    count = context.avals_out[0].shape[reduction_dimension]

    def best(x: Any) -> Any:
        rows = jnp.moveaxis(x if is_max_k else -x, reduction_dimension, -1)
        values, indices = (jnp.moveaxis(each, -1, reduction_dimension) for each in lax.top_k(rows, count))
        return values if is_max_k else -values, indices

    return internals.plain_lowering(best, multiple_results=True)(context, operand)


def _dequantized(x: Any, scaling: Any, summed: Any, operands: Any, dtype: Any) -> Any:
    """`scaling` is a lax.BlockScaling that holds positions in `operands`, and has entries for every dimension."""

    def spread(position: int) -> Any:
        factors = operands[position].astype(dtype)
        for d in summed:
            k = np.arange(x.shape[d])
            size = scaling.block_sizes[d] if scaling.block_sizes else x.shape[d] // max(factors.shape[d], 1)
            if scaling.block_stride:
                stride, step = scaling.block_stride[d], scaling.block_steps[d]
                factors = jnp.take(factors, k // (size // step * stride) * (stride // step) + k % stride // step, d)
            else:
                factors = lax.slice_in_dim(jnp.repeat(factors, size, d), 0, x.shape[d], axis=d)
        return factors

    x = x.astype(dtype)
    return (x if scaling.zero_point is None else x - spread(scaling.zero_point)) * spread(scaling.scale_factor)


def _block_scaled_dot(context: Any, *operands: Any, dimension_numbers: Any, precision: Any, **parameters: Any) -> Any:
    if parameters["sparsity_config"]:
        raise NotImplementedError("thunkrt has no dot_general_ext with structured sparsity; give it dense operands")
    scalings, result = dict(parameters["block_scaling_config"]), context.avals_out[0].dtype
    wide = result if result.itemsize >= 4 else np.dtype(np.float32)

    def product(*arrays: Any) -> Any:
        lhs, rhs = (
            _dequantized(x, scalings[side], summed, arrays, wide) if side in scalings else x.astype(wide)
            for x, side, summed in zip(arrays[:2], ("lhs", "rhs"), dimension_numbers[0], strict=True)
        )
        return lax.dot_general(lhs, rhs, dimension_numbers, precision).astype(result)

    return internals.plain_lowering(product)(context, *operands)


def _ragged_all_to_all(operand: Any, output: Any, starts: Any, sizes: Any, places: Any, *_: Any, **__: Any) -> Any:
    """On one device, which sends each run of rows to itself."""
    within = jnp.arange(len(output), dtype=places.dtype)[:, None] - places
    is_sent = (within >= 0) & (within < sizes)
    rows = jnp.take(operand, jnp.where(is_sent, starts + within, 0).max(1), 0)
    return jnp.where(lax.broadcast_in_dim(is_sent.any(1), output.shape, [0]), rows, output)


def _sparse_solve(data: Any, indices: Any, indptr: Any, b: Any, **_: Any) -> Any:
    """jax.experimental.sparse.linalg.spsolve, by SciPy as on a CPU."""

    def solve(data: Any, indices: Any, indptr: Any, b: Any) -> Any:
        import scipy.sparse.linalg  # noqa: PLC0415

        matrix = scipy.sparse.csr_matrix((data, indices, indptr), shape=(b.size, b.size), copy=True)
        return scipy.sparse.linalg.spsolve(matrix, b.copy()).astype(b.dtype)

    return jax.pure_callback(solve, jax.ShapeDtypeStruct(b.shape, b.dtype), data, indices, indptr, b)


_RULES: dict[str, Callable[..., Any]] = {
    "approx_top_k": _approx_top_k,
    "dot_general_ext": _block_scaled_dot,
    "dot_product_attention_bwd_wrapper": internals.plain_lowering(attention.backward, multiple_results=True),
    "dot_product_attention_fwd_wrapper": internals.plain_lowering(attention.forward, multiple_results=True),
    "ragged_all_to_all": internals.plain_lowering(_ragged_all_to_all),
    "ragged_dot_general": ragged_dot.lower,
    "spsolve": internals.plain_lowering(_sparse_solve),
}


def register(platform: str) -> None:
    internals.share_lowerings(platform, "cuda", _AS_FOR_CUDA)
    internals.register_lowerings_by_name(platform, _RULES)
    internals.allow_cudnn_attention(platform)
