#!/usr/bin/env bash
# run_corpus.sh FOLDER [RUNNER_FLAG...]: runs every case under FOLDER, including those in its .tar.xz archives.
# The last line is "N passed, N failed". RUNNER names a runner that is already built.
set -euo pipefail
corpus=$(readlink -f "${1:?usage: run_corpus.sh FOLDER [RUNNER_FLAG...]}")
shift
if [[ -z ${RUNNER:-} ]]; then
  cd "$(dirname "$(readlink -f "$0")")/../.."
  ./bazelw build //tests/conformance:runner
  RUNNER=bazel-bin/tests/conformance/runner
fi
unpacked=$(mktemp -d)
trap 'rm -rf "$unpacked"' EXIT
find "$corpus" -name '*.tar.xz' -exec tar -xJf {} -C "$unpacked" \;
"$RUNNER" "$@" "$corpus" "$unpacked"
