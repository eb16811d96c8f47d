#!/bin/bash
# Puts into a repaired wheel the licence of each library that it carries, from the system's package.
# Usage: add_notices.sh WHEEL, with a `python` that has the package `wheel`
set -euo pipefail

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
python -m wheel unpack --dest "$work" "$1" > /dev/null
root=$(echo "$work"/*)
notices=$root/gpufeed/notices
mkdir -p "$notices/common-licenses"

for library in "$root"/gpufeed.libs/*; do
    # auditwheel puts a hash into the name of each copy.
    original=$(basename "$library" | sed -E 's/-[0-9a-f]{8}\././')
    package=$(dpkg-query --search "*/$original" | sed -n '1s/:.*//p')
    cp "/usr/share/doc/$package/copyright" "$notices/${original%%.so*}.copyright"
done

# Debian's notices point to the long licences rather than quote them.
grep -ohP '/usr/share/common-licenses/[\w.-]*\w' "$notices"/*.copyright | sort -u |
    xargs cp --target-directory "$notices/common-licenses"

python -m wheel pack --dest-dir "$(dirname "$1")" "$root" > /dev/null
