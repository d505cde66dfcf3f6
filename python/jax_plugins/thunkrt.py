"""Makes "thunkrt" a platform that JAX_PLATFORMS can name.

JAX imports this in every process, so until the platform is chosen it loads nothing of thunkrt. That is also why its one
use of JAX's private interface is not in thunkrt/_jax/internals.py.
"""

import importlib
from typing import Any

import jax
from jax._src import xla_bridge


def _make_client() -> Any:
    if "thunkrt" not in (jax.config.jax_platforms or "").split(","):
        raise RuntimeError("it has not been chosen; set JAX_PLATFORMS=thunkrt,cpu")
    return importlib.import_module("thunkrt._jax.plugin").make_client()


def initialize() -> None:
    xla_bridge.register_backend_factory("thunkrt", _make_client, priority=-1000, fail_quietly=True)
