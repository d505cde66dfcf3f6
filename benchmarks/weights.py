"""The host memory that a program with 3 GiB of weights takes to load and run. It checks the result too.

usage: weights.py [--thunkrt PATH] [RUN_FLAG...]    with NumPy, and 3 GiB free in the folder for temporary files
"""

import argparse
import json
import pathlib
import re
import subprocess
import tempfile
import time

import numpy as np

LAYERS, WIDTH = 48, 4096
LAYER_BYTES = 4 * WIDTH * WIDTH
PROGRAM = f"""
buffers {{ name: "x" type: "f32[1,{WIDTH}]" role: IN_OUT }}
buffers {{ name: "y" type: "f32[1,{WIDTH}]" }}
buffers {{ name: "layer" type: "s32[]" }}
buffers {{ name: "all" type: "f32[{LAYERS},{WIDTH},{WIDTH}]" role: CONSTANT tensor {{ file: "w.safetensors" }} }}
buffers {{ name: "w" type: "f32[{WIDTH},{WIDTH}]" view {{ of: "all" index: "layer" step: {LAYER_BYTES} }} }}
modules {{ name: "m" source: "__global__ void add(const float4* w, float* x) {{ *x += w->y; }}" }}
# It adds a zero. A kernel needs its weights better aligned than the file has them, which is the costly case.
thunks {{ kernel {{ module: "m" name: "add" launch {{ grid: 1 block: 1 }}
  args {{ read: "all" }} args {{ read_write: "x" }} }} }}
thunks {{ for {{ count: {LAYERS} index: "layer"
  body {{ gemm {{ lhs: "x" rhs: "w" out: "y" }} }} body {{ copy {{ from: "y" to: "x" }} }} }} }}
version: 1"""


def write_case(folder: pathlib.Path) -> None:
    """Layer i rotates x by i places."""
    tensor = {"dtype": "F32", "shape": [LAYERS, WIDTH, WIDTH], "data_offsets": [0, LAYERS * LAYER_BYTES]}
    # So that the data is aligned to only 8 bytes, the least that the safetensors package gives.
    header = json.dumps({"all": tensor}).encode().ljust(128)
    with open(folder / "w.safetensors", "wb") as file:
        file.write(len(header).to_bytes(8, "little") + header)
        for layer in range(LAYERS):
            file.write(np.roll(np.eye(WIDTH, dtype=np.float32), layer, axis=1).tobytes())
    x = np.arange(WIDTH, dtype=np.float32)[None]
    np.save(folder / "x.npy", x)
    np.save(folder / "expected.npy", np.roll(x, sum(range(LAYERS))))
    (folder / "program.txtpb").write_text(PROGRAM)


def main() -> None:
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("--thunkrt", default="bazel-bin/cli/thunkrt")
    options, run_flags = parser.parse_known_args()
    with tempfile.TemporaryDirectory() as name:
        write_case(pathlib.Path(name))
        values = ["--input", f"{name}/x.npy", "--expect", f"{name}/expected.npy"]
        start, peak = time.monotonic(), 0
        with subprocess.Popen([options.thunkrt, "run", f"{name}/program.txtpb", *values, *run_flags]) as process:
            while process.poll() is None:
                # Not the peak of all resident memory, which counts the file's pages in the system's cache.
                found = re.search(r"RssAnon:\s*(\d+)", pathlib.Path(f"/proc/{process.pid}/status").read_text())
                peak = max(peak, int(found[1]) if found else 0)
                time.sleep(0.002)
        print(f"{time.monotonic() - start:.1f} s; at most {peak / 1024:.1f} MiB of anonymous memory")
    raise SystemExit(process.returncode)


if __name__ == "__main__":
    main()
