"""Callback and Assert thunks with Python functions, with no JAX."""

import concurrent.futures
import ctypes
import gc
import os
import signal
import subprocess
import sys
import threading
import time
import weakref

import numpy as np
import pytest
import thunkrt
from numpy.testing import assert_array_equal


def looping(trips=3, type="f32[2]", **options):
    """Replaces x by f(x) on each trip."""
    b = thunkrt.ProgramBuilder()
    x = b.in_out("x", type)
    b.for_(trips, lambda: b.callback("f", [x], [x], **options))
    return b.build()


def run(executor, x=(1, 2), **options):
    return np.asarray(executor.run({"x": list(x)}, **options)["x"])


def test_a_saved_program_names_its_callback(device, mode, tmp_path):
    looping().save(tmp_path / "p.txtpb")
    assert thunkrt.Program.read(tmp_path / "p.txtpb").callbacks == ("f",)
    with pytest.raises(thunkrt.Refused, match='needs the callback "f"'):
        thunkrt.load(tmp_path / "p.txtpb", device)
    executor = thunkrt.load(tmp_path / "p.txtpb", device, mode=mode, callbacks={"f": lambda x: 2 * x})
    assert_array_equal(run(executor), [8, 16])
    assert executor.counters["graph_launches"] == (mode == "graph")


@pytest.mark.parametrize(
    ("f", "message"),
    [
        (lambda x: {}["key"], r"(?s)callback \"f\" failed: KeyError: 'key'.*test_callbacks.py"),
        (lambda x: sys.exit("bye"), "SystemExit: bye"),
        (lambda x: x[:1], r"result 0: it must be f32\[2\] but has the shape \[1\]"),
        (lambda x: (x, x), "it gave 2 results"),
    ],
)
def test_a_failure_reaches_the_caller(device, mode, f, message):
    with pytest.raises(thunkrt.Aborted, match=message):
        run(thunkrt.load(looping(), device, mode=mode, callbacks={"f": f}))


def test_an_assert_fails_its_own_run_and_check_finds_it(device, mode):
    b = thunkrt.ProgramBuilder()
    good, x = b.input("good", "pred[]"), b.output("x", "s32[]")
    b.assert_(good, "it went badly")
    b.fill(x, 4)
    executor = thunkrt.load(b.build(), device, mode=mode)
    with pytest.raises(thunkrt.Aborted, match=r"thunks\[0\] \(assert\): it went badly"):
        int(np.asarray(executor.run({"good": False})["x"]))
    assert np.asarray(executor.run({"good": True})["x"]) == 4
    assert not thunkrt.check(executor, {"good": True}).findings
    [finding] = thunkrt.check(executor, {"good": False}).findings
    assert (finding.kind, finding.message) == ("fails", "it went badly")


def test_check_explain_and_profile_know_callbacks(device):
    executor = thunkrt.load(looping(), device, callbacks={"f": lambda x: x + 1})
    assert not thunkrt.check(executor, {"x": [1, 2]}).findings
    assert 'the device waits while the host runs callback "f"' in str(thunkrt.explain(executor))
    assert [each.calls for each in thunkrt.profile(executor, {"x": [1, 2]}).thunks] == [1, 3]


def test_a_kernel_calls_the_host(device):
    b = thunkrt.ProgramBuilder()
    b.size("n", 1, 9)
    x = b.in_out("x", "f32[n]")
    b.module(
        "k",
        """__global__ void k(thunkrt::HostFunction f, float* x, int n) {
             thunkrt::CallHost(f, thunkrt::kWholeBlock, thunkrt::ToHost(x, n), thunkrt::FromHost(x, n));
           }""",
    )
    function = thunkrt.HostFunction("f", ["f32[n]"], ["f32[n]"])
    b.kernel("k", "k", [function, x.read_write(), thunkrt.SizeExpr("n")], grid=1, block=32)
    executor = thunkrt.load(b.build(), device, callbacks={"f": np.sort})
    for x in [3, 1, 2], [5, 4]:
        assert_array_equal(run(executor, np.float32(x), sizes={"n": len(x)}), sorted(x))


@pytest.mark.parametrize("way", ["timeout", "cancel", "ctrl-c"])
def test_a_run_stops_while_its_callback_blocks(device, mode, way):
    release, calls = threading.Event(), []

    def f(x):
        calls.append(x)
        if len(calls) == 1:
            {"cancel": executor.cancel, "ctrl-c": lambda: os.kill(os.getpid(), signal.SIGINT)}.get(way, int)()
            release.wait(30)
        return x + 1

    executor = thunkrt.load(looping(), device, mode=mode, callbacks={"f": f})
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    start = time.monotonic()
    with pytest.raises({"timeout": thunkrt.Timeout, "cancel": thunkrt.Cancelled, "ctrl-c": KeyboardInterrupt}[way]):
        run(executor, timeout=0.3 if way == "timeout" else None)
    signal.signal(signal.SIGINT, previous)
    assert_array_equal(run(executor), [4, 5])
    assert time.monotonic() - start < 10
    release.set()


def test_an_executor_is_dropped_while_its_callback_is_pending(device):
    started, release = threading.Event(), threading.Event()

    def f(x):
        started.set()
        assert release.wait(30)
        return x + 1

    b = thunkrt.ProgramBuilder()
    x = b.output("x", "f32[2]")
    b.fill(x, 1)
    b.for_(3, lambda: b.callback("f", [x], [x]))
    executor = thunkrt.load(b.build(), device, callbacks={"f": f})
    result, function = executor.run()["x"], weakref.ref(f)
    assert started.wait(30)
    del executor, f
    release.set()
    assert_array_equal(result, [4, 4])
    thunkrt.release_memory()
    deadline = time.monotonic() + 10
    while function() and time.monotonic() < deadline:
        gc.collect()
    assert function() is None


@pytest.mark.parametrize("body", ["threading.Event().wait()", "spin()", "x"])
def test_the_interpreter_ends_while_a_callback_is_pending(device, body):
    script = f"""
import threading, thunkrt
def spin():
    while True: pass
started = threading.Event()
b = thunkrt.ProgramBuilder()
x = b.output("x", "f32[]")
b.fill(x, 1)
b.for_(1 << 40, lambda: b.callback("f", [x], [x]))
executor = thunkrt.load(b.build(), "{device}", callbacks={{"f": lambda x: started.set() or {body}}})
executor.run()
started.wait()
"""
    ended = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, timeout=20, check=False)
    assert (ended.returncode, ended.stderr) == (0, "")


def test_a_callback_runs_another_program(device):
    inner = thunkrt.load(looping(1), device, callbacks={"f": lambda x: x + 1})
    run(inner)

    def loads(x):
        return run(thunkrt.load(looping(1), device, callbacks={"f": lambda x: x + 1}), x)

    def outer(f):
        return run(thunkrt.load(looping(), device, callbacks={"f": f}, callback_timeout=12))

    assert_array_equal(outer(thunkrt.host_driven(loads)), [4, 5])
    # While the device waits, two streams of a GPU may turn out to share one of its queues.
    for f in loads, lambda x: run(inner, x):
        try:
            assert_array_equal(outer(f), [4, 5])
        except thunkrt.Aborted as error:
            assert device != "host" and "host_driven" in str(error)


def test_a_callback_cannot_run_its_own_executor(device):
    executor = thunkrt.load(looping(host_driven=True), device, callbacks={"f": lambda x: run(executor, x)})
    with pytest.raises(thunkrt.Aborted, match="is waiting for a callback"):
        run(executor)


def test_another_thread_loads_a_module_while_the_device_waits(device):
    started = threading.Event()

    def slow(x):
        started.set()
        time.sleep(0.5)
        return x + 1

    def load():
        b = thunkrt.ProgramBuilder()
        b.module("k", "__global__ void k(float* x) { *x = 7; }")
        b.kernel("k", "k", [b.in_out("x", "f32[2]").read_write()], grid=1, block=1)
        assert started.wait(30)
        return run(thunkrt.load(b.build(), device))

    executor = thunkrt.load(looping(2), device, callbacks={"f": slow}, callback_timeout=3)
    with concurrent.futures.ThreadPoolExecutor() as pool:
        other = pool.submit(load)
        assert_array_equal(run(executor), [3, 4])
        assert_array_equal(other.result(), [7, 2])


@pytest.mark.gpu
@pytest.mark.parametrize(("loads", "seconds"), [(True, 12), (False, 1)])
def test_a_callback_that_waits_for_the_gpu_through_the_driver_fails_in_time(loads, seconds):
    """As another library does when it loads a kernel, which is noticed sooner, or synchronises the device."""
    driver, context = ctypes.CDLL("libcuda.so.1"), ctypes.c_void_p()
    ptx = b".version 8.0\n.target sm_75\n.address_size 64\n.visible .entry k() { ret; }\n"

    def f(x):
        assert driver.cuDevicePrimaryCtxRetain(ctypes.byref(context), 0) == driver.cuCtxSetCurrent(context) == 0
        module, function = ctypes.c_void_p(), ctypes.c_void_p()
        if loads:
            assert driver.cuModuleLoadData(ctypes.byref(module), ptx) == 0
            assert driver.cuModuleGetFunction(ctypes.byref(function), module, b"k") == 0
        assert driver.cuCtxSynchronize() == 0
        return x + 1

    executor = thunkrt.load(looping(), "cuda", callbacks={"f": f}, callback_timeout=seconds)
    start = time.monotonic()
    with pytest.raises(thunkrt.Aborted, match=r"gave up waiting.*host_driven"):
        run(executor)
    assert time.monotonic() - start < 6
    assert_array_equal(run(thunkrt.load(looping(), "cuda", callbacks={"f": thunkrt.host_driven(f)})), [4, 5])
