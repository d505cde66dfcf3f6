"""What the tests of JAX functions share."""

import math
import re

import jax
import thunkrt
from programs import text_of
from thunkrt._jax import platforms


def on_cpu(function, *args):
    with jax.default_device(jax.devices("cpu")[0]):
        return jax.jit(function)(*args)


def emitted(function, *args, **options):
    """For a GPU."""
    lowered = jax.jit(function).trace(*args).lower(lowering_platforms=(platforms.GPU,))
    return thunkrt.Program.from_hlo(lowered.as_text(dialect="hlo", debug_info=True), device="sm_90", **options)


def largest_temporary(program):
    """In elements."""
    shapes = re.findall(r'^buffers \{ name: "\w+" type: "\w+\[([\d,]*)\]" \}', text_of(program), re.MULTILINE)
    return max(math.prod(map(int, filter(None, shape.split(",")))) for shape in shapes)
