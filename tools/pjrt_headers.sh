#!/usr/bin/env bash
# pjrt_headers.sh VERSION: prints a folder with the headers of PJRT from that release of TensorFlow, fetching them when needed.
set -euo pipefail
root=$(dirname "$(readlink -f "$0")")/..
folder=${XDG_CACHE_HOME:-$HOME/.cache}/thunkrt-build/pjrt-$1
if [[ ! -d $folder ]]; then
  python=$("$root/tools/environment.sh" "$root/python/environment.yml")/bin/python
  work=$(mktemp -d "$folder.XXXXXX")
  trap 'rm -rf "$work"' EXIT
  # The headers are the same for every platform.
  "$python" -m pip download -q --no-deps --no-cache-dir --only-binary :all: --platform manylinux_2_27_x86_64 \
    -d "$work" "tensorflow-cpu==$1" >&2
  "$python" -c '
import sys, zipfile
wheel = zipfile.ZipFile(sys.argv[1])
wheel.extractall(sys.argv[2], [name for name in wheel.namelist() if name.startswith("tensorflow/include/xla/pjrt/c/")])
' "$work"/*.whl "$work"
  mv -T "$work/tensorflow/include" "$folder"
fi
echo "$folder"
