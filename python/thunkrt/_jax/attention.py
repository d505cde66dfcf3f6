"""jax.nn.dot_product_attention(implementation="cudnn"), as the plain operations that it stands for."""

import functools
from typing import Any

import jax
import jax.numpy as jnp

# JAX's code for [batch, head, position, feature]. The other layout has the positions before the heads.
_HEADS_FIRST = 1


def _refuse_extras(offsets: Any, page_table: Any, dropout_rate: float, mask_type: Any, score_mod: Any) -> None:
    extras = {
        "packed sequences": offsets.ndim == 2,
        "a page table": page_table.ndim == 4,
        "dropout": dropout_rate > 0,
        "score_mod": score_mod is not None,
        "ALiBi": mask_type.name == "ALIBI",
    }
    for name, is_used in extras.items():
        if is_used:
            raise NotImplementedError(f"thunkrt has no cuDNN attention with {name}; write it in plain JAX")


def _attend(
    query: Any,
    key: Any,
    value: Any,
    bias: Any,
    *,
    lengths: tuple[Any, Any],
    scale: float,
    variadic_args: tuple[bool, bool],
    mask_type: Any,
    layout: int,
    sliding_window_length: int | None,
) -> tuple[Any, Any]:
    """The result, and the logarithm of each softmax's denominator as [batch, head, query]."""
    if layout == _HEADS_FIRST:
        query, key, value = (x.swapaxes(1, 2) for x in (query, key, value))
    batch, queries, heads, _ = query.shape
    keys, groups = key.shape[1:3]
    grouped = query.reshape(batch, queries, groups, heads // groups, -1)
    logits = jnp.einsum("btgnh,bsgh->bgnts", grouped, key, preferred_element_type=jnp.float32)
    logits = logits.reshape(batch, heads, queries, keys) * jnp.float32(scale)
    if variadic_args[0]:
        logits += bias.astype(jnp.float32)

    row, column = (jax.lax.broadcasted_iota(jnp.int32, logits.shape, axis) for axis in (2, 3))
    masks = []
    if "CAUSAL" in mask_type.name or sliding_window_length is not None:
        masks.append(column <= row)
    if sliding_window_length is not None:
        masks.append(column > row - sliding_window_length)
    if is_padded := "PADDING" in mask_type.name:
        masks.append(column < lengths[1][:, None, None, None])
    for mask in masks:
        logits = jnp.where(mask, logits, -0.7 * jnp.finfo(jnp.float32).max)

    weights = jax.nn.softmax(logits).astype(value.dtype).reshape(batch, groups, heads // groups, queries, keys)
    result = jnp.einsum("bgnts,bsgh->btgnh", weights, value).reshape(batch, queries, heads, -1)
    if is_padded:
        is_real = jax.lax.broadcasted_iota(jnp.int32, result.shape, 1) < lengths[0][:, None, None, None]
        result = jnp.where(is_real, result, 0)
    return result.swapaxes(1, 2) if layout == _HEADS_FIRST else result, jax.nn.logsumexp(logits, -1)


def _bound(
    operands: tuple[Any, ...], *, seed: int, dropout_rate: float, score_mod: Any = None, **parameters: Any
) -> Any:
    """_attend() as a function of the first four operands."""
    query_lengths, key_lengths, offsets, _, page_table = operands[4:9]
    _refuse_extras(offsets, page_table, dropout_rate, parameters["mask_type"], score_mod)
    return functools.partial(_attend, lengths=(query_lengths, key_lengths), **parameters)


def forward(*operands: Any, is_training: bool, **parameters: Any) -> Any:
    return _bound(operands, **parameters)(*operands[:4])[: 2 if is_training else 1]


def backward(*operands: Any, **parameters: Any) -> Any:
    """The last operand is the result's gradient. The weights are computed again."""
    _, pull_back, _ = jax.vjp(_bound(operands, **parameters), *operands[:4], has_aux=True)
    return pull_back(operands[-1])[: 4 if parameters["variadic_args"][1] else 3]
