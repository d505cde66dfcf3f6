"""What launches, loops and loading cost: times small programs with `thunkrt bench` and prints a table.

usage: overheads.py [--thunkrt PATH] [BENCH_FLAG...]    from the checkout or a bundle
"""

import argparse
import json
import pathlib
import subprocess
import tempfile

HEAD = """version: 1
buffers { name: "x" type: "f32[16384]" role: IN_OUT }
buffers { name: "trips" type: "s32[]" }
buffers { name: "more" type: "pred[]" }
modules { name: "m" source:
  "__global__ void step(float* x) { thunkrt::WaitForInputs(); x[thunkrt::GlobalThread()] += 1; }"
  "__global__ void trip(float* x, int* trips, bool* more) {"
  "  thunkrt::WaitForInputs(); x[thunkrt::GlobalThread()] += 1;"
  "  if (thunkrt::GlobalThread() == 0) *more = ++*trips < 1000;"
  "}" }
"""
LAUNCH = 'module: "m" launch { grid: 64 block: 256 } waits: true args { read_write: "x" }'
STEP = f'kernel {{ name: "step" {LAUNCH} }}'
WHILE = f"""thunks {{ fill {{ buffer: "trips" value: "0" }} }}
thunks {{ fill {{ buffer: "more" value: "true" }} }}
thunks {{ while {{ predicate: "more" body {{
  kernel {{ name: "trip" {LAUNCH} args {{ read_write: "trips" }} args {{ write: "more" }} }} }} }} }}"""

# The name, the thunks, and how many steps a run is.
GENERATED = [
    ("one kernel", f"thunks {{ {STEP} }}", 1),
    ("chain of 1,000 kernels", f"thunks {{ {STEP} }}\n" * 1000, 1000),
    ("For, 1,000 trips of one kernel", f"thunks {{ for {{ count: 1000 body {{ {STEP} }} }} }}", 1000),
    ("For, 100,000 trips", f"thunks {{ for {{ count: 100000 body {{ {STEP} }} }} }}", 100_000),
    ("While, 1,000 trips of one kernel", WHILE, 1000),
    ("chain of 10,000 kernels", f"thunks {{ {STEP} }}\n" * 10_000, 10_000),
    ("chain of 100,000 kernels", f"thunks {{ {STEP} }}\n" * 100_000, 100_000),
]
EXAMPLES = [("heat", 1000), ("spectral", 200)]


def main() -> None:
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("--thunkrt", default="bazel-bin/cli/thunkrt")
    options, bench_flags = parser.parse_known_args()

    def report(name: str, program: pathlib.Path, steps: int) -> None:
        command = [options.thunkrt, "bench", str(program), "--json", *bench_flags]
        result = json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout)
        median = result["median_ms"]
        figures = f"{median:10.4f}{1e3 * median / steps:10.3f}{result['load_ms']:10.1f}{result['first_run_ms']:14.1f}"
        print(f"{name:34}{figures}  {result['model']}", flush=True)

    print(f"{'':34}{'run ms':>10}{'step us':>10}{'load ms':>10}{'first run ms':>14}")
    with tempfile.TemporaryDirectory() as folder:
        program = pathlib.Path(folder, "program.txtpb")
        for name, thunks, steps in GENERATED:
            program.write_text(HEAD + thunks)
            report(name, program, steps)
    for name, steps in EXAMPLES:
        report(name, pathlib.Path("examples", name, f"{name}.txtpb"), steps)


if __name__ == "__main__":
    main()
