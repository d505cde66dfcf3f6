"""clang_tidy.py CLANG_TIDY FILE...: lints C++ files with the flags that Bazel compiles them with.

Parsing headers takes most of the time, so the files of a folder are linted together, as one translation unit. That
asks that their file-local names differ; where they do not, the folder is linted file by file.
"""

import collections
import concurrent.futures
import json
import os
import pathlib
import subprocess
import sys
import tempfile

ROOT = pathlib.Path(__file__).resolve().parent.parent


def bazel(*arguments: str) -> str:
    command = [str(ROOT / "bazelw"), *arguments, "--ui_event_filters=-info", "--noshow_progress"]
    return subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout


def package_of(file: str) -> str:
    return str(next(folder for folder in pathlib.Path(file).parents if (ROOT / folder / "BUILD").exists()))


def compile_flags(packages: set[str]) -> dict[str, list[tuple[str, ...]]]:
    """The include and define flags of each source that this configuration builds."""
    targets = " + ".join(f"//{package}:all" for package in sorted(packages))
    actions = json.loads(bazel("aquery", "--output=jsonproto", f'mnemonic("CppCompile", {targets})'))
    flags = {}
    for action in actions.get("actions", []):
        words = action["arguments"]
        pairs = zip(words, words[1:], strict=False)
        kept: list[tuple[str, ...]] = [pair for pair in pairs if pair[0] in ("-iquote", "-isystem")]
        kept += [(word,) for word in words if word.startswith(("-I", "-D")) and "__" not in word]
        flags[words[words.index("-c") + 1]] = kept
    return flags


def main(clang_tidy: str, files: list[str]) -> int:
    flags = compile_flags({package_of(file) for file in files})
    execution_root = bazel("info", "execution_root").strip()
    folders = collections.defaultdict(list)
    for file in files:
        if file in flags:
            folders[os.path.dirname(file)].append(file)

    def lint(sources: list[str]) -> str:
        words = [word for flag in dict.fromkeys(flag for source in sources for flag in flags[source]) for word in flag]
        with tempfile.NamedTemporaryFile("w", suffix=".cc") as unit:
            unit.writelines(f'#include "{source}"  // NOLINT\n' for source in sources)
            unit.flush()
            command = [clang_tidy, "--quiet", f"--config-file={ROOT / '.clang-tidy'}", unit.name, "--", "-std=c++20"]
            result = subprocess.run([*command, *words], cwd=execution_root, capture_output=True, text=True)
        if "clang-diagnostic-error" in result.stdout and len(sources) > 1:
            return "".join(lint([source]) for source in sources)
        return result.stdout + result.stderr if result.returncode else ""

    with concurrent.futures.ThreadPoolExecutor(os.cpu_count()) as pool:
        findings = "".join(pool.map(lint, folders.values()))
    print(findings, end="")
    return 1 if findings else 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1], sys.argv[2:]))
