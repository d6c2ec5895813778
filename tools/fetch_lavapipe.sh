#!/bin/sh
# Fetches a lavapipe that has sparse binding, which Debian 12's lacks, for the tests of swap.
set -eu
folder=$(cd "$(dirname "$0")/.." && pwd)/build/lavapipe
[ ! -e "$folder/lib/libvulkan_lvp.so" ] || exit 0
if ! command -v micromamba >/dev/null; then
    echo "fetch_lavapipe.sh: it comes from conda-forge: install micromamba" >&2
    exit 1
fi
micromamba create -q -y -p "$folder" -c conda-forge 'mesa-lavapipe>=25'
