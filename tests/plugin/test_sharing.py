"""Arrays between the plugin, thunkrt.jit and other libraries."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import thunkrt
from numpy.testing import assert_array_equal


def test_thunkrt_jit_works_on_the_same_memory():
    x = jnp.arange(100.0)
    assert thunkrt.asarray(x).unsafe_buffer_pointer() == x.unsafe_buffer_pointer()
    y = thunkrt.jit(lambda x: x + 1, donate_argnums=0)(x)
    as_jax = jnp.asarray(y)
    assert as_jax.device == jax.devices()[0]
    assert as_jax.unsafe_buffer_pointer() == y.unsafe_buffer_pointer()
    assert_array_equal(jax.jit(lambda y: y * 2, donate_argnums=0)(as_jax), 2 * np.arange(1, 101))
    assert_array_equal(x, np.arange(100))
    assert_array_equal(y, np.arange(1, 101))


def test_dlpack_to_numpy_outlives_donation():
    x = jnp.arange(100.0) + 1
    seen = np.from_dlpack(x, device="cpu")
    jax.jit(lambda x: x * 0, donate_argnums=0)(x).block_until_ready()
    assert_array_equal(seen, np.arange(1, 101))


def test_pytorch_shares_both_ways(gpu):
    torch = pytest.importorskip("torch")
    x = jnp.arange(12.0).reshape(3, 4) * 2
    tensor = torch.from_dlpack(x)
    assert tensor.data_ptr() == x.unsafe_buffer_pointer()
    tensor = tensor + 1
    want = 2 * np.arange(12).reshape(3, 4) + 1
    back = jnp.from_dlpack(tensor)
    assert (back.device, back.unsafe_buffer_pointer()) == (jax.devices()[0], tensor.data_ptr())
    assert_array_equal(back + 0, want)
    assert_array_equal(jnp.from_dlpack(tensor.T) + 0, want.T)
    assert_array_equal(jnp.from_dlpack(tensor.ravel()[1:]) + 0, want.ravel()[1:])
    assert_array_equal(jnp.array(tensor), want)


def test_cupy_shares_both_ways(gpu):
    cupy = pytest.importorskip("cupy")
    x = cupy.from_dlpack(jnp.arange(5.0) * 2) + 1
    assert_array_equal(jnp.from_dlpack(x) + jnp.asarray(x), 4 * np.arange(5) + 2)


def test_the_cuda_array_interface(gpu):
    cupy = pytest.importorskip("cupy")
    x = jnp.arange(6.0).reshape(2, 3) * 2
    seen = cupy.asarray(x)
    assert seen.data.ptr == x.unsafe_buffer_pointer()
    assert_array_equal(seen.get(), [[0, 2, 4], [6, 8, 10]])
    assert_array_equal(cupy.asarray(thunkrt.jit(lambda x: x[0] > 0)(x)).get(), [False, True, True])
    for other in x.astype(jnp.bfloat16), x.astype(jnp.float8_e5m2), jax.device_put(x, jax.devices("cpu")[0]):
        assert not hasattr(other, "__cuda_array_interface__")
