"""Several devices: arrays on them, what runs outside a shard_map, what is refused, and failures."""

import concurrent.futures
import pathlib
import threading

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import thunkrt
from jax import lax
from jax.experimental import io_callback, serialize_executable
from jax.sharding import AxisType, NamedSharding
from jax.sharding import PartitionSpec as P
from meshes import DEVICES, ON_HOST, SOME, grid, line, numbers, put, several
from numpy.testing import assert_array_equal

pytestmark = several
increment = jax.jit(lambda x: x + 1)
summed = jax.shard_map(lambda x: lax.psum(x, "i"), mesh=line(), in_specs=P("i"), out_specs=P())
jitted_sum = jax.jit(summed)


def test_an_array_and_a_program_may_be_on_any_device():
    x = numbers(4)
    on_last = increment(jax.device_put(jax.device_put(x, DEVICES[0]), DEVICES[-1]))
    assert on_last.device == DEVICES[-1]
    assert_array_equal(on_last, x + 1)
    assert_array_equal(thunkrt.jit(lambda x: x)(on_last), x + 1)


@pytest.mark.parametrize("kind", [AxisType.Auto, AxisType.Explicit])
def test_each_device_works_on_its_own_part_outside_a_shard_map(kind):
    def f(x, row, np):
        y = np.where(x > 0, x * row, 1).transpose(1, 0, 2)
        return np.concatenate([y, np.flip(y, 2)[..., 1:]], 2), y.sum(2), x.reshape(*x.shape[:2], 2, 2)

    mesh = grid(kind)
    x, row = numbers(2 * mesh.shape["a"], mesh.shape["b"], 4), numbers(mesh.shape["b"], 1)
    got = jax.jit(lambda *args: f(*args, jnp))(put(x, mesh, "a", "b"), row)
    for value, wanted in zip(got, f(x, row, np), strict=True):
        assert_array_equal(value, wanted)
    assert got[1].sharding.is_equivalent_to(NamedSharding(mesh, P("b", "a")), 2)


def test_updates_along_a_dimension_that_is_not_split():
    def update(x, column):
        x = x.at[:, 0].set(column).at[:, 1:3].add(x[:, 2:])
        return x.T.at[np.array([3, 3, 9])].add(column)

    x, column = numbers(2 * SOME, 4), numbers(2 * SOME)
    want = np.stack([column, x[:, 1] + x[:, 2], x[:, 2] + x[:, 3], x[:, 3] + 2 * column])
    assert_array_equal(jax.jit(update)(put(x, line(), "i"), column), want)
    assert_array_equal(jax.jit(update)(x, put(column, line(), "i")), want)


def test_indexing_may_reverse_a_dimension_that_is_split():
    x = numbers(2 * SOME, 2)
    assert_array_equal(put(x, line(), "i")[::-1], x[::-1])


@pytest.mark.skipif(len(DEVICES) % 8 != 0, reason="the devices make no cube")
def test_a_result_that_fits_no_mesh_of_its_function_can_be_used():
    cube, x = jax.sharding.Mesh(np.array(DEVICES).reshape(2, 2, -1), ("x", "y", "z")), numbers(2, len(DEVICES))
    total = jax.jit(jnp.add)(put(x, grid(), "a"), put(x, cube, None, "z"))
    assert_array_equal(increment(total), 2 * x + 1)


def test_arrays_move_to_the_shardings_that_are_stated():
    mesh, x = grid(), numbers(len(DEVICES), len(DEVICES))
    wanted = [NamedSharding(mesh, spec) for spec in (P(), P("b", "a"), P(None, ("b", "a")), P("a"))]
    for got, sharding in zip(
        jax.jit(lambda x: [x] * 4, out_shardings=wanted)(put(x, mesh, "a", "b")), wanted, strict=True
    ):
        assert got.sharding == sharding
        for shard in got.addressable_shards:
            assert_array_equal(shard.data, x[shard.index])


def test_shard_maps_in_a_scan_and_a_branch():
    ring = [(i, (i + 1) % SOME) for i in range(SOME)]
    rolled = jax.shard_map(lambda x: lax.ppermute(x, "i", ring), mesh=line(), in_specs=P("i"), out_specs=P("i"))

    def trip(x, i):
        x = lax.cond(i == 1, jnp.ones_like, rolled, x) + table
        return x, (x, summed(x))

    table = want = numbers(SOME, 100)
    _, (history, sums) = jax.jit(lambda: lax.scan(trip, jnp.asarray(table), jnp.arange(3)))()
    for i in range(3):
        want = (1 if i == 1 else np.roll(want, 1, 0)) + table
        assert_array_equal(np.asarray(history)[i], want)
        assert_array_equal(np.asarray(sums)[i, 0], want.sum(0))


@pytest.mark.parametrize("f", [jnp.sum, jnp.sort, lambda x: x @ x, lambda x: x[1:] - x[:-1], lambda x: x.at[:2].set(0)])
def test_what_needs_automatic_partitioning_is_refused(f):
    with pytest.raises(jax.errors.JaxRuntimeError, match=r"across the shards.*jax\.shard_map"):
        jax.jit(f)(put(numbers(2 * SOME), line(), "i"))


@pytest.mark.parametrize(("name", "f"), [("reduce", lambda x: x.max()), ("sort", lambda x: jnp.sort(x) + 1)])
def test_a_refusal_names_the_line(name, f):
    with pytest.raises(jax.errors.JaxRuntimeError, match=rf"{name} from .*{pathlib.Path(__file__).name}:\d+"):
        jax.jit(f)(put(numbers(SOME), line(), "i"))


@pytest.mark.skipif(1 in grid().devices.shape, reason="the devices make no grid")
def test_a_shard_map_over_only_some_axes_is_refused():
    with pytest.raises(jax.errors.JaxRuntimeError, match="leaves the axis 'b'"):
        jax.jit(jax.shard_map(jnp.sin, mesh=grid(), in_specs=P("a"), out_specs=P("a"), axis_names={"a"}))(numbers(2))


@pytest.mark.skipif(len(DEVICES) < 6, reason="any two meshes nest")
@pytest.mark.parametrize("specs", [(("a", None), (None, "b")), ((None, "b"), ("b", None))])
def test_operands_whose_meshes_do_not_nest_are_refused(specs):
    meshes = [jax.sharding.Mesh(np.array(DEVICES[:6]).reshape(rows, -1), ("a", "b")) for rows in (2, 3)]
    with pytest.raises(jax.errors.JaxRuntimeError, match=r"across the shards.*jax\.shard_map"):
        jnp.add(*(put(numbers(6, 6), mesh, *spec) for mesh, spec in zip(meshes, specs, strict=True)))


def test_thunkrt_jit_says_that_it_runs_on_one_device():
    with pytest.raises(thunkrt.Refused, match=f"for {SOME} devices.*use jax.jit"):
        thunkrt.jit(summed)(numbers(SOME))
    with pytest.raises(thunkrt.Refused, match="sharded over several devices"):
        thunkrt.jit(jnp.sin)(put(numbers(SOME), line(), "i"))
    constrained = thunkrt.jit(lambda x: lax.with_sharding_constraint(x, NamedSharding(line(), P("i"))))
    assert_array_equal(constrained(put(numbers(SOME), line())), numbers(SOME))


def test_a_callback_outside_a_shard_map_is_called_once_with_the_whole_array():
    seen, x = [], numbers(SOME)

    def doubled(x):
        seen.append(np.asarray(x))
        return 2 * seen[-1]

    got = jax.jit(lambda x: x + io_callback(doubled, jax.ShapeDtypeStruct(x.shape, x.dtype), x))(put(x, line(), "i"))
    assert_array_equal(got, 3 * x)
    assert_array_equal(seen, [x])


def test_a_failure_on_one_device_is_raised_and_the_next_call_works():
    def checked(x):
        if np.asarray(x).min() < 0:
            raise ValueError("it is negative")
        return x

    @jax.jit
    @jax.shard_map(mesh=line(), in_specs=P("i"), out_specs=P("i"), check_vma=False)
    def f(x):
        return lax.fori_loop(0, 3, lambda _, x: lax.pmax(jax.pure_callback(checked, x, x), "i") + 1, x)

    good = np.arange(SOME, dtype=np.float32)
    for failing in [f, lambda x: f(f(x))] * (50 if ON_HOST else 3):
        # JAX gives an error that the call itself meets as a ValueError.
        with pytest.raises((jax.errors.JaxRuntimeError, ValueError), match="ABORTED(?s:.*)it is negative"):
            np.asarray(failing(good - 1))
        assert_array_equal(f(good), np.full(SOME, SOME + 2))
    jax.effects_barrier()


def test_an_input_that_fails_later_on_one_device_fails_the_run_on_all():
    def checked(x):
        if np.asarray(x).min() < 0:
            may_fail.wait(60)
            raise ValueError("it is negative")
        return x

    alone = jax.shard_map(
        lambda x: jax.pure_callback(checked, x, x), mesh=line(), in_specs=P("i"), out_specs=P("i"), check_vma=False
    )
    x, may_fail = np.arange(2 * SOME, dtype=np.float32).reshape(SOME, 2), threading.Event()
    jitted_sum(put(x, line(), "i")).block_until_ready()
    with pytest.raises(jax.errors.JaxRuntimeError, match="it is negative"):
        threading.Timer(0.5, may_fail.set).start()
        np.asarray(jitted_sum(jax.jit(alone)(x - 1)).addressable_data(SOME - 1))
    assert_array_equal(jitted_sum(x)[0], x.sum(0))


def test_a_callback_may_use_its_device_but_start_no_collective():
    def spread(callback):
        def f(x):
            return lax.psum(jax.pure_callback(callback, x, x), "i")

        return jax.jit(jax.shard_map(f, mesh=line(), in_specs=P("i"), out_specs=P(), check_vma=False))

    x = numbers(SOME, 2)
    jitted_sum(x), increment(jax.device_put(x[:1], DEVICES[-1]))
    calling = thunkrt.host_driven(lambda part: np.asarray(increment(jax.device_put(np.asarray(part), DEVICES[-1]))))
    assert_array_equal(spread(calling)(x)[0], (x + 1).sum(0))
    with pytest.raises(jax.errors.JaxRuntimeError, match="cannot run a program with collectives"):
        np.asarray(spread(thunkrt.host_driven(lambda _: np.asarray(jitted_sum(x))))(x))
    assert_array_equal(jitted_sum(x)[0], x.sum(0))


def test_threads_may_use_meshes_that_share_devices():
    def work(devices):
        mesh = jax.sharding.Mesh(np.array(devices), ("i",))
        f = jax.jit(jax.shard_map(lambda x: lax.psum(x, "i"), mesh=mesh, in_specs=P("i"), out_specs=P()))
        return [f(np.full((2, 2), i, np.float32)) for i in range(20)]

    with concurrent.futures.ThreadPoolExecutor() as pool:
        for sums in pool.map(work, [DEVICES[:2], DEVICES[:2], DEVICES[1::-1], [DEVICES[-1], DEVICES[0]]]):
            assert [np.asarray(each)[0, 0] for each in sums] == list(range(0, 40, 2))


def test_a_serialised_executable_keeps_its_devices_and_shardings():
    x = numbers(SOME, 2)
    compiled = jitted_sum.lower(x).compile()
    saved = serialize_executable.serialize(compiled)
    loaded = serialize_executable.deserialize_and_load(*saved, execution_devices=list(line().devices))
    assert_array_equal(loaded(x)[0], x.sum(0))


def test_ctrl_c_stops_all_devices_and_nccl_waits_until_it_is_needed(script):
    code = """
        import os, signal, sys, threading, jax, numpy as np
        sys.modules["jax_plugins.xla_cuda13"] = None  # It loads NCCL itself.
        from jax.sharding import PartitionSpec as P
        mesh = jax.sharding.Mesh(jax.devices()[:2], ("i",))
        spread = lambda f: jax.jit(jax.shard_map(f, mesh=mesh, in_specs=P("i"), out_specs=P("i"), check_vma=False))
        ones = spread(lambda x: x)(np.ones(2, "f"))
        assert "libnccl" not in open("/proc/self/maps").read()
        endless = spread(lambda x: jax.lax.while_loop(lambda x: x[0] != 1, lambda x: jax.lax.pmax(x, "i"), x))
        endless(ones).block_until_ready()
        signal.signal(signal.SIGINT, signal.default_int_handler)
        for calls in 1, 3:
            threading.Timer(0.2, os.kill, (os.getpid(), signal.SIGINT)).start()
            try:
                jax.block_until_ready([endless(np.zeros(2, "f")) for _ in range(calls)])
            except KeyboardInterrupt:
                print("afterwards", endless(ones))
    """
    assert script(code).count("afterwards [1. 1.]") == 2


@pytest.mark.skipif(not ON_HOST, reason="it is about having no GPU")
def test_a_list_of_gpus_that_are_not_there_is_refused(script):
    assert "cuda:0: " in script("import jax; jax.devices()", status=1, JAX_PJRT_CLIENT_CREATE_OPTIONS="device:0,0")
