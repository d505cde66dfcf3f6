"""limits.py THUNKRT [--device D] [NAME...]: the cost of refusing files past the limits, and of loading large ones.

Each case runs by itself. Those past a limit run on the host device with 2 GiB of address space. Needs only Python.
It exits with 1 unless each of those is refused within a second of CPU time, and each large one runs.
"""

import argparse
import pathlib
import resource
import subprocess
import sys
import tempfile
import time
import zipfile

SCALAR = 'buffers { name: "x" type: "s32[]" role: IN_OUT }\n'
FILL = 'fill { buffer: "x" value: "1" }'
MAX_SECONDS = 1
MAX_BYTES = 2 << 30
REFUSED = 2
VERSION = b"\xf8\x7f\x01"
QUEUES = ["q", "r", "s"]
ADD = "__global__ void add(const int* a, int* b) { *b = *a + 1; }"


def program(text):
    return text + "\nversion: 1\n"


def hlo(lines, before=""):
    return f"HloModule m\n{before}ENTRY e {{\nv0 = f32[8] parameter(0)\n" + "".join(lines) + "}\n"


def hlo_chain(count):
    return hlo(f"v{i + 1} = f32[8] sine(v{i})\n" for i in range(count))


def hlo_doubling(depth):
    calls = "".join(
        f"c{i + 1} {{\na = f32[8] parameter(0)\nb = f32[8] call(a), to_apply=c{i}\n"
        f"c = f32[8] call(b), to_apply=c{i}\n}}\n"
        for i in range(depth)
    )
    return hlo([f"r = f32[8] call(v0), to_apply=c{depth}\n"], "c0 {\na = f32[8] parameter(0)\n}\n" + calls)


def conditions(depth):
    loop = FILL
    for _ in range(depth):
        loop = f'while {{ predicate: "go" condition {{ {loop} }} }}'
    return program(f'{SCALAR} buffers {{ name: "go" type: "pred[]" role: INPUT }} thunks {{ {loop} }}')


def chain(count):
    buffers = "".join(f'buffers {{ name: "t{i}" type: "s32[]" }}\n' for i in range(count))
    names = ["x"] + [f"t{i}" for i in range(count - 1)] + ["x"]
    thunks = "".join(
        f'thunks {{ kernel {{ module: "m" name: "add" launch {{ grid: 1 block: 1 }} args {{ read: "{names[i]}" }}'
        f' args {{ write: "{names[i + 1]}" }} }} }}\n'
        for i in range(count)
    )
    return program(f'{SCALAR}{buffers}modules {{ name: "m" source: "{ADD}" }}\n{thunks}')


def moving(trips):
    return program(
        f'{SCALAR} buffers {{ name: "all" type: "s32[{trips}]" }} buffers {{ name: "i" type: "s32[]" }}'
        'buffers { name: "one" type: "s32[]" view { of: "all" index: "i" step: 4 } }'
        f'thunks {{ for {{ count: {trips} index: "i" body {{ copy {{ from: "x" to: "one" }} }} }} }}'
    )


def npy_header(shape):
    return (
        b"\x93NUMPY\x01\x00\x76\x00"
        + f"{{'descr': '<i4', 'fortran_order': False, 'shape': {shape}}}".ljust(118).encode()
    )


def sparse(path):
    with open(path, "wb") as file:
        file.truncate(3 << 30)


def bomb(path):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive, archive.open("q.npy", "w") as entry:
        entry.write(npy_header((1 << 27,)))
        for _ in range(512):
            entry.write(bytes(1 << 20))


def many_bombs(path):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for queue in QUEUES:
            with archive.open(f"{queue}.npy", "w") as entry:
                entry.write(npy_header((60 << 20,)))
                for _ in range(240):
                    entry.write(bytes(1 << 20))


# A file's name, and what gives its contents or writes it.
PAST = {
    "nesting.txtpb": lambda _: program("thunks { " + "sequential { body { " * 1000000),
    "thunks.txtpb": lambda _: program(SCALAR + f"thunks {{ {FILL} }}\n" * 2000001),
    "thunks.binpb": lambda _: b"\x22\x00" * 50000000 + VERSION,
    "fields.txtpb": lambda _: program("thunks { kernel { args: [" + "{}," * 30000000 + "{}] } }"),
    "fields.binpb": lambda _: b"\x12\x00" * 50000000 + VERSION,
    "conditions.txtpb": lambda _: conditions(60),
    "trips.txtpb": lambda _: moving(100001),
    "file.binpb": sparse,
    "array.txtpb": lambda _: program('buffers { name: "x" type: "f32[4398046511105]" }'),
    "arena.txtpb": lambda _: program(f'buffers {{ name: "x" type: "s32[1099511627776]" }} thunks {{ {FILL} }}'),
    "constant.txtpb": lambda _: program('buffers { name: "x" type: "s32[1099511627776]" role: CONSTANT value: "[1]" }'),
    "instructions.hlo": lambda _: hlo_chain(3000000),
    "inlining.hlo": lambda _: hlo_doubling(60),
    "tuples.hlo": lambda _: hlo(["t = " + "(" * 10000000]),
    "constant.hlo": lambda _: hlo(["c = f32[1099511627776] constant({1})\n"]),
    "header.npy": lambda _: npy_header((1 << 40,)),
    "expanding.npz": bomb,
    "many.npz": many_bombs,
}
LARGE = {
    "10000.txtpb": lambda _: chain(10000),
    "100000.txtpb": lambda _: chain(100000),
    "10000-trips.txtpb": lambda _: moving(10000),
    "100000-trips.txtpb": lambda _: moving(100000),
    "10000.hlo": lambda _: hlo_chain(10000),
    "100000.hlo": lambda _: hlo_chain(100000),
}


def measure(name, command, capped):
    """Prints the cost, and gives whether it ended as it should."""

    def cap():
        resource.setrlimit(resource.RLIMIT_AS, (MAX_BYTES, MAX_BYTES))

    start = time.monotonic()
    with tempfile.TemporaryFile() as errors:
        # GNU time, since a child of this process would start out as large as it is.
        timed = ["time", "-f", "%U %S %M", *command]
        status = subprocess.call(timed, stdout=subprocess.DEVNULL, stderr=errors, preexec_fn=cap if capped else None)
        errors.seek(0)
        lines = errors.read().decode().splitlines()
    user, system, kib = map(float, lines[-1].split())
    message = lines[0].split(name)[-1][:150] if status else ""
    cost = f"{time.monotonic() - start:6.2f} s, {user + system:5.2f} s CPU {kib / 1024:5.0f} MiB"
    # Running out of memory may also be status 2, but is the right refusal only for the arena.
    refused = status == REFUSED and ("out of host memory" not in lines[0] or name == "arena.txtpb")
    good = refused and user + system <= MAX_SECONDS and kib * 1024 <= MAX_BYTES if capped else status == 0
    print(f"{name:18} {'ok    ' if good else 'FAILED'} status {status} {cost} {message}", flush=True)
    return good


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("thunkrt")
    parser.add_argument("names", nargs="*", default=[*PAST, *LARGE])
    parser.add_argument("--device", default="host")
    arguments = parser.parse_args()
    failed = []
    for name in arguments.names:
        with tempfile.TemporaryDirectory() as folder:
            path = pathlib.Path(folder, name)
            if contents := (PAST | LARGE)[name](path):
                path.write_bytes(contents.encode() if isinstance(contents, str) else contents)
            if path.suffix in (".npy", ".npz"):
                reader = pathlib.Path(folder, "reader.txtpb")
                feeds = "".join(f'thunks {{ infeed {{ queue: "{queue}" buffer: "x" }} }}' for queue in QUEUES)
                reader.write_text(program(SCALAR + feeds))
                words = ["run", reader, "--input", "x=0", *(f"--input={queue}={path}" for queue in QUEUES)]
            else:
                words = ["inspect", path] if name in PAST else ["run", path, "--input", "0"]
            device = "host" if name in PAST else arguments.device
            if not measure(name, [arguments.thunkrt, *words, "--device", device], name in PAST):
                failed.append(name)
    if failed:
        sys.exit("failed: " + ", ".join(failed))


if __name__ == "__main__":
    main()
