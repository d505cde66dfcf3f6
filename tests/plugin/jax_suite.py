"""Runs JAX's own tests, unedited, with the plugin as the default device, and prints the share that passes.

A case that does not pass is run again on JAX's CUDA back end. Every failure counts, and so does a skip unless the case
is skipped there too. pytest imports this file too, for the hooks at its end.
"""

import argparse
import collections
import json
import os
import pathlib
import subprocess
import sys

FILES = ["lax", "lax_numpy", "lax_control_flow", "lax_scipy", "linalg", "nn", "random", "python_callback"]
# Some tests capture output themselves, and JAX makes an error of pytest-benchmark's warning.
OPTIONS = "-q -s --tb=short --no-summary -p jax_suite -p no:cacheprovider -p no:benchmark"
HERE = pathlib.Path(__file__).resolve().parent


def read(log):
    """For each case its outcome and message. A later line, such as of a failed teardown, replaces an earlier one."""
    return {case: (outcome, text) for case, outcome, text in map(json.loads, log.read_text().splitlines())}


def run(checkout, files, platforms, log, options, only=None):
    log.write_text("")
    variables = {
        "JAX_PLATFORMS": platforms,
        "XLA_PYTHON_CLIENT_PREALLOCATE": "false",
        "PYTHONPATH": os.pathsep.join([str(HERE), *filter(None, [os.environ.get("PYTHONPATH")])]),
        "SUITE_LOG": str(log),
        "SUITE_ONLY": str(only or ""),
    }
    command = [sys.executable, "-m", "pytest", *OPTIONS.split(), *options]
    subprocess.run(command + [f"tests/{name}_test.py" for name in files], cwd=checkout, env=os.environ | variables)
    return read(log)


def table(ours, theirs):
    counts = collections.defaultdict(collections.Counter)
    for case, (outcome, _) in ours.items():
        count, on_cuda = counts[pathlib.Path(case.partition("::")[0]).stem], theirs.get(case, ("not run",))[0]
        if not outcome == on_cuda == "skipped":
            count.update({outcome: 1, "all": 1, "both": int(on_cuda == "failed")})
    lines = ["| File | Passed | Failed | Skipped only here | Share | Of the rest, fail on CUDA |", "|---" * 6 + "|"]
    for name, count in sorted(counts.items()):
        share = f"{count['passed'] / count['all']:.1%}" if count["all"] else ""
        lines.append(
            f"| {name} | {count['passed']} | {count['failed']} | {count['skipped']} | {share} | {count['both']} |"
        )
    return "\n".join(lines)


def main():
    parser = argparse.ArgumentParser(description=__doc__, epilog="Other options go to pytest.", allow_abbrev=False)
    parser.add_argument("checkout", type=pathlib.Path, help="of JAX, at the installed version")
    parser.add_argument("--files", default=",".join(FILES), help="default: %(default)s")
    parser.add_argument("--output", type=pathlib.Path, default="jax_suite", help="a folder for each case's outcome")
    given, options = parser.parse_known_args()
    output, files = given.output.resolve(), given.files.split(",")
    output.mkdir(parents=True, exist_ok=True)
    ours = run(given.checkout, files, "thunkrt,cpu", output / "thunkrt.jsonl", options)
    rest = output / "not_passed.json"
    rest.write_text(json.dumps([case for case, (outcome, _) in ours.items() if outcome != "passed"]))
    print(table(ours, run(given.checkout, files, "cuda,cpu", output / "cuda.jsonl", options, rest)))


def pytest_configure(config):
    import jax
    import jax._src.test_util

    # JAX's flag for the kind of device under test. Without it, cases for a GPU skip on a platform they do not know.
    jax.config.update("jax_test_dut", "gpu")


def pytest_collection_modifyitems(items):
    if os.environ["SUITE_ONLY"]:
        wanted = set(json.loads(pathlib.Path(os.environ["SUITE_ONLY"]).read_text()))
        items[:] = [item for item in items if item.nodeid in wanted]


def pytest_runtest_logreport(report):
    if "PYTEST_XDIST_WORKER" not in os.environ and (report.when == "call" or not report.passed):
        with open(os.environ["SUITE_LOG"], "a") as log:
            print(json.dumps([report.nodeid, report.outcome, report.longreprtext[-3000:]]), file=log)


if __name__ == "__main__":
    main()
