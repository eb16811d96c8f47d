#!/bin/bash
# A repaired wheel needs no library but those that every Linux has, and does the main job.
# Usage: test_wheel.sh WHEEL, with a `python` that has pip, NumPy and Pillow
set -euo pipefail

here=$(dirname "$(realpath "$0")")
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
python -m pip install --quiet --no-deps --no-compile --target "$work/site" "$1"
cd "$work"

program=$work/site/gpufeed/bin/gpufeed
ldd "$program" site/gpufeed/_core.abi3.so > libraries
if grep -F '=>' libraries | grep -vE "=> $work/site/|^\s*lib(c|m|z|gcc_s|stdc\+\+)\.so"; then
    echo "The wheel does not carry those libraries." >&2
    exit 1
fi

export GPUFEED_SOCKET=$work/socket PYTHONPATH=$work/site
"$program" serve --detach --idle-exit 60
trap '"$program" stop; rm -rf "$work"' EXIT
python "$here/main_job.py" images > /dev/null
