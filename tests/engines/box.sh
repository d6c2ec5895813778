#!/bin/bash
# box.sh COMMAND...: runs it as root on a machine of its own, which goes when it ends.
#
# That has its own mounts, network, processes and control group. The engines of
# tools/fetch_engines.sh lie over /usr and /etc, whose changes are thrown away, as are /var, /run and
# /dev. The kernel's settings are read-only, but for those of the box's own network.
set -eu
engines=$(cd "$(dirname "$0")/../.." && pwd)/build/engines

if [ $$ != 1 ]; then
    group=$(findmnt --noheadings --first-only --types cgroup2 --output TARGET)/xsched-engines-$$
    mkdir "$group"
    remove_group() {
        while grep -q 'populated 1' "$group/cgroup.events"; do sleep 0.1; done
        find "$group" -depth -type d -exec rmdir {} +
    }
    trap remove_group EXIT
    # Not in the foreground, so that a signal to us ends the box, and the trap still runs.
    bash -c 'echo $$ > "$0/cgroup.procs"; exec "$@"' "$group" \
        unshare --mount --net --pid --ipc --uts --cgroup --fork --kill-child --mount-proc "$0" "$@" &
    box=$!
    trap 'kill -KILL $box' TERM INT
    wait $box
    exit
fi

mount -t tmpfs tmpfs /run
for folder in usr etc; do
    mkdir -p /run/layers/$folder/{changes,work}
    mount -t overlay overlay /$folder \
        -o "lowerdir=$engines/root/$folder:/$folder,upperdir=/run/layers/$folder/changes,workdir=/run/layers/$folder/work"
done

mkdir /run/dev
mount -t tmpfs -o mode=755 tmpfs /run/dev
cp -a /dev/{null,zero,full,random,urandom,tty,fd,stdin,stdout,stderr} /run/dev
mkdir /run/dev/{pts,shm}
mount -t devpts -o newinstance,ptmxmode=666 devpts /run/dev/pts
ln -s pts/ptmx /run/dev/ptmx
mknod /run/dev/kmsg c 1 3 # the kubelet insists on reading one; this is /dev/null
mount --move /run/dev /dev

mount -t tmpfs -o mode=755 tmpfs /var
mkdir -p /var/{lib,log,cache,spool,home} && mkdir -m 1777 /var/tmp && ln -s /run /var/run
mount --bind /proc/sys/net /proc/sys/net
mount --rbind /proc/sys /proc/sys
mount -o remount,bind,ro /proc/sys
umount --recursive --lazy /sys/fs/cgroup
mount -o remount,bind,ro /sys
mount -t cgroup2 cgroup2 /sys/fs/cgroup
ip link set lo up
hostname localhost

# The first process must reap the engines' orphans, which a shell does while it waits.
HOME=/var/home TMPDIR=/var/tmp "$@" &
wait $!
