#!/usr/bin/env bash
# run_bundle.sh [GOOGLETEST_FLAG...]: runs every test of a bundle, most of them side by side, and counts the results.
# WRAPPER, if set, goes before each test: WRAPPER="compute-sanitizer --error-exitcode 1".
set -uo pipefail
cd "$(dirname "$(readlink -f "$0")")/.." || exit
logs=$(mktemp -d)
trap 'rm -rf "$logs"' EXIT
run() {
  # shellcheck disable=SC2086
  { timeout "${TIMEOUT:-300}" ${WRAPPER:-} "$@" || echo "[  BROKEN  ] $1 ended with status $?"; } >"$logs/${1##*/}" 2>&1
}
# It looks for leaks in the free memory of the whole GPU, which other processes change.
alone=tests/library/library_test
for test in {tests,examples}/*/*_test; do
  [[ $test == "$alone" ]] || run "$test" "$@" &
done
wait
run "$alone" "$@"
# Everything but the lines of tests that passed.
grep -hvE '^\[(       OK |-{10}|={10}|  PASSED  | RUN      )\]|^(Running main|Note: |$)|: Skipped$|SKIPPED.*[^)]$' "$logs"/* || true
for log in "$logs"/*; do
  grep -q '^\[  BROKEN' "$log" && grep '^\[ RUN' "$log" | tail -n 1 | sed 's/^/last started: /'
done
count() { cat "$logs"/* | grep -cE "^\[ *$1 *\] .*\([0-9]+ ms\)$"; }
echo "$(count OK) passed, $(count FAILED) failed, $(count SKIPPED) skipped"
! grep -q '^\[  BROKEN' "$logs"/*
