"""Neural networks of other kinds than those in models.py, at realistic sizes and with seeded weights.

Each builder gives (function, arguments). `small=True` gives sizes that a CPU can check.
"""

# Flax is not installed where mypy runs, so its base class and decorator have no types.
# mypy: allow-subclassing-any, allow-untyped-decorators

import importlib
from collections.abc import Callable
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import lax
from workloads import Array, Builder, Program, layer_norm, normal

BF16 = jnp.bfloat16
# Imported by name, since models.py has no types for mypy to follow.
seeded: Callable[..., Any] = importlib.import_module("models").seeded
training_step: Callable[..., Program] = importlib.import_module("models").training_step


class VisionTransformer(nn.Module):
    layers: int
    width: int
    heads: int
    classes: int

    @nn.compact
    def __call__(self, images: Array) -> Array:
        x = nn.Conv(self.width, (16, 16), 16, "VALID", dtype=BF16)(images).reshape(len(images), -1, self.width)
        first = self.param("class_token", nn.initializers.zeros, (self.width,)).astype(BF16)
        x = jnp.concatenate([jnp.broadcast_to(first, (len(x), 1, self.width)), x], 1)
        x += self.param("places", nn.initializers.normal(0.02), x.shape[1:]).astype(BF16)
        for _ in range(self.layers):
            x += nn.MultiHeadDotProductAttention(self.heads, dtype=BF16)(nn.LayerNorm(dtype=BF16)(x))
            wide = nn.Dense(4 * self.width, dtype=BF16)(nn.LayerNorm(dtype=BF16)(x))
            x += nn.Dense(self.width, dtype=BF16)(nn.gelu(wide))
        return nn.Dense(self.classes)(nn.LayerNorm()(x[:, 0]))


def vit_training(rng: np.random.Generator, small: bool = False) -> Program:
    """One SGD step in bf16 of ViT-B/16, cut to 6 layers, on 32 images of 197 tokens."""
    layers, width, heads, classes, batch, side = (1, 32, 2, 10, 2, 32) if small else (6, 768, 12, 1000, 32, 224)
    model, images = VisionTransformer(layers, width, heads, classes), normal(rng, batch, side, side, 3, dtype=BF16)

    def loss(params: Any, images: Array, labels: Array) -> Array:
        return optax.softmax_cross_entropy_with_integer_labels(model.apply(params, images), labels).mean()

    labels = rng.integers(0, classes, batch, np.int32)
    return training_step(loss, optax.sgd(1e-2), seeded(rng, model, images), images, labels)


class UNet(nn.Module):
    """Predicts the noise in an image. Each width but the last is followed by a halving of the resolution."""

    widths: tuple[int, ...]
    groups: int

    @nn.compact
    def __call__(self, x: Array, time: Array) -> Array:
        channels, half = x.shape[-1], self.widths[0] // 2
        angles = time * 1e4 ** (-jnp.arange(half) / half)
        when = jnp.concatenate([jnp.sin(angles), jnp.cos(angles)])
        when = nn.silu(nn.Dense(8 * half)(nn.silu(nn.Dense(8 * half)(when))))

        def unit(x: Array, width: int) -> Array:
            return nn.Conv(width, (3, 3))(nn.silu(nn.GroupNorm(self.groups)(x)))

        def residual(x: Array, width: int) -> Array:
            y = unit(unit(x, width) + nn.Dense(width)(when), width)
            return y + (x if x.shape[-1] == width else nn.Conv(width, (1, 1))(x))

        x, skips = nn.Conv(self.widths[0], (3, 3))(x), []
        for width in self.widths[:-1]:
            skips.append(residual(x, width))
            x = nn.Conv(width, (3, 3), 2)(skips[-1])
        x = residual(x, self.widths[-1])
        tokens = nn.GroupNorm(self.groups)(x).reshape(len(x), -1, x.shape[-1])
        x = residual(x + nn.MultiHeadDotProductAttention(4)(tokens).reshape(x.shape), self.widths[-1])
        for skip in reversed(skips):
            x = jax.image.resize(x, (*skip.shape[:-1], x.shape[-1]), "nearest")
            x = residual(jnp.concatenate([x, skip], -1), skip.shape[-1])
        return unit(x, channels)


def diffusion_sampler(rng: np.random.Generator, small: bool = False) -> Program:
    """20 DDIM steps of an f32 U-Net, with attention at 16 x 16, on 4 images of 64 x 64."""
    widths, groups, steps, batch, side = ((8, 16), 2, 3, 2, 8) if small else ((64, 128, 256), 32, 20, 4, 64)
    model, noise = UNet(widths, groups), normal(rng, batch, side, side, 3)
    times = np.linspace(999, 0, steps).astype(np.int32)
    # The share of an image's variance that is signal at each step, and after the last.
    shares = np.append(np.cumprod(1 - np.linspace(1e-4, 0.02, 1000))[times], 1).astype(np.float32)

    def run(params: Any, noise: Array) -> Array:
        def step(x: Array, given: Array) -> tuple[Array, None]:
            time, share, next_share = given
            predicted = model.apply(params, x, time)
            clean = (x - jnp.sqrt(1 - share) * predicted) * lax.rsqrt(share)
            return jnp.sqrt(next_share) * clean + jnp.sqrt(1 - next_share) * predicted, None

        return lax.scan(step, noise, (times, shares[:-1], shares[1:]))[0]

    return run, [seeded(rng, model, noise, times[0]), noise]


def scanned_layers(rng: np.random.Generator, small: bool = False) -> Program:
    """The loss and its gradient for 8 bf16 transformer layers, scanned and rematerialized, on 4 x 1,024 tokens."""
    layers, width, heads, batch, length = (2, 32, 2, 2, 8) if small else (8, 1024, 16, 4, 1024)
    size = width // heads

    def norm(x: Array) -> Array:
        return layer_norm(x.astype(jnp.float32)).astype(BF16)

    def layer(x: Array, w: dict[str, Array]) -> tuple[Array, None]:
        q, k, v = jnp.einsum("btd,dchf->cbthf", norm(x), w["qkv"])
        scores = jnp.einsum("bqhf,bkhf->bhqk", q, k).astype(jnp.float32) * size**-0.5
        scores += jnp.triu(jnp.full((length, length), -1e9), 1)
        mixed = jnp.einsum("bhqk,bkhf->bqhf", jax.nn.softmax(scores).astype(BF16), v)
        x += jnp.einsum("bthf,hfd->btd", mixed, w["out"])
        return x + jax.nn.gelu(norm(x) @ w["up"]) @ w["down"], None

    def loss(weights: dict[str, Array], x: Array, target: Array) -> Array:
        y = lax.scan(jax.checkpoint(layer), x, weights)[0]
        return ((y.astype(jnp.float32) - target) ** 2).mean()

    def stack(scale: float, *shape: int) -> Array:
        return normal(rng, layers, *shape, scale=scale, dtype=BF16)

    weights = {
        "qkv": stack(width**-0.5, width, 3, heads, size),
        "out": stack((2 * layers * width) ** -0.5, heads, size, width),
        "up": stack(width**-0.5, width, 4 * width),
        "down": stack((8 * layers * width) ** -0.5, 4 * width, width),
    }
    return jax.value_and_grad(loss), [weights, *normal(rng, 2, batch, length, width, dtype=BF16)]


class Recommender(nn.Module):
    """DLRM: the products of all pairs of embeddings, between two multilayer perceptrons."""

    rows: tuple[int, ...]
    bottom: tuple[int, ...]
    top: tuple[int, ...]

    @nn.compact
    def __call__(self, x: Array, ids: Array) -> Array:
        for width in self.bottom:
            x = nn.relu(nn.Dense(width)(x))
        features = jnp.stack([x, *(nn.Embed(rows, x.shape[-1])(ids[:, i]) for i, rows in enumerate(self.rows))], 1)
        first, second = np.triu_indices(features.shape[1], 1)
        x = jnp.concatenate([x, jnp.einsum("bif,bjf->bij", features, features)[:, first, second]], -1)
        for width in self.top:
            x = nn.relu(nn.Dense(width)(x))
        return nn.Dense(1)(x)[:, 0]


def recommender_training(rng: np.random.Generator, small: bool = False) -> Program:
    """One f32 SGD step of DLRM on 8,192 examples. Its 26 tables have 10 to 200,000 rows of 64, used by Zipf's law."""
    tables, largest, batch = (3, 50, 32) if small else (26, 200_000, 8192)
    rows = tuple(int(count) for count in np.geomspace(10, largest, tables))
    model = Recommender(rows, (16, 8), (16,)) if small else Recommender(rows, (512, 256, 64), (1024, 1024, 512, 256))

    def zipf(count: int) -> Array:
        odds = 1 / np.arange(1, count + 1)
        return rng.choice(count, batch, p=odds / odds.sum()).astype(np.int32)

    def loss(params: Any, dense: Array, ids: Array, clicked: Array) -> Array:
        return optax.sigmoid_binary_cross_entropy(model.apply(params, dense, ids), clicked).mean()

    dense, ids = normal(rng, batch, 13), np.stack([zipf(count) for count in rows], 1)
    clicked = (rng.random(batch) < 0.25).astype(np.float32)
    return training_step(loss, optax.sgd(0.1), seeded(rng, model, dense, ids), dense, ids, clicked)


NETWORKS: dict[str, Builder] = {
    f.__name__: f for f in (vit_training, diffusion_sampler, scanned_layers, recommender_training)
}
