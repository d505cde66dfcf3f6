"""Greedy decoding with a pretrained transformer in plain JAX, in float32, under jax.jit and under thunkrt.jit.

Prints the tokens that each gives, and fails if they differ. The model is EleutherAI's Pythia-14M (Apache 2.0), which
has the GPT-NeoX architecture: https://huggingface.co/EleutherAI/pythia-14m.

pip install jax huggingface_hub safetensors
hf download EleutherAI/pythia-14m model.safetensors --local-dir pythia-14m
python pythia.py pythia-14m/model.safetensors
"""

import argparse
import sys
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import safetensors.numpy
import thunkrt
from jax import lax

LAYERS, HEADS, HEAD_SIZE = 6, 4, 32
# How many of a head's features carry the rotary position embedding.
ROTARY_SIZE = 8
CACHE_SIZE = 256
# A prompt is padded to a multiple of this, so that one compiled program serves many lengths.
PROMPT_MULTIPLE = 32
# "Once upon a time, in a small village at the foot of the mountains, there lived an old"
PROMPT = [10758, 2220, 247, 673, 13, 275, 247, 1355, 7773, 387, 253, 3174, 273, 253, 14700, 13, 627, 6940, 271, 1711]

# By their names in Hugging Face's file, without "gpt_neox.".
type Weights = dict[str, Any]
# For each layer the keys and the values, [position, head, feature].
type Cache = list[tuple[jax.Array, jax.Array]]


def normalise(x: jax.Array, weights: Weights, name: str) -> jax.Array:
    x = x - x.mean(-1, keepdims=True)
    return x * lax.rsqrt((x * x).mean(-1, keepdims=True) + 1e-5) * weights[f"{name}.weight"] + weights[f"{name}.bias"]


def dense(x: jax.Array, weights: Weights, name: str) -> jax.Array:
    return x @ weights[f"{name}.weight"].T + weights[f"{name}.bias"]


def rotate(x: jax.Array, positions: jax.Array) -> jax.Array:
    half = ROTARY_SIZE // 2
    angles = positions[:, None, None] * (1e4 ** (-np.arange(half) / half)).astype(np.float32)
    cos, sin = jnp.cos(angles), jnp.sin(angles)
    a, b, rest = jnp.split(x, [half, ROTARY_SIZE], -1)
    return jnp.concatenate([a * cos - b * sin, a * sin + b * cos, rest], -1)


def transform(weights: Weights, tokens: jax.Array, start: Any, cache: Cache) -> tuple[jax.Array, Cache]:
    """The last layer's output for `tokens`, which stand at `start` and on."""
    positions = start + jnp.arange(len(tokens))
    visible = jnp.arange(CACHE_SIZE) <= positions[:, None]
    x = weights["embed_in.weight"][tokens]
    updated = []
    for layer, (keys, values) in enumerate(cache):
        h = f"layers.{layer}"
        qkv = dense(normalise(x, weights, f"{h}.input_layernorm"), weights, f"{h}.attention.query_key_value")
        q, k, v = jnp.split(qkv.reshape(len(tokens), HEADS, 3 * HEAD_SIZE), 3, -1)
        keys = lax.dynamic_update_slice_in_dim(keys, rotate(k, positions), start, 0)
        values = lax.dynamic_update_slice_in_dim(values, v, start, 0)
        updated.append((keys, values))
        scores = jnp.einsum("qhd,khd->hqk", rotate(q, positions), keys) * HEAD_SIZE**-0.5
        mixed = jnp.einsum("hqk,khd->qhd", jax.nn.softmax(jnp.where(visible, scores, -1e30)), values)
        # Attention and the perceptron read the same input, side by side.
        hidden = dense(normalise(x, weights, f"{h}.post_attention_layernorm"), weights, f"{h}.mlp.dense_h_to_4h")
        x += dense(mixed.reshape(x.shape), weights, f"{h}.attention.dense")
        x += dense(jax.nn.gelu(hidden, approximate=False), weights, f"{h}.mlp.dense_4h_to_h")
    return x, updated


def likeliest(weights: Weights, x: jax.Array) -> jax.Array:
    return jnp.argmax(weights["embed_out.weight"] @ normalise(x, weights, "final_layer_norm"))


def generate(weights: Weights, prompt: jax.Array, length: jax.Array, end: jax.Array) -> jax.Array:
    """Continues the first `length` tokens of `prompt` up to position `end`. Gives a token for every position."""
    empty = jnp.zeros((CACHE_SIZE, HEADS, HEAD_SIZE))
    # What the padding leaves in the cache is overwritten before any token can see it.
    x, cache = transform(weights, prompt, 0, [(empty, empty)] * LAYERS)
    tokens = jnp.pad(prompt, (0, CACHE_SIZE - len(prompt))).at[length].set(likeliest(weights, x[length - 1]))

    def step(at: jax.Array, state: tuple[jax.Array, Cache]) -> tuple[jax.Array, Cache]:
        tokens, cache = state
        x, cache = transform(weights, tokens[at, None], at, cache)
        return tokens.at[at + 1].set(likeliest(weights, x[0])), cache

    return lax.fori_loop(length, end - 1, step, (tokens, cache))[0]


def load(path: str) -> Weights:
    tensors = safetensors.numpy.load_file(path)
    return {name.removeprefix("gpt_neox."): value.astype(np.float32) for name, value in tensors.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("weights", help="Pythia-14M's model.safetensors")
    parser.add_argument("--prompt", type=int, nargs="+", default=PROMPT, metavar="ID", help="token ids")
    parser.add_argument("--tokens", type=int, default=64, help="how many to generate")
    parser.add_argument("--device", default="auto", help="thunkrt's device, such as host")
    options = parser.parse_args()

    length, end = len(options.prompt), len(options.prompt) + options.tokens
    if not length < end <= CACHE_SIZE:
        parser.error(f"--tokens must be at least 1, and with the prompt's {length} at most {CACHE_SIZE}")
    weights = load(options.weights)
    vocabulary, width = np.shape(weights.get("embed_in.weight", [[]]))
    if width != HEADS * HEAD_SIZE:
        parser.error(f"{options.weights} does not hold Pythia-14M's weights")
    if not all(0 <= token < vocabulary for token in options.prompt):
        parser.error(f"token ids must be from 0 to {vocabulary - 1}")
    prompt = np.pad(np.array(options.prompt, np.int32), (0, -length % PROMPT_MULTIPLE))
    arguments = jax.device_put((weights, prompt, np.int32(length), np.int32(end)))

    def run(name: str, function: Any) -> list[int]:
        tokens: list[int] = np.asarray(function(*arguments))[length:end].tolist()
        print(f"{name:11} {tokens}", flush=True)
        return tokens

    # Products would otherwise round to TF32.
    with jax.default_matmul_precision("highest"):
        if run("jax.jit", jax.jit(generate)) != run("thunkrt.jit", thunkrt.jit(generate, device=options.device)):
            sys.exit("the tokens differ")


if __name__ == "__main__":
    main()
