"""Times thunkrt.jit and the plugin against XLA in each of its configurations, and against PyTorch, on one GPU.

It checks that the answers agree, and writes results.json, results.md and chart.svg. Each side has a process of its own.
They may compile side by side, but whatever is timed has the machine to itself. So has XLA's default configuration while
it tunes the programs outside the sweep; the other configurations take its choices.
"""

import argparse
import json
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np
import report
from programs import ALL, PARTS, SWEPT
from worker import Worker, side_by_side

GRAPHS = (
    "--xla_gpu_enable_command_buffer=+WHILE,+CONDITIONAL,+CUBLASLT,+CUDNN,+CONVOLUTION --xla_gpu_graph_min_graph_size=1"
)
CONFIGURATIONS = {
    "default": "",
    "graphs": GRAPHS,
    "unrolled": GRAPHS + " --xla_gpu_command_buffer_unroll_loops=true",
    "concurrent": GRAPHS + " --xla_gpu_command_buffer_scheduling_mode=CONCURRENT",
}
RESULTS = "results.json"
TORCH_WORKLOADS = ["heat", "lstm", "spectral", "deep_mlp"]
# Of the norm of the difference, against that of XLA's answer. Both sides round to TF32.
TOLERANCE = 5e-3
# A sampler's chain goes its own way after a difference in rounding.
TOLERANCES = {"nuts_logistic": 0.05}
# Deep networks in bf16 differ by their rounding.
TOLERANCES |= {"gpt2_training": 0.05, "bert_request": 0.02, "scanned_layers": 0.03}
# Its gradients are mostly rounding in bf16, so only the last result counts, which is the loss.
NOISY = {"resnet_training"}
# For each side's runs of one program, and of one of the sweep.
SECONDS = 2.0
SWEEP_SECONDS = 0.3


def difference(got: list[Any], want: list[Any]) -> float:
    return float(np.max([np.linalg.norm(a - b) / np.linalg.norm(b) for a, b in zip(got, want, strict=True)]))


def measure_one(name: str, workers: dict[str, Worker]) -> dict[str, Any]:
    seconds = SWEEP_SECONDS if name in SWEPT else SECONDS
    sides = {label: worker for label, worker in workers.items() if name in worker.names}
    answers = {label: sides[label].call("answer", name, name in NOISY) for label in sides.keys() - {"torch"}}
    differences = {label: difference(answer, answers["default"]) for label, answer in answers.items()}
    # Some of XLA's flags give a wrong answer on some programs, and such a time does not count.
    wrong = {label for label in CONFIGURATIONS if differences.get(label, 0) > TOLERANCES.get(name, TOLERANCE)}
    times = {label: side.call("time", name, seconds) for label, side in sides.items() if label not in wrong}
    ours = workers["thunkrt"]
    row = {"ms": times, "difference": np.max([differences[label] for label in report.OURS if label in sides])}
    if name not in SWEPT:
        row["moving_ms"] = ours.call("time_moving", name)
    row["scratch_bytes"] = {label: workers[label].call("scratch_bytes", name) for label in ("default", "thunkrt")}
    return row


def measure(names: list[str], options: argparse.Namespace, scratch: str, workers: dict[str, Worker]) -> None:
    """Saves the results as they come. Fills `workers`, for the caller to stop."""
    started = time.perf_counter()

    def progress(text: str) -> None:
        print(f"{time.perf_counter() - started:5.0f} s  {text}", flush=True)

    # The default configuration tunes, and the others take its choices.
    tuning = f" --xla_gpu_per_fusion_autotune_cache_dir={scratch}"
    for label in dict.fromkeys(["default", *options.xla]):
        workers[label] = Worker(label, names, ("sides", "Xla"), XLA_FLAGS=CONFIGURATIONS[label] + tuning)
    alone = [name for name in names if name not in SWEPT]
    for label, own in ("thunkrt", names), ("warm", alone), ("float32", names):
        make = ("sides", "Thunkrt", options.disable, label != "float32")
        if label == "thunkrt" or not options.brief:
            workers[label] = Worker(label, own, make, XDG_CACHE_HOME=scratch)
    plugin = {"JAX_PLATFORMS": "thunkrt,cpu", "JAX_PJRT_CLIENT_CREATE_OPTIONS": "disable:" + ",".join(options.disable)}
    if not options.brief:
        workers["plugin"] = Worker("plugin", names, ("sides", "Xla"), XDG_CACHE_HOME=scratch, **plugin)
    side_by_side(lambda worker: worker.call("machine"), workers.values())

    first: dict[str, dict[str, float]] = {name: {} for name in alone}
    for label in (label for label in ("default", "thunkrt", "warm") if label in workers):
        progress(f"first results: {label}")
        for name in alone:
            first[name][label] = workers[label].first_result(name)
    if "warm" in workers:
        workers.pop("warm").stop()

    progress("compiling the rest")
    if options.torch and (counted := [name for name in TORCH_WORKLOADS if name in names]):
        workers["torch"] = Worker("torch", counted, ("torch_loops", "Torch"))
    side_by_side(Worker.compile_rest, workers.values())
    rows: dict[str, Any] = {}
    results = {"machine": workers["default"].call("machine"), "rows": rows}
    for name in names:
        rows[name] = measure_one(name, workers) | ({"first_seconds": first[name]} if name in first else {})
        progress(f"{name}: " + ", ".join(f"{label} {ms:.3f}" for label, ms in rows[name]["ms"].items()))
        (options.output / RESULTS).write_text(json.dumps(results, indent=1))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "names", nargs="*", metavar="NAME", help=f"a program, or one of {', '.join(PARTS)}; default: all"
    )
    parser.add_argument("--output", type=Path, default=Path("versus_xla"), help="a folder")
    parser.add_argument("--xla", action="append", choices=CONFIGURATIONS, help="besides the default; default: all")
    parser.add_argument("--torch", action=argparse.BooleanOptionalAction, default=True)
    parser.add_argument("--brief", action="store_true", help="without the plugin, full float32, or a warm cache")
    parser.add_argument("--disable", action="append", default=[], help="one of thunkrt.optimizations()")
    parser.add_argument("--redraw", action="store_true", help="only write the tables and chart of results.json again")
    options = parser.parse_args()
    options.xla = options.xla or list(CONFIGURATIONS)
    names = list(dict.fromkeys(name for given in options.names or PARTS for name in PARTS.get(given, [given])))
    if unknown := [name for name in names if name not in ALL]:
        parser.error(f"there is no program {unknown[0]}; choose from {', '.join([*PARTS, *ALL])}")

    if not options.redraw:
        options.output.mkdir(parents=True, exist_ok=True)
        workers: dict[str, Worker] = {}
        with tempfile.TemporaryDirectory() as scratch:
            try:
                measure(names, options, scratch, workers)
            finally:
                side_by_side(Worker.stop, workers.values())
    results = json.loads((options.output / RESULTS).read_text())
    tables = report.tables(results)
    print(tables)
    (options.output / "results.md").write_text(tables)
    report.draw(results, options.output / "chart.svg")
    wrong = [name for name, row in results["rows"].items() if not row["difference"] <= TOLERANCES.get(name, TOLERANCE)]
    print(f"The answers DIFFER on {', '.join(wrong)}." if wrong else "The answers agree.")
    return 1 if wrong else 0


if __name__ == "__main__":
    sys.exit(main())
