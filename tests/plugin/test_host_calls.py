"""Callbacks where they meet other threads and libraries."""

import concurrent.futures

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax


def test_equinox_reports_its_own_error_from_inside_a_loop():
    equinox = pytest.importorskip("equinox")

    @equinox.filter_jit
    def count_down(x):
        return lax.while_loop(lambda x: x != 0, lambda x: equinox.error_if(x, x < 0, "below zero") - 1, x)

    with pytest.raises(equinox.EquinoxRuntimeError, match="below zero"):
        count_down(jnp.float32(2.5))
    assert count_down(jnp.float32(3)) == 0


def test_a_callback_may_wait_for_another_thread_that_uses_the_device():
    with concurrent.futures.ThreadPoolExecutor() as pool:

        def elsewhere(x):
            return pool.submit(lambda: np.asarray(jnp.asarray(np.asarray(x)) * 2)).result(30)

        assert jax.jit(lambda x: jax.pure_callback(elsewhere, x, x))(2.0) == 4
