"""Weights in files, and what executables and executors share: constants, an arena and state."""

import gc
import threading
import weakref

import ml_dtypes
import numpy as np
import programs
import pytest
import thunkrt
from numpy.testing import assert_array_equal
from safetensors.numpy import save_file

X = np.arange(256, dtype=np.float32)


def reading(file, tensors):
    """Copies each tensor to an output of its name."""
    b = thunkrt.ProgramBuilder("reading")
    for name, type in tensors.items():
        b.copy(b.weights(f"{name}_stored", type, file, name), b.output(name, type))
    return b.build()


def test_a_file_of_the_safetensors_package_loads(device, tmp_path):
    dtypes = dict(pred=bool, s8=np.int8, u8=np.uint8, s16=np.int16, u16=np.uint16, s32=np.int32, u32=np.uint32)
    dtypes |= dict(s64=np.int64, u64=np.uint64, f16=np.float16, bf16=ml_dtypes.bfloat16, f32=np.float32)
    dtypes |= dict(f64=np.float64, c64=np.complex64)
    arrays = {f"layer.{name}": (np.arange(15).reshape(3, 5) % 7).astype(dtype) for name, dtype in dtypes.items()}
    types = {f"layer.{name}": f"{name}[3,5]" for name in dtypes} | {"scalar": "f32[]", "émpty": "f32[0,2]"}
    arrays |= {"scalar": np.array(2.5, np.float32), "émpty": np.zeros((0, 2), np.float32)}
    save_file(arrays | {"unused": X}, tmp_path / "w.safetensors", metadata={"format": "pt"})
    results = thunkrt.load(reading(tmp_path / "w.safetensors", types), device).run()
    for name, array in arrays.items():
        assert_array_equal(np.asarray(results[name]), array, strict=True)


def test_a_saved_program_moves_with_its_weights(tmp_path, monkeypatch):
    (tmp_path / "a").mkdir()
    save_file({"w": X}, tmp_path / "a/w.safetensors")
    monkeypatch.chdir(tmp_path / "a")
    program = reading("w.safetensors", {"w": "f32[256]"})
    monkeypatch.chdir(tmp_path)
    program.save("a/p.binpb")
    assert (tmp_path / "a/p.binpb").stat().st_size < X.nbytes
    (tmp_path / "a").rename("b")
    assert_array_equal(thunkrt.load("b/p.binpb", "host").run()["w"], X)


def test_wrong_weights_are_refused_by_name(device, tmp_path):
    file = tmp_path / "w.safetensors"

    def refused(name, type):
        with pytest.raises(thunkrt.Refused, match=f'w.safetensors.*"{name}"|"{name}".*w.safetensors'):
            thunkrt.load(reading(file, {name: type}), device)

    refused("w", "f32[256]")
    save_file({"w": X}, file)
    refused("v", "f32[256]")
    refused("w", "f32[16,16]")
    refused("w", "s32[256]")
    file.write_bytes(file.read_bytes()[:-1])
    refused("w", "f32[256]")


def test_executables_share_constants(device):
    def program(by):
        b = programs.builder("weighted")
        programs.scale(b, b.constant("w", X), b.output("y", "f32[256]"), 256, by)
        return b.build()

    pool = thunkrt.ConstantPool()
    executors = [thunkrt.Executor(thunkrt.Executable(program(by), device, constants=pool)) for by in (2, 3)]
    assert pool.memory_bytes == X.nbytes
    del executors[0]
    assert_array_equal(executors[0].run()["y"], 3 * X)
    del executors[0]
    thunkrt.release_memory()
    assert pool.memory_bytes == 0


def in_two_steps(device, n, by, arena, mode="graph"):
    """y = by * by * x, through a temporary."""
    b = programs.builder("two_steps")
    x, between = b.input("x", f"f32[{n}]"), b.temporary("between", f"f32[{n}]")
    programs.scale(b, x, between, n, by)
    programs.scale(b, between, b.output("y", x.type), n, by)
    return thunkrt.Executor(thunkrt.Executable(b.build(), device), arena=arena, mode=mode)


def test_executors_share_an_arena(device, mode):
    arena, x = thunkrt.Arena(device), thunkrt.asarray(np.ones(100_000, np.float32), device)
    first, second = in_two_steps(device, x.size, 2, arena, mode), in_two_steps(device, x.size, 3, arena)
    assert x.nbytes <= arena.needed_bytes < 2 * x.nbytes and arena.memory_bytes == 0
    results = [executor.run({"x": x})["y"] for executor in (first, second) * 10]
    assert [set(y.tolist()) for y in results] == [{4}, {9}] * 10
    assert arena.memory_bytes == arena.needed_bytes


def test_waiting_for_a_turn_at_the_arena_times_out(device):
    arena, started, release = thunkrt.Arena(device), threading.Event(), threading.Event()
    echoing = thunkrt.Executor(thunkrt.Executable(programs.echoing(), device), arena=arena)
    other = in_two_steps(device, 256, 2, arena)

    def feed():
        started.set()
        release.wait(20)

    thread = threading.Thread(target=echoing.run, kwargs={"feeds": {"in": feed, "out": print}})
    thread.start()
    assert started.wait(20)
    with pytest.raises(thunkrt.Timeout):
        other.run({"x": X}, timeout=0.1)
    assert thread.is_alive()
    release.set()
    thread.join()
    assert_array_equal(other.run({"x": X})["y"], 4 * X)
    assert thunkrt.check(other, {"x": X}).findings == []


def test_an_arena_uses_the_array_that_it_is_supplied_with(device):
    arena = thunkrt.Arena(device)
    executor = in_two_steps(device, 256, 2, arena)
    with pytest.raises(thunkrt.OutOfResources, match=f"the arena's array: .*{arena.needed_bytes}"):
        arena.supply(thunkrt.asarray(X[:8], device))
    memory = thunkrt.asarray(np.zeros(arena.needed_bytes // 4, np.float32), device)
    arena.supply(memory)
    assert_array_equal(executor.run({"x": X})["y"], 4 * X)
    assert set(2 * X) <= set(memory.tolist())
    with pytest.raises(thunkrt.OutOfResources, match="arena"):
        in_two_steps(device, 100_000, 2, arena)


def test_an_arena_aligns_and_holds_a_numpy_array():
    arena = thunkrt.Arena("host")
    executor = in_two_steps("host", 256, 2, arena)
    memory = np.zeros(arena.needed_bytes + 512, np.uint8)
    memory = memory[(1 - memory.ctypes.data) % 256 :]
    alive = weakref.ref(memory)
    arena.supply(memory)
    del memory, arena
    assert_array_equal(executor.run({"x": X})["y"], 4 * X)
    assert alive()[255:].any() and not alive()[:255].any()
    del executor
    thunkrt.release_memory()
    assert alive() is None


def counter(device, s, **options):
    return thunkrt.Executor(thunkrt.Executable(programs.counting(), device), state={"s": s}, **options)


def test_executors_share_state(device, mode):
    s = thunkrt.asarray(np.arange(4, dtype=np.int32), device)
    writers = [counter(device, s, mode=mode), counter(device, s)]
    reader = thunkrt.Executor(thunkrt.Executable(programs.copying("s32[4]"), device), state={"x": s})
    seen = []
    for writer in writers * 20:
        assert writer.run() == {}
        seen.append(reader.run()["y"])
    assert [y.tolist()[0] for y in seen] == list(range(1, 41)) and s.tolist() == [40, 41, 42, 43]
    assert thunkrt.check(writers[0]).findings == [] and s.tolist() == [40, 41, 42, 43]
    s.delete()
    writers[0].run()
    assert thunkrt.check(reader).findings == []
    assert reader.run()["y"].tolist() == [41, 42, 43, 44]


def test_numpy_state_is_kept_alive_and_waited_for():
    s = np.zeros(4, np.int32)
    executor, alive = counter("host", s), weakref.ref(s)
    del s
    for count in range(1, 50):
        executor.run()
        assert_array_equal(alive(), count)
    del executor
    gc.collect()
    assert alive() is None


def test_sized_state_is_bound_at_its_largest(device):
    b = thunkrt.ProgramBuilder()
    past = b.size("past", 0, 3)
    b.copy(b.input("x", "f32[]"), b.view("next", "f32[]", b.in_out("log", f"f32[{past + 1}]"), 4 * past))
    log = thunkrt.asarray(np.zeros(4, np.float32), device)
    executor = thunkrt.Executor(thunkrt.Executable(b.build(), device), state={"log": log})
    for past in range(3):
        executor.run({"x": past + 5}, sizes={"past": past})
    assert log.tolist() == [5, 6, 7, 0]
    assert thunkrt.check(executor, {"x": 1}, sizes={"past": 1}).findings == []


def test_state_outlives_a_run_that_was_stopped(device):
    b = programs.builder("waiting")
    x, s, large = b.input("x", "f32[]"), b.in_out("s", "s32[4]"), b.temporary("large", "pred[]")
    b.fill(s, 7)
    b.while_(lambda: b.kernel("m", "test", [x.read(), large.write()], grid=1, block=1), large, lambda: None)
    s = thunkrt.asarray(np.zeros(4, np.int32), device)
    executor = thunkrt.Executor(thunkrt.Executable(b.build(), device), state={"s": s})
    with pytest.raises(thunkrt.Timeout):
        executor.run({"x": 1}, timeout=0.1)
    with pytest.raises(thunkrt.Stopped):
        s.tolist()
    executor.run({"x": 0})
    assert s.tolist() == [7] * 4


def test_wrong_state_is_refused():
    fixed = np.zeros(4, np.int32)
    fixed.flags.writeable = False
    for s, message in [
        ([0, 0, 0, 0], "must be an array, not a list"),
        (np.zeros(4), r"must be s32\[4\] but is f64\[4\]"),
        (np.zeros(8, np.int32)[::2], "not dense"),
        (fixed, "cannot be written to"),
    ]:
        with pytest.raises(thunkrt.Refused, match=f'state "s": .*{message}'):
            counter("host", s)
    executor = counter("host", fixed.copy())
    with pytest.raises(thunkrt.Refused, match='"s" is state of this executor'):
        executor.run({"s": fixed})
    with pytest.raises(thunkrt.Refused, match='state "t": the program has no such'):
        thunkrt.Executor(executor.executable, state={"t": fixed})


def test_state_whose_size_another_bounds_is_bound_at_its_own_largest(device):
    b = thunkrt.ProgramBuilder()
    past = b.size("past", 0, 7, at_most=8 - b.size("n", 1, 8))
    b.fill(b.in_out("kv", f"f32[{past}]"), 1)
    executable = thunkrt.Executable(b.build(), device)
    kv = thunkrt.asarray(np.zeros(7, np.float32), device)
    thunkrt.Executor(executable, state={"kv": kv}).run(sizes={"n": 2, "past": 3})
    assert kv.tolist() == [1, 1, 1, 0, 0, 0, 0]
    with pytest.raises(TypeError, match="state must be a mapping"):
        thunkrt.Executor(executable, state=kv)


def test_state_may_be_longer_than_at_the_corners_of_the_bounds(device):
    b = thunkrt.ProgramBuilder()
    n = b.size("n", 1, 8)
    b.fill(b.in_out("kv", f"f32[{n * b.size('m', 1, 8, at_most=9 - n)},2]"), 1)
    executable = thunkrt.Executable(b.build(), device)
    kv = thunkrt.asarray(np.zeros((21, 2), np.float32), device)
    thunkrt.Executor(executable, state={"kv": kv}).run(sizes={"n": 4, "m": 5})
    assert kv.tolist() == [[1, 1]] * 20 + [[0, 0]]
    for shape in (7, 2), (20, 3), (40,):
        with pytest.raises(thunkrt.Refused, match=r"must be f32\[8,2\], or longer where"):
            thunkrt.Executor(executable, state={"kv": thunkrt.asarray(np.zeros(shape, np.float32), device)})


def test_a_path_that_goes_up_from_a_link_is_the_systems(tmp_path):
    (tmp_path / "store/inner").mkdir(parents=True)
    (tmp_path / "link").symlink_to(tmp_path / "store/inner")
    save_file({"w": np.ones(1, np.float32)}, tmp_path / "store/m.safetensors")
    save_file({"w": np.zeros(1, np.float32)}, tmp_path / "m.safetensors")
    b = thunkrt.ProgramBuilder()
    b.copy(b.weights("w", "f32[1]", tmp_path / "link/../m.safetensors"), b.output("y", "f32[1]"))
    program = b.build()
    program.save(tmp_path / "p.txtpb")
    for each in (program, tmp_path / "p.txtpb"):
        assert thunkrt.load(each, "host").run()["y"].tolist() == [1]
