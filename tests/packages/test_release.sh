#!/bin/bash
# Installs each package as its user would, and does the main job with it. The wheel and the .deb
# go into a bare Debian 12 under a systemd of its own, so run this as root on Debian 12. The sdist
# and the last commit are built here, in new environments. It takes some minutes.
# Usage: test_release.sh FOLDER_OF_PACKAGES
set -euo pipefail

tests=$(dirname "$(dirname "$(realpath "$0")")")
packages=$(realpath "$1")
work=$(mktemp -d)
root=$work/root
trap 'rm -rf --one-file-system "$work"' EXIT
cd "$work"

say() {
    printf '\n==> %s\n' "$*"
}

inside() {
    nsenter --all --target "$systemd" env -i PATH=/usr/sbin:/usr/bin \
        DEBIAN_FRONTEND=noninteractive "$@"
}

expect() {
    diff <(echo "$1") <(inside "${@:2}")
}

boot_bare_debian() {
    say "Making a bare Debian 12"
    debootstrap --variant=minbase --include=python3-venv,systemd bookworm "$root" > /dev/null
    mkdir "$root/packages"
    cp "$packages"/*.{deb,whl} "$tests/packages/main_job.py" "$root/packages"

    # Once it has booted it has no network.
    pip download --quiet --python-version 3.11 --only-binary :all: --dest "$root/packages" \
        numpy pillow
    chroot "$root" sh -c 'apt-get update -qq && apt-get install -qq --download-only /packages/*.deb'

    coproc machine {
        SYSTEMD_UNIT_PATH=: exec "$tests/systemd/boot.sh" "$root"
    }
    boot=$!
    trap 'kill "$boot"; wait "$boot" || true; rm -rf --one-file-system "$work"' EXIT
    read -r systemd <&"${machine[0]}"
    until [[ -S $root/run/systemd/private ]]; do
        kill -0 "$boot"
        sleep 0.1
    done
    # The boot empties /tmp, so nothing else may begin before it is over.
    inside systemctl start multi-user.target
}

test_wheel() {
    say "The wheel, with none of the libraries that it was built with"
    inside python3 -m venv /venv
    inside /venv/bin/pip install --quiet --no-index --find-links /packages gpufeed pillow
    # apt and systemd need some of them, so those are hidden from the job instead.
    # shellcheck disable=SC2016
    expect /tmp/gpufeed-0/gpufeed.sock unshare --mount sh -ec '
        for library in $(find /usr/lib -type f |
                         grep -E "/lib(jansson|jpeg|protobuf-c|systemd|uring|uv|xxhash|yaml-0)\.so"); do
            mount --bind /dev/null "$library"
        done
        /venv/bin/python /packages/main_job.py /tmp/images
        /venv/bin/gpufeed stop'
}

test_deb() {
    local socket=/run/gpufeed/gpufeed.sock configuration=/etc/gpufeed/gpufeed.yaml
    local deb inode process
    deb=/packages/$(basename "$packages"/*.deb)

    say "The .deb serves from its socket"
    inside apt-get install -qq "$deb" > /dev/null
    expect enabled systemctl is-enabled gpufeed.socket
    expect "$socket" /venv/bin/python /packages/main_job.py /srv/images
    process=$(inside systemctl show --value --property MainPID gpufeed)
    expect gpufeed stat --format %U "/proc/$process"

    say "An upgrade restarts the daemon, and keeps the socket, the cache and the configuration"
    inode=$(inside stat --format %i "$socket")
    echo '# edited' >> "$root$configuration"
    inside gpufeed load /srv/images
    inside dpkg --install "$deb" > /dev/null
    expect active systemctl is-active gpufeed
    inside test ! -e "/proc/$process"
    expect "$inode" stat --format %i "$socket"
    expect '# edited' tail -1 "$configuration"
    inside gpufeed load /srv/images
    inside gpufeed status --json | grep -E '"bytes_read": 0\b'

    say "An upgrade over a bad configuration leaves the daemon running"
    process=$(inside systemctl show --value --property MainPID gpufeed)
    echo 'colour: blue' >> "$root$configuration"
    inside dpkg --install "$deb" > /dev/null
    expect "$process" systemctl show --value --property MainPID gpufeed
    sed -i '$d' "$root$configuration"

    say "A socket that was disabled stays so"
    inside systemctl --quiet disable --now gpufeed.socket
    inside dpkg --install "$deb" > /dev/null
    expect disabled systemctl is-enabled gpufeed.socket
    expect inactive systemctl is-active gpufeed.socket

    say "Purging stops the daemon and leaves none of its files"
    inside systemctl --quiet enable --now gpufeed
    inside dpkg --purge gpufeed > /dev/null
    expect inactive systemctl is-active gpufeed
    diff /dev/null <(inside find /etc /usr /var -name '*gpufeed*')
}

test_source() (
    say "pip install $1"
    python3 -m venv --clear environment
    environment/bin/pip install --quiet --no-cache-dir "$1" pillow
    export GPUFEED_SOCKET=$work/socket
    environment/bin/gpufeed serve --detach --idle-exit 60
    environment/bin/python "$tests/packages/main_job.py" images > /dev/null
    environment/bin/gpufeed stop
)

boot_bare_debian
test_wheel
test_deb
test_source "$packages"/*.tar.gz
test_source "git+file://$(dirname "$tests")"
say "Every package does the main job"
