#!/bin/sh
# Fetches what tests/engines needs and does not have yet, on Debian 12.
#
# It is all unpacked under build/engines and not installed, so that no service of the machine's
# starts. The tests lay it over /usr in namespaces of their own.
set -eu
folder=$(cd "$(dirname "$0")/.." && pwd)/build/engines
mkdir -p "$folder"
draft=$(mktemp -d "$folder/draft.XXXXXX")
trap 'rm -rf "$draft"' EXIT

"$(dirname "$0")/require_packages.sh" iproute2 openssl
if ! command -v micromamba >/dev/null; then
    echo "fetch_engines.sh: Kubernetes and an old C library come from conda-forge: install micromamba" >&2
    exit 1
fi

if [ ! -d "$folder/root" ]; then
    wanted="podman crun conmon containerd runc containernetworking-plugins iptables busybox-static
        munge slurmctld slurmd slurm-client systemd musl"
    apt-get update -qq
    # shellcheck disable=SC2086
    lacking=$(apt-get install --simulate --no-install-recommends --no-upgrade $wanted |
        awk '$1 == "Inst" && $3 !~ /^\[/ { print $2 }')
    # shellcheck disable=SC2086
    (cd "$draft" && apt-get download -qq -o APT::Sandbox::User=root busybox-static musl $lacking)
    # As on the machine, where these are links into /usr.
    for name in bin sbin lib; do
        mkdir -p "$draft/root/usr/$name"
        ln -s "usr/$name" "$draft/root/$name"
    done
    for package in "$draft"/*.deb; do
        dpkg-deb --fsys-tarfile "$package" | tar -x --keep-directory-symlink -C "$draft/root"
    done
    mv "$draft/root" "$folder"
fi

if [ ! -x "$folder/kubernetes/bin/kubelet" ]; then
    micromamba create -q -y -p "$folder/kubernetes" -c conda-forge etcd \
        kubernetes-server=1.34 kubernetes-node=1.34 kubernetes-client=1.34
fi

# The jobs' image is made of these: a driver and a loader that run on glibc 2.28, and that glibc.
if [ ! -e "$folder/old/etc/OpenCL/vendors/pocl.icd" ]; then
    micromamba create -q -y -p "$folder/old" -c conda-forge pocl-cpu=7.1 ocl-icd sysroot_linux-64=2.28
fi
