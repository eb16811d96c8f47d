#!/bin/bash
# Boots systemd in a root folder, in namespaces and a cgroup of its own, as a container would be.
# It prints systemd's process id, and ends it all when its own input ends. It needs root.
#
# Usage: SYSTEMD_UNIT_PATH=... boot.sh ROOT [FOLDER]...
# Each folder of this machine appears inside at the same path, read-only. Sockets under ROOT/run
# can be reached from outside. Status 77 means that this machine does not allow any of this.
set -euo pipefail

readonly namespaces=(--pid --mount --cgroup --net --ipc --uts --fork --kill-child)

enter_root() {
    local root=$1 folder device process
    read -r process _ < /proc/self/stat
    mount --bind "$root" "$root"
    cd "$root"
    mkdir -p dev proc run sys
    mount --bind run run
    for folder in "${@:2}"; do
        mkdir -p ".$folder"
        mount --bind -o ro "$folder" ".$folder"
    done

    # systemd tunes the kernel wherever it can, and the kernel is this machine's.
    mount -t proc proc proc
    mount --bind -o ro proc/sys proc/sys
    mount -t sysfs -o ro sysfs sys
    mount -t cgroup2 cgroup2 sys/fs/cgroup
    mount -t tmpfs -o mode=755 tmpfs dev
    for device in full null random urandom zero; do
        cp -a "/dev/$device" dev
    done
    mkdir dev/pts
    mount -t devpts -o newinstance,ptmxmode=666 devpts dev/pts
    ln -s pts/ptmx dev/ptmx

    pivot_root . .
    umount --lazy .
    echo "$process"
    exec env -i container=test SYSTEMD_UNIT_PATH="$SYSTEMD_UNIT_PATH" \
        setpriv --bounding-set -sys_boot,-sys_module,-sys_rawio,-sys_time /lib/systemd/systemd >&2
}

end_all() {
    kill -KILL "$child" || true
    wait "$child" 2>/dev/null || true
    until grep -qx 'populated 0' "$cgroup/cgroup.events"; do
        sleep 0.01
    done
    find "$cgroup" -depth -type d -delete
}

if (($$ == 1)); then
    enter_root "$@"
fi

hierarchy=$(findmnt --noheadings --first-only --types cgroup2 --output TARGET) || {
    echo "there is no cgroup2 file system" >&2
    exit 77
}
unshare "${namespaces[@]}" true || exit 77
cgroup=$(mktemp -d "$hierarchy$(sed -n 's/^0:://p' /proc/self/cgroup)/gpufeed-test-XXXXXX") || exit 77
chmod 755 "$cgroup"

(
    echo 0 > "$cgroup/cgroup.procs"
    exec unshare "${namespaces[@]}" "$0" "$@"
) &
child=$!
trap end_all EXIT
exec >&-
read -r _ || true
