"""The platforms that JAX lowers for on thunkrt's behalf, and their rules.

For a platform that it does not know, JAX spells every operation in plain HLO, with the type conversions of a CPU or GPU
and no call to a vendor's library. The rules here cover the cases in which that would give another answer.
"""

from collections.abc import Sequence
from typing import Any

from jax.extend.core.primitives import cond_p

from thunkrt._jax import callbacks, internals, linear_algebra, operations

GPU, HOST = "thunkrt", "thunkrt_host"

# The platforms of each branch of a lax.platform_dependent. None stands for the default branch.
Branches = Sequence[Sequence[str] | None]


def _with_branch_for(platform: str, branches: Branches) -> Branches:
    """Gives `platform` the branch that JAX takes on the same hardware, or failing that on the other kind."""
    same, other = ("cuda", "cpu") if platform == GPU else ("cpu", "cuda")
    for wanted in platform, same, None, other:
        for i, names in enumerate(branches):
            if (wanted is None) if names is None else (wanted in names):
                return tuple((platform,) if j == i else () for j in range(len(branches)))
    return branches


def _register(platform: str) -> None:
    def platform_index(context: Any, *, platforms: Branches) -> Any:
        rule = internals.default_lowering(internals.platform_index_p)
        return rule(context, platforms=_with_branch_for(platform, platforms))

    def cond(context: Any, *operands: Any, **parameters: Any) -> Any:
        if branches := parameters.get("branches_platforms"):
            parameters["branches_platforms"] = _with_branch_for(platform, branches)
        return internals.default_lowering(cond_p)(context, *operands, **parameters)

    callbacks.register(platform)
    linear_algebra.register(platform)
    operations.register(platform)
    internals.allow_donation(platform)
    internals.register_lowering(platform, internals.platform_index_p, platform_index)
    internals.register_lowering(platform, cond_p, cond)


_register(GPU)
_register(HOST)
