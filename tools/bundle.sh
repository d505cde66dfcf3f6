#!/usr/bin/env bash
# ./bazelw run //:bundle -- DIR: gathers the CLI, tests, examples and benchmarks for a machine that has no Bazel.
# Files keep their paths, so tests run from DIR as they do from Bazel's runfiles. DIR/tools/run_bundle.sh runs them all.
set -euo pipefail
[[ $# == 1 ]] || { echo "usage: ./bazelw run //:bundle -- DIR" >&2; exit 2; }
out=$(cd "$BUILD_WORKING_DIRECTORY" && realpath -m "$1")
mkdir -p "$out/lib"
find -L . -type f -not -path './external/*' -not -path './bundle' | while read -r file; do
  case $file in
    ./_solib_*) install -m755 "$file" "$out/lib/" ;;
    *)
      mkdir -p "$out/$(dirname "$file")"
      if [[ $(head -c4 "$file" | tr -d '\0') == $'\x7fELF' && -x $file ]]; then
        strip -o "$out/$file" "$file"
        # Each binary looks for its libraries in the folder lib beside it.
        ln -sfnr "$out/lib" "$out/$(dirname "$file")/lib"
      else
        install -m"$(stat -Lc %a "$file")" "$file" "$out/$file"
      fi
      ;;
  esac
done
echo "Bundled in $out"
