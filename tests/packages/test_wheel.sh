#!/bin/bash
# A repaired wheel needs no library but those that every Linux has, holds the licences of those
# that it carries, and does the main job.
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

require() {
    if [[ ! -s $1 ]]; then
        echo "The wheel lacks ${1#site/}." >&2
        exit 1
    fi
}

notices=site/gpufeed/notices
require site/gpufeed-*.dist-info/licenses/LICENSE
# The first two are linked statically.
for library in libarchive libhdf5 site/gpufeed.libs/*; do
    name=$(basename "$library")
    require "$notices/${name%-*.so*}.copyright"
done
grep -ohP 'common-licenses/[\w.-]*\w' "$notices"/*.copyright | while read -r licence; do
    require "$notices/$licence"
done

# shellcheck disable=SC2016
if ! readelf --dynamic "$program" | grep -F '$ORIGIN/../../nvidia/libnvcomp/lib64' > /dev/null; then
    echo "The program would not find the nvCOMP that pip installs." >&2
    exit 1
fi

export GPUFEED_SOCKET=$work/socket PYTHONPATH=$work/site
"$program" serve --detach --idle-exit 60
trap '"$program" stop; rm -rf "$work"' EXIT
python "$here/main_job.py" images > /dev/null
