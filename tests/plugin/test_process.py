"""What needs a process of its own: choosing the platform, the persistent cache, Ctrl-C and the end of the process."""

import pytest


def test_it_changes_nothing_until_it_is_chosen(script):
    code = """
        import sys, jax
        assert jax.numpy.ones(2).sum() == 2 and jax.default_backend() != "thunkrt"
        assert "thunkrt" not in sys.modules
    """
    assert "thunkrt" not in script(code, JAX_PLATFORMS="", XLA_PYTHON_CLIENT_PREALLOCATE="false")


def test_it_can_be_chosen_from_python_and_takes_options(script):
    code = """
        import jax
        jax.config.update("jax_platforms", "thunkrt,cpu")
        print(jax.devices(), jax.devices()[0].client.platform_version, jax.numpy.arange(3).sum())
    """
    options = "device:host;allow_tf32:false;disable:fuse,overlap;mode:stream"
    printed = script(code, JAX_PLATFORMS="", JAX_PJRT_CLIENT_CREATE_OPTIONS=options)
    assert "[ThunkrtDevice(host)]" in printed
    assert printed.strip().endswith("x132 no-fuse on host 3")


def test_on_a_gpu_it_is_the_platform_gpu_unless_cuda_is_chosen_too(script, gpu):
    code = "import jax; print(jax.devices('gpu')[0].platform, jax.devices()[0].client.platform_version.split()[-2:])"
    assert "thunkrt ['cuda', '13000']" in script(code)
    pytest.importorskip("jax_cuda13_plugin")
    assert "gpu [" in script(code, JAX_PLATFORMS="thunkrt,cuda", XLA_PYTHON_CLIENT_PREALLOCATE="false")


def test_the_host_device_is_no_gpu(script):
    printed = script("import jax; jax.devices('gpu')", status=1, JAX_PJRT_CLIENT_CREATE_OPTIONS="device:host")
    assert "Unknown backend: 'gpu'" in printed


def test_an_unknown_option_is_named(script):
    assert "sped" in script("import jax; jax.devices()", status=1, JAX_PJRT_CLIENT_CREATE_OPTIONS="sped:high")


def test_the_persistent_cache_is_hit(script, tmp_path):
    code = """
        import jax, numpy as np
        jax.monitoring.register_event_listener(lambda name, **_: print(name))
        table = np.arange(20_000, dtype="f")
        print("sum", jax.jit(lambda x: (x + table)[-1])(1.0))
    """
    cache = {"JAX_COMPILATION_CACHE_DIR": str(tmp_path), "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": "0"}
    first, second = script(code, **cache), script(code, **cache)
    assert "cache_misses" in first and "cache_hits" not in first
    assert "cache_hits" in second and "cache_misses" not in second
    assert "sum 20000.0" in first and "sum 20000.0" in second


ENDLESS = """
import os, signal, threading, jax, jax.numpy as jnp
endless = jax.jit(lambda x: jax.lax.while_loop(lambda x: x != 5, jnp.cos, x))
endless(5.0).block_until_ready()
"""


@pytest.mark.parametrize(
    "wait",
    ["x.block_until_ready()", "float(x)", "jax.block_until_ready([x, endless(x)])", "[endless(x) for _ in range(99)]"],
)
def test_ctrl_c_stops_an_endless_loop(script, wait):
    code = f"""{ENDLESS}
endless(endless(5.0))
x = endless(1.0)
signal.signal(signal.SIGINT, signal.default_int_handler)  # A shell's background job starts with it ignored.
threading.Timer(0.3, os.kill, (os.getpid(), signal.SIGINT)).start()
try:
    {wait}
except KeyboardInterrupt:
    print("afterwards", jnp.arange(4).sum())
"""
    assert "afterwards 6" in script(code)


def test_the_process_ends_after_its_prints_and_in_spite_of_an_endless_loop(script):
    code = ENDLESS + "jax.jit(lambda x: jax.debug.print('printed {}', x))(7)\nendless(1.0)"
    assert "printed 7" in script(code)
