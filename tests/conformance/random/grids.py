"""Cases of loops over a grid: stencils, with and without sums over all of it, and steps in Fourier space."""

import jax.numpy as jnp
from case import Array, Case, Random
from jax import lax


def shifted(u: Array, shift: tuple[int, ...], wraps: bool) -> Array:
    if wraps:
        return jnp.roll(u, shift, range(u.ndim))
    padded = jnp.pad(u, 3, constant_values=1)
    return padded[tuple(slice(3 + by, 3 + by + size) for by, size in zip(shift, u.shape, strict=True))]


def stencil_loop(r: Random) -> Case:
    """In integers, so that results are exact."""
    shape = r.pick([(6000,), (4099,), (96, 64), (128, 36), (67, 71), (24, 16, 12), (5, 4)])
    shifts = [tuple(r.pick([0, 0, 1, -1, 1, -1, 2, -3]) for _ in shape) for _ in range(r.between(1, 4))]
    wraps, sums, has_velocity, trips = r.flip(), r.flip(0.4), r.flip(0.3), r.pick([3, 17, 37])

    def function(u: Array, source: Array) -> tuple[Array, Array]:
        def step(trip: Array, state: tuple[Array, Array]) -> tuple[Array, Array]:
            u, v = state
            around = sum(shifted(u, shift, wraps) * (2 * i + 1) for i, shift in enumerate(shifts)) + trip
            if sums:
                around += (u * around).sum(dtype="int32")
            return (u + v, v ^ around) if has_velocity else (around - source, v)

        return lax.fori_loop(jnp.int32(0), jnp.int32(trips), step, (u, source))

    return Case(function, [r.array(shape, "int32"), r.array(shape, "int32")])


def spectral_loop(r: Random) -> Case:
    shape = r.pick([(64,), (90,), (5, 49), (32, 48), (21, 10), (6, 8, 10), (2048,)])
    axes = tuple(range(-r.between(1, len(shape)), 0))
    is_real, trips, middle = r.flip(), r.pick([1, 8, 11]), r.between(0, 3)
    lengths = [shape[axis] for axis in axes]
    forward, inverse = (jnp.fft.rfftn, jnp.fft.irfftn) if is_real else (jnp.fft.fftn, jnp.fft.ifftn)

    def function(u: Array, gain: Array) -> tuple[Array, Array]:
        def step(u: Array, _: None) -> tuple[Array, Array]:
            modes = forward(u + 0.1 * jnp.sin(u.real), axes=axes)
            scaled = modes * jnp.cos(gain[..., : modes.shape[-1]])
            changed = [scaled, modes, scaled + modes.conj() / 4, jnp.roll(scaled, 1, -1)][middle]
            return inverse(changed, lengths, axes), jnp.abs(modes).mean() if middle == 2 else jnp.float32(0)

        return lax.scan(step, u, length=trips)

    return Case(function, [r.array(shape, "float32" if is_real else "complex64"), r.array(shape)], 1e-3)


FAMILIES = [stencil_loop, spectral_loop]
