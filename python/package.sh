#!/usr/bin/env bash
# ./bazelw run //python:package -- DIR: writes the whole Python package as DIR/thunkrt, for PYTHONPATH or a wheel.
set -euo pipefail
[[ $# == 1 ]] || { echo "usage: ./bazelw run //python:package -- DIR" >&2; exit 2; }
out=$(cd "$BUILD_WORKING_DIRECTORY" && realpath -m "$1")/thunkrt
mkdir -p "$out/lib"
cp -RL --no-preserve=mode python/thunkrt python/jax_plugins "$out/.."
# Each binary looks for its libraries in the folder lib beside it.
for binary in cli/thunkrt python/extension/_core.abi3.so; do
  packaging/install_binary.sh "$binary" "$out/${binary##*/}" lib
  for name in $(ldd "$binary" | awk '{ print $1 }'); do
    find -L _solib_* -name "${name##*/}" -exec install -t "$out/lib" {} +
  done
done
