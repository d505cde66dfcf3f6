"""Collectives on host devices, and on all the GPUs that there are."""

import contextlib
import ctypes
import multiprocessing
import os
import socket
import subprocess
import sys
import time
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from functools import partial

import ml_dtypes
import numpy as np
import pytest
import thunkrt
from numpy.testing import assert_allclose, assert_array_equal

GPUS = [device.id for device in thunkrt.devices() if device.id != "host"]
# NCCL 2.30 and later can put several ranks on one GPU.
if len(GPUS) == 1 and os.environ.get("NCCL_MULTI_RANK_GPU_ENABLE") == "1":
    GPUS *= 2
COMMAND = [sys.executable, "-m", "thunkrt"]
SUMMING = """buffers { name: "x" type: "u32[]" role: IN_OUT } buffers { name: "trips" type: "s64[]" role: INPUT }
    thunks { for { count_from: "trips" count: 1000000000000 body { collective { operand: "x" out: "x" } } } }
    version: 1"""


@pytest.fixture(params=[2, 3, 8, pytest.param("gpus", marks=pytest.mark.gpu)])
def ranks(request):
    return thunkrt.Communicator.for_devices(GPUS if request.param == "gpus" else ["host"] * request.param, timeout=60)


def on_each(work, *lists):
    with ThreadPoolExecutor(len(lists[0])) as threads:
        return list(threads.map(work, *lists))


def load(program, ranks, **options):
    return on_each(lambda rank: thunkrt.load(program, communicator=rank, **options), ranks)


def run(executors, inputs):
    """Each array's first axis is the rank."""
    each = [{name: np.array(value[rank]) for name, value in inputs.items()} for rank in range(len(executors))]
    results = on_each(lambda e, arrays: {n: np.asarray(v) for n, v in e.run(arrays).items()}, executors, each)
    return {name: np.stack([result[name] for result in results]) for name in results[0]}


def laplacian(u):
    p = np.pad(u, 1)
    return 4 * u - p[:-2, 1:-1] - p[2:, 1:-1] - p[1:-1, :-2] - p[1:-1, 2:]


def check_each_kind(rank, mode, in_loop):
    n = rank.count
    x = np.random.default_rng(0).integers(-9, 9, (n, n, 3), np.int32)
    zero = np.zeros_like(x[:1])
    cases = [
        ("all_reduce", {}, [x.sum(0)] * n),
        ("all_reduce", dict(reduction="max"), [x.max(0)] * n),
        ("all_gather", {}, [x] * n),
        ("reduce_scatter", dict(reduction="min"), x.min(0)),
        ("all_to_all", {}, x.swapaxes(0, 1)),
        ("broadcast", dict(root=n - 1), [x[-1]] * n),
        ("permute", dict(shift=1), np.concatenate([zero, x[:-1]])),
        ("permute", dict(shift=-1, wrap=True), np.roll(x, -1, 0)),
        ("permute", dict(pairs=[(n - 1, 0)]), np.concatenate([x[-1:], 0 * x[1:]])),
        ("all_gather", dict(groups=[range(n)[::-1]]), [x[::-1]] * n),
        ("all_reduce", dict(groups=[[i] for i in range(n)]), x),
        ("rank", {}, np.arange(n)),
        ("rank_count", {}, [n] * n),
    ]
    b = thunkrt.ProgramBuilder()
    operand, more = b.input("x", f"s32[{n},3]"), b.temporary("more", "pred[]")
    outs = [b.output(f"y{i}", f"s32{list(np.shape(want)[1:])}".replace(" ", "")) for i, (*_, want) in enumerate(cases)]

    def body():
        for (kind, fields, _), out in zip(cases, outs, strict=True):
            b.collective(kind, None if kind.startswith("rank") else operand, out, **fields)
        b.fill(more, False)

    b.fill(more, True)
    b.while_(lambda: None, more, lambda: b.for_(3, body)) if in_loop else body()
    executor = thunkrt.load(b.build(), communicator=rank, mode=mode)
    assert not np.any(executor.run(dict(x=0 * x[0]))["y0"].tolist())
    results = executor.run(dict(x=x[rank.rank]))
    for i, (kind, fields, want) in enumerate(cases):
        assert_array_equal(results[f"y{i}"], want[rank.rank], err_msg=f"{kind} {fields}")
    # An older NCCL is recorded only if it is told that graphs follow one another.
    assert all("NCCL 2.29 or later" in reason for reason in executor.host_driven)
    assert executor.host_driven or executor.counters["graph_launches"] == 2 * (mode == "graph")


@pytest.mark.parametrize("in_loop", [False, True])
def test_each_kind(ranks, mode, in_loop):
    on_each(lambda rank: check_each_kind(rank, mode, in_loop), ranks)


def check_overlap(rank, mode):
    """The paths are independent but for the order of their collectives."""
    n, paths = rank.count, range(12)
    b = thunkrt.ProgramBuilder()
    b.module("m", "__global__ void add(const int* x, int k, int* y) { y[threadIdx.x] = x[threadIdx.x] + k; }")
    x = b.input("x", "s32[4]")

    def add(operand, k, out):
        b.kernel("m", "add", [operand.read(), np.int32(k), out.write()], grid=1, block=4)

    for i in paths:
        part, total = b.temporary(f"part{i}", "s32[4]"), b.temporary(f"total{i}", "s32[4]")
        add(x, i, part)
        b.collective("all_reduce", part, total)
        add(total, 1, b.output(f"y{i}", "s32[4]"))
        add(x, -i, b.output(f"beside{i}", "s32[4]"))
    executor = thunkrt.load(b.build(), communicator=rank, mode=mode)
    for start in range(0, 500, 100):
        results = executor.run(dict(x=[start + rank.rank] * 4))
        for i in paths:
            assert results[f"y{i}"].tolist() == [n * (start + i) + sum(range(n)) + 1] * 4
            assert results[f"beside{i}"].tolist() == [start + rank.rank - i] * 4


def test_collectives_among_independent_thunks(ranks, mode):
    on_each(lambda rank: check_overlap(rank, mode), ranks)


def test_each_type_is_reduced(ranks):
    types = dict(s8=np.int8, u8=np.uint8, u32=np.uint32, s64=np.int64, u64=np.uint64, f16=np.float16, f32=np.float32)
    types |= dict(bf16=ml_dtypes.bfloat16, f64=np.float64, c64=np.complex64, c128=np.complex128, pred=np.bool_)
    b = thunkrt.ProgramBuilder()
    for name in types:
        x = b.in_out(name, f"{name}[5]")
        b.collective("all_reduce", x, x, reduction=dict(pred="min", u8="product").get(name, "sum"))
    values = np.random.default_rng(0).integers(0, 8, (len(ranks), 5))
    inputs = {name: (values * (1 + 2j if name[0] == "c" else 1)).astype(type) for name, type in types.items()}
    for name, got in run(load(b.build(), ranks), inputs).items():
        reduce = dict(pred=np.logical_and, u8=np.multiply).get(name, np.add).reduce
        assert_array_equal(got, [reduce(inputs[name], dtype=types[name])] * len(ranks), err_msg=name)


def test_groups_count_positions_and_go_their_own_ways(mode):
    b = thunkrt.ProgramBuilder()
    x, trips, groups = b.in_out("x", "s32[]"), b.input("trips", "s32[]"), [[2, 0], [1, 3]]
    b.collective("all_gather", x, b.output("all", "s32[2]"), groups=groups)
    b.collective("rank", None, b.output("position", "s32[]"), groups=groups)
    b.for_(9, lambda: b.collective("all_reduce", x, x, groups=groups), count_from=trips)
    executors = load(b.build(), thunkrt.Communicator.for_devices(["host"] * 4), mode=mode)
    results = run(executors, dict(x=np.int32([1, 10, 100, 1000]), trips=np.int32([1, 3, 1, 3])))
    assert_array_equal(results["all"], [[100, 1], [10, 1000]] * 2)
    assert_array_equal(results["position"], [1, 0, 0, 1])
    assert_array_equal(results["x"], [101, 4040] * 2)


def test_heat_with_halos(ranks, mode, root):
    u = want = np.random.default_rng(0).standard_normal((3 * len(ranks), 64), np.float32)
    for _ in range(100):
        want = want - 0.2 * laplacian(want)
    executors = load(root / "examples/distributed/heat.txtpb", ranks, mode=mode)
    assert_allclose(run(executors, dict(u=u.reshape(-1, 3, 64)))["u"].reshape(u.shape), want, rtol=1e-3, atol=1e-7)


def test_conjugate_gradient_reduces_inside_its_loop(ranks, mode, root):
    b = np.random.default_rng(0).standard_normal((2 * len(ranks), 64))
    program = root / "examples/distributed/conjugate_gradient.txtpb"
    x = run(load(program, ranks, mode=mode), dict(b=b.reshape(-1, 2, 64)))["x"].reshape(b.shape)
    assert_allclose(laplacian(x), b, atol=1e-9)
    alone = thunkrt.Communicator.for_devices([ranks[0].device_id])
    assert_allclose(x, run(load(program, alone), dict(b=b[None]))["x"][0], atol=1e-8)


def test_data_parallel_training(ranks, mode, root):
    rng, n = np.random.default_rng(0), len(ranks)
    x, y, w = (rng.standard_normal((n, *shape), np.float32) for shape in [(4, 8), (4, 1), (8, 1)])
    want = w[0]
    for _ in range(10):
        want = want - 0.1 * x.reshape(-1, 8).T @ (x.reshape(-1, 8) @ want - y.reshape(-1, 1)) / (4 * n)
    executors = load(root / "examples/distributed/training.txtpb", ranks, mode=mode)
    assert_allclose(run(executors, dict(x=x, y=y, w=w))["w"], [want] * n, atol=1e-5)


def check_stopping(rank, mode, times=2):
    executor = thunkrt.load(thunkrt.Program.from_text(SUMMING), communicator=rank, mode=mode)
    for _ in range(times):
        start = time.monotonic()
        with pytest.raises(thunkrt.Stopped):
            executor.run(dict(x=1, trips=10**12), timeout=0.2 if rank.rank == 0 else 50)
        assert time.monotonic() - start < 50
        assert executor.run(dict(x=1, trips=2))["x"].tolist() == rank.count**2


def test_a_rank_that_is_stopped_ends_the_run_on_all(ranks, mode):
    on_each(lambda rank: check_stopping(rank, mode), ranks)


def as_rank(work, unique_id, mode, rank):
    work(thunkrt.Communicator(GPUS[rank], unique_id, rank, len(GPUS), timeout=15), mode)


@pytest.mark.skipif(len(GPUS) < 2, reason="needs two GPUs")
@pytest.mark.parametrize(
    "work",
    [partial(check_each_kind, in_loop=True), check_overlap, partial(check_stopping, times=1)],
    ids=["kinds", "overlap", "stop"],
)
def test_ranks_in_processes_of_their_own(work, mode):
    with ProcessPoolExecutor(len(GPUS), multiprocessing.get_context("spawn")) as processes:
        unique_id = thunkrt.Communicator.new_unique_id()
        for result in [processes.submit(as_rank, work, unique_id, mode, rank) for rank in range(len(GPUS))]:
            result.result()


def test_a_run_that_one_rank_refuses_fails_on_all_and_later_runs_stay_in_step(ranks):
    def steps(executor, rank):
        results = []
        for step in range(6):
            inputs = dict(x=[1, 2] if rank.rank == 0 and step in (1, 3, 4) else 10**step, trips=1)
            try:
                results.append(executor.run(inputs)["x"].tolist())
            except thunkrt.Error:
                results.append(None)
        return results

    n = len(ranks)
    results = on_each(steps, load(thunkrt.Program.from_text(SUMMING), ranks), ranks)
    assert results == [[n, None, 100 * n, None, None, 10**5 * n]] * n


def test_ranks_stay_in_step_through_any_failures(ranks):
    """No rank waits for another's result, so one may be many steps ahead. Some runs are not waited for either."""
    b = thunkrt.ProgramBuilder()
    x, fine = b.in_out("x", "s32[]"), b.input("fine", "pred[]")
    b.assert_(fine, "it is not fine")
    b.collective("all_reduce", x, x)
    program, n, rng = b.build(), len(ranks), np.random.default_rng(0)
    kinds = rng.choice(["run", "refusal", "assert", "load"], 600 if ranks[0].device_id == "host" else 30)
    fails = (rng.random((len(kinds), n)) < 0.4) & (rng.random((len(kinds), 1)) < 0.7) & (kinds != "run")[:, None]
    pauses = rng.choice([0, 0, 0, 0.002], fails.shape)

    def steps(executor, rank):
        results = []
        for step, kind in enumerate(kinds):
            time.sleep(pauses[step, rank.rank])
            bad = fails[step, rank.rank]
            try:
                if kind == "load":
                    executor = thunkrt.load(program, communicator=rank, mode="sideways" if bad else "graph")
                inputs = dict(x=[1, 2] if bad and kind == "refusal" else step, fine=not bad)
                results.append(executor.run(inputs)["x"])
            except thunkrt.Error:
                results.append(None)
        return [value_or_none(result) for result in results]

    def value_or_none(result):
        with contextlib.suppress(thunkrt.Error):
            return None if result is None else result.tolist()

    want = [None if bad.any() else n * step for step, bad in enumerate(fails)]
    assert on_each(steps, load(program, ranks), ranks) == [want] * n


def test_a_report_whose_sizes_one_rank_refuses_fails_on_all(root):
    def steps(executor, rank):
        with pytest.raises(thunkrt.Error, match="rows"):
            thunkrt.explain(executor, sizes=dict(rows=rank.rank))
        assert not np.any(executor.run(dict(u=np.zeros((1, 64), np.float32)))["u"].tolist())

    ranks = thunkrt.Communicator.for_devices(["host"] * 2, timeout=20)
    on_each(steps, load(root / "examples/distributed/heat.txtpb", ranks), ranks)


@pytest.mark.parametrize("host_driven", [False, True])
def test_a_callback_that_uses_its_communicator_is_refused_and_takes_no_turn(mode, host_driven):
    b = thunkrt.ProgramBuilder()
    x = b.in_out("x", "s32[]")
    b.callback("f", [x], [], has_effects=True, host_driven=host_driven)
    b.collective("all_reduce", x, x)
    program = b.build()

    def steps(rank):
        def f(x):
            if x == 0:
                other.run(dict(x=1, trips=1))

        other = thunkrt.load(thunkrt.Program.from_text(SUMMING), communicator=rank)
        executor = thunkrt.load(program, communicator=rank, callbacks=dict(f=f), mode=mode)
        with pytest.raises(thunkrt.Error, match="a callback cannot use a communicator"):
            executor.run(dict(x=rank.rank))["x"].tolist()
        return [executor.run(dict(x=x))["x"].tolist() for x in (1, 10)]

    assert on_each(steps, thunkrt.Communicator.for_devices(["host"] * 2, timeout=20)) == [[2, 20]] * 2


def test_a_load_that_fails_on_one_rank_fails_on_all():
    def load_or_fail(rank):
        with pytest.raises(thunkrt.Error, match="sideways"):
            thunkrt.load(thunkrt.Program.from_text(SUMMING), communicator=rank, mode=["graph", "sideways"][rank.rank])

    on_each(load_or_fail, thunkrt.Communicator.for_devices(["host"] * 2))


def test_a_view_past_its_bound_on_one_rank_fails_all(ranks, mode):
    b = thunkrt.ProgramBuilder()
    element = b.view("element", "s32[]", b.input("x", "s32[2]"), offset_from=b.input("i", "s32[]"), step=4)
    b.collective("all_reduce", element, b.output("sum", "s32[]"))

    def fails(executor, rank):
        with pytest.raises(thunkrt.Aborted, match=("rank 0 failed: .*" if rank.rank else "") + "must be from 0 to 1"):
            executor.run(dict(x=[1, 2], i=0 if rank.rank else 2))["sum"].tolist()

    on_each(fails, load(b.build(), ranks, mode=mode), ranks)


def test_check_finds_ranks_that_disagree_and_profile_runs():
    b = thunkrt.ProgramBuilder()
    x, y, which = b.in_out("x", "f32[2]"), b.in_out("y", "f32[3]"), b.input("which", "s32[]")
    b.conditional(which, [lambda: b.collective("all_reduce", x, x), lambda: b.collective("all_reduce", y, y)])
    executors = load(b.build(), thunkrt.Communicator.for_devices(["host"] * 2))

    def on_branches(tool, *branches):
        return on_each(lambda e, which: tool(e, dict(x=[1, 2], y=[1, 2, 3], which=which)), executors, branches)

    for report in on_branches(thunkrt.check, 0, 1):
        assert [finding.kind for finding in report.findings] == ["ranks_disagree"]
        assert "f32[2], but rank 1 is at" in str(report) and "f32[3]" in str(report)
    assert [report.findings for report in on_branches(thunkrt.check, 1, 1)] == [[], []]
    assert all("all_reduce" in str(report) for report in on_branches(thunkrt.profile, 0, 0))


@pytest.mark.gpu
def test_the_callers_communicator_is_only_borrowed():
    class UniqueId(ctypes.Structure):
        _fields_ = [("bytes", ctypes.c_ubyte * 128)]

    unique_id, comm = UniqueId.from_buffer_copy(thunkrt.Communicator.new_unique_id()), ctypes.c_void_p()
    nccl = ctypes.CDLL("libnccl.so.2")
    assert nccl.ncclCommInitRank(ctypes.byref(comm), 1, unique_id, 0) == 0
    rank = thunkrt.Communicator.from_nccl("cuda:0", comm.value)
    executor = thunkrt.load(thunkrt.Program.from_text(SUMMING), communicator=rank)
    with pytest.raises(thunkrt.Timeout):
        executor.run(dict(x=1, trips=10**12), timeout=0.1)
    assert (rank.rank, rank.count, executor.run(dict(x=5, trips=2))["x"].tolist()) == (0, 1, 5)
    del executor, rank
    assert nccl.ncclCommDestroy(comm) == 0


def test_the_command_runs_a_rank_on_each_device(device, tmp_path):
    (tmp_path / "sum.txtpb").write_text(SUMMING)
    count = 3 if device == "host" else len(GPUS)
    devices = ["--device", "host", "--devices", "3"] if device == "host" else ["--devices", ",".join(GPUS)]

    def command(*words):
        return subprocess.run([*COMMAND, *words, "sum.txtpb", *devices], cwd=tmp_path, capture_output=True, text=True)

    ran = command("run", "--input", "x={rank}", "--input", "trips=1", "--output-dir", "out")
    assert ran.returncode == 0, ran.stderr
    assert [line for line in ran.stdout.splitlines() if "rank" in line] == [
        f"rank {i} of {count}:" for i in range(count)
    ]
    assert np.load(tmp_path / f"out/rank{count - 1}/x.npy") == sum(range(count))
    assert command("bench", "--input", "trips=2").returncode == 0
    if device == "host":
        checked = command("check", "--input", "x=1", "--input", "trips={rank}")
        assert checked.returncode == 1 and "the ranks disagree" in checked.stdout
        np.save(tmp_path / "x0.npy", np.uint32(1))
        missing = command("run", "--input", "x=x{rank}.npy", "--input", "trips=1")
        assert missing.returncode == 2 and "rank 1: " in missing.stderr and "x1.npy" in missing.stderr
        for rank in range(3):
            (tmp_path / f"in{rank}.npy").symlink_to("out/rank1/x.npy" if rank == 0 else "x0.npy")
        linked = command("run", "--input", "x=in{rank}.npy", "--input", "trips=1", "--output-dir", "out")
        assert linked.returncode == 2 and "a file of another rank" in linked.stderr
        assert np.load(tmp_path / "out/rank1/x.npy") == 3


def launch(tmp_path, variables, *flags):
    """A process for each GPU, as a launcher starts them."""
    (tmp_path / "sum.txtpb").write_text(SUMMING)
    with socket.create_server(("127.0.0.1", 0)) as free:
        coordinator = f"127.0.0.1:{free.getsockname()[1]}"
    command = [*COMMAND, "run", tmp_path / "sum.txtpb", "--input", "x=1", "--coordinator", coordinator, *flags]
    return [
        subprocess.Popen(
            command,
            env=os.environ | dict(zip(variables.split(), map(str, (rank, len(GPUS), rank)), strict=True)),
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )
        for rank in range(len(GPUS))
    ]


@pytest.mark.skipif(len(GPUS) < 2, reason="needs two GPUs")
@pytest.mark.parametrize(
    "variables",
    [
        "RANK WORLD_SIZE LOCAL_RANK",
        "OMPI_COMM_WORLD_RANK OMPI_COMM_WORLD_SIZE OMPI_COMM_WORLD_LOCAL_RANK",
        "SLURM_PROCID SLURM_STEP_NUM_TASKS SLURM_LOCALID",
    ],
)
def test_the_command_takes_its_rank_from_a_launcher(variables, tmp_path):
    for process in launch(tmp_path, variables, "--input", "trips=2", "--expect", f"x={len(GPUS) ** 2}"):
        assert "x matches" in process.communicate(timeout=100)[0]
        assert process.returncode == 0


def test_host_devices_cannot_span_processes(tmp_path):
    (tmp_path / "sum.txtpb").write_text(SUMMING)
    command = [*COMMAND, "run", tmp_path / "sum.txtpb", "--device", "host"]
    for variables, cause in [({}, "--coordinator"), (dict(MASTER_ADDR="127.0.0.1"), "in one process")]:
        launched = os.environ | dict(RANK="1", WORLD_SIZE="2") | variables
        refused = subprocess.run(command, env=launched, capture_output=True, text=True)
        assert refused.returncode == 2 and cause in refused.stderr
