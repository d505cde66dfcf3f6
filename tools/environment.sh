#!/usr/bin/env bash
# environment.sh FILE: prints the folder of the conda environment that FILE describes, creating it when needed.
set -euo pipefail
file=$1
prefix=${XDG_CACHE_HOME:-$HOME/.cache}/thunkrt-build/env-$(sha256sum <"$file" | cut -c1-12)
if [[ ! -e $prefix/.complete ]]; then
  echo "Creating the environment of $file in $prefix" >&2
  rm -rf "$prefix"
  if command -v micromamba >/dev/null; then
    micromamba create -q -y -p "$prefix" -f "$file" >&2
  elif tool=$(command -v mamba || command -v conda); then
    "$tool" env create -q -p "$prefix" -f "$file" >&2
  else
    echo "thunkrt takes Bazel and its libraries from conda-forge: install micromamba, mamba or conda first." >&2
    exit 1
  fi
  touch "$prefix/.complete"
fi
echo "$prefix"
