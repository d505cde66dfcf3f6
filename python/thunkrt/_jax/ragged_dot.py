"""lax.ragged_dot_general as one GroupedGemm, or for other types and ranks as a loop over tiles of each group's rows.

JAX's own rule makes a masked copy of the operand for each group, which multiplies both the memory and the work by the
number of groups.
"""

import dataclasses
import functools
import math
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax

from thunkrt._jax import internals

# Up to this many multiplications, one product of those copies takes less time than a loop's launches.
MAX_DENSE_MULTIPLICATIONS = 1 << 27
_TILE_STEP = 128


@dataclasses.dataclass(frozen=True)
class _Tiles:
    """Runs of `size` rows that cover a group. One that would end past the array starts earlier instead."""

    starts: Any
    ends: Any
    rows: int
    size: int

    @classmethod
    def of(cls, group_sizes: Any, rows: int) -> "_Tiles":
        sizes = group_sizes.astype(jnp.int32)
        ends = jnp.cumsum(sizes, dtype=jnp.int32)
        # Half of an average group, so that about a fifth of the work is on rows of other groups.
        size = min(rows, math.ceil(rows / (2 * len(sizes) * _TILE_STEP)) * _TILE_STEP)
        return cls(jnp.clip(ends - sizes, 0, rows), jnp.clip(ends, 0, rows), rows, size)

    def fold(self, group: Any, visit: Any, initial: Any) -> Any:
        """Calls visit(state, first row, mask) for each tile. mask(x, axis) is true for the tile's own rows of x."""
        start, end = self.starts[group], self.ends[group]

        def step(tile: Any, state: Any) -> Any:
            own = start + tile * self.size
            first = jnp.minimum(own, self.rows - self.size)

            def mask(x: Any, axis: int) -> Any:
                row = lax.broadcasted_iota(jnp.int32, x.shape, axis) + first
                return (row >= own) & (row < end)

            return visit(state, first, mask)

        return lax.fori_loop(jnp.int32(0), (end - start + self.size - 1) // self.size, step, initial)


def _ragged_rows(lhs: Any, rhs: Any, group_sizes: Any, *, numbers: Any, precision: Any, result: Any) -> Any:
    """Each group of the rows of `lhs` has a matrix of its own in `rhs`."""
    (ragged,), (group_axis,) = numbers.lhs_ragged_dimensions, numbers.rhs_group_dimensions
    (lhs_summed, rhs_summed), (lhs_batch, rhs_batch) = numbers.dot_dimension_numbers
    rhs_summed, rhs_batch = ([d - (d > group_axis) for d in dims] for dims in (rhs_summed, rhs_batch))
    plain = (lhs_summed, rhs_summed), (lhs_batch, rhs_batch)
    axis = len(lhs_batch) + sum(d not in (*lhs_summed, *lhs_batch) for d in range(ragged))
    tiles = _Tiles.of(group_sizes, lhs.shape[ragged])

    def multiply_group(group: Any, out: Any) -> Any:
        matrix = lax.dynamic_index_in_dim(rhs, group, group_axis, keepdims=False)

        def visit(out: Any, first: Any, mask: Any) -> Any:
            rows = lax.dynamic_slice_in_dim(lhs, first, tiles.size, ragged)
            new = lax.dot_general(rows, matrix, plain, precision, result.dtype)
            old = lax.dynamic_slice_in_dim(out, first, tiles.size, axis)
            return lax.dynamic_update_slice_in_dim(out, lax.select(mask(new, axis), new, old), first, axis)

        return tiles.fold(group, visit, out)

    return lax.fori_loop(0, len(group_sizes), multiply_group, jnp.zeros(result.shape, result.dtype))


def _ragged_sums(lhs: Any, rhs: Any, group_sizes: Any, *, numbers: Any, precision: Any, result: Any) -> Any:
    """Each group of the terms has a sum of its own, as in the gradient of those matrices."""
    plain = numbers.dot_dimension_numbers
    (lhs_axis,), (lhs_summed, rhs_summed) = numbers.lhs_ragged_dimensions, plain[0]
    rhs_axis = rhs_summed[list(lhs_summed).index(lhs_axis)]
    tiles = _Tiles.of(group_sizes, lhs.shape[lhs_axis])
    is_narrow = jnp.issubdtype(result.dtype, jnp.floating) and result.dtype.itemsize < 4
    total_type = jnp.float32 if is_narrow else result.dtype

    def visit(total: Any, first: Any, mask: Any) -> Any:
        def terms(x: Any, axis: int) -> Any:
            tile = lax.dynamic_slice_in_dim(x, first, tiles.size, axis)
            return lax.select(mask(tile, axis), tile, jnp.zeros_like(tile))

        return total + lax.dot_general(terms(lhs, lhs_axis), terms(rhs, rhs_axis), plain, precision, total_type)

    def sum_group(group: Any) -> Any:
        return tiles.fold(group, visit, jnp.zeros(result.shape[1:], total_type)).astype(result.dtype)

    return lax.map(sum_group, jnp.arange(len(group_sizes)))


def _grouped(lhs: Any, rhs: Any, group_sizes: Any, *, numbers: Any, result: Any) -> Any:
    """`lhs` is a matrix, and so is `rhs` or each group's part of it."""
    (ragged,), ((summed,), (rhs_summed,)) = numbers.lhs_ragged_dimensions, numbers.dot_dimension_numbers[0]
    if ragged == summed:
        rhs, is_transposed = jnp.moveaxis(rhs, rhs_summed, 0), False
    else:
        (group_axis,) = numbers.rhs_group_dimensions
        rhs, is_transposed = jnp.moveaxis(rhs, group_axis, 0), rhs_summed - (rhs_summed > group_axis) == 1
    call = jax.ffi.ffi_call(
        "thunkrt.grouped_dot",
        jax.ShapeDtypeStruct(result.shape, result.dtype),
        custom_call_api_version=1,
        legacy_backend_config="transpose_rhs" * is_transposed,
    )
    return call(jnp.moveaxis(lhs, ragged, 0), rhs, group_sizes.astype(jnp.int32))


def _fits_grouped(lhs: Any, rhs: Any, result: Any, numbers: Any, precision: Any) -> bool:
    """In f32 the library's products in a loop are faster."""
    (ragged,), ((summed, _), (batch, _)) = numbers.lhs_ragged_dimensions, numbers.dot_dimension_numbers
    is_plain = (lhs.ndim, len(summed), len(batch), rhs.ndim) == (2, 1, 0, 2 if ragged in summed else 3)
    is_narrow = lhs.dtype == rhs.dtype and lhs.dtype in (jnp.float16, jnp.bfloat16)
    has_algorithm = isinstance(precision, lax.DotAlgorithm | lax.DotAlgorithmPreset)
    return is_plain and is_narrow and result.dtype in (lhs.dtype, jnp.float32) and not has_algorithm


def lower(context: Any, *operands: Any, **parameters: Any) -> Any:
    (lhs, rhs, group_sizes), (result,) = context.avals_in, context.avals_out
    numbers = parameters["ragged_dot_dimension_numbers"]
    (ragged,), ((summed, _), (batch, _)) = numbers.lhs_ragged_dimensions, numbers.dot_dimension_numbers
    dense_work = result.size * math.prod(lhs.shape[d] for d in summed) * (1 if ragged in summed else group_sizes.size)
    # A ragged batch dimension is a plain product. The loops need sizes that all of a batch share.
    is_loop = ragged not in batch and group_sizes.ndim == 1 and parameters["group_offset"] is None
    if is_loop and _fits_grouped(lhs, rhs, result, numbers, parameters["precision"]):
        return internals.plain_lowering(functools.partial(_grouped, numbers=numbers, result=result))(context, *operands)
    if not is_loop or dense_work <= MAX_DENSE_MULTIPLICATIONS:
        return internals.default_lowering(internals.ragged_dot_general_p)(context, *operands, **parameters)
    product = _ragged_sums if ragged in summed else _ragged_rows
    bound = functools.partial(product, numbers=numbers, precision=parameters["precision"], result=result)
    return internals.plain_lowering(bound)(context, *operands)
