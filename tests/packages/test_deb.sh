#!/bin/bash
# Packs a build as a .deb, and looks at what is in it. test_release.sh installs one.
# Usage: test_deb.sh BUILD_FOLDER LIBRARY_FOLDER_NAME
set -euo pipefail

fixtures=$(dirname "$(realpath "$0")")/../fixtures
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cpack --config "$1/CPackConfig.cmake" -B "$work" -D CPACK_DEBIAN_COMPRESSION_TYPE=zstd
cd "$work"
dpkg-deb --raw-extract gpufeed_*.deb root
cd root

echo "It has each part, at the paths that the units name."
ls usr/include/gpufeed.h "usr/$2"/{libgpufeed.so.0,pkgconfig/gpufeed.pc} \
    "usr/$2/cmake/gpufeed/gpufeed-config.cmake" usr/lib/{sysusers,tmpfiles}.d/gpufeed.conf \
    usr/{lib/systemd/system,share/systemd/user}/gpufeed.{service,socket}
grep -Fx 'ExecStart="/usr/bin/gpufeed" serve --config "/etc/gpufeed/gpufeed.yaml"' \
    usr/lib/systemd/system/gpufeed.service
diff <(find etc -type f -printf '/%p\n') DEBIAN/conffiles
grep '^Depends:.* libuv1' DEBIAN/control
grep -Fx 'MIT License' usr/share/doc/gpufeed/copyright

echo "The library has the functions of the first release, at their version."
nm --dynamic --defined-only "usr/$2/libgpufeed.so.0" > symbols
grep -ohP '\bgf_\w+(?= \()' "$fixtures"/surface-0.1.0.json | while read -r function; do
    grep " T $function@@GPUFEED_1$" symbols
done

echo "The manual and the completion have every command and option."
PATH=$PWD/usr/bin:$PATH
groff -man -ww -Tascii -P-cbou -rLL=500n usr/share/man/man1/gpufeed.1 > manual 2> warnings
diff /dev/null warnings
# shellcheck source=/dev/null
source usr/share/bash-completion/completions/gpufeed

completions() (
    set +u
    COMP_WORDS=(gpufeed "$@")
    COMP_CWORD=$#
    _gpufeed gpufeed "${!#}"
    printf '%s\n' "${COMPREPLY[@]}"
)

diff <(completions ser) - <<< serve
diff <(completions serve --host) - <<< --host-memory
diff <(completions load ./data) - <<< ''
for command in $(gpufeed --help | awk '/^ / {print $1}'); do
    completions '' | grep -Fx "$command"
    options=$(gpufeed "$command" --help | awk '/^ +--/ {print $1}')
    diff <(completions "$command" -) - <<< "$options"
    diff <(awk -v command="$command" '/^ ? ? ?[^ ]/ {is_inside = $2 == command}
                                      is_inside && /^ +--/ {print $1}' manual) - <<< "$options"
done
