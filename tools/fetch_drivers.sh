#!/bin/sh
# Unpacks more real drivers under build/clients, so that the machine's first platform stays as it is.
set -eu
folder=$(cd "$(dirname "$0")/.." && pwd)/build/clients
mkdir -p "$folder"
draft=$(mktemp -d "$folder/draft.XXXXXX")
trap 'rm -rf "$draft"' EXIT

unpack() {
    name=$1
    shift
    [ ! -d "$folder/$name" ] || return 0
    (cd "$draft" && apt-get download -qq "$@")
    for package in "$draft"/*.deb; do
        dpkg-deb -x "$package" "$draft/$name"
        rm "$package"
    done
    mv "$draft/$name" "$folder"
}

# Oclgrind names itself to no loader, so it can be installed. The rest are what Intel's compiler needs.
"$(dirname "$0")/require_packages.sh" gdb oclgrind libigc1 libigdfcl1 libigdgmm12
unpack intel-gpu intel-opencl-icd
unpack swiftshader chromium-common
"$(dirname "$0")/fetch_lavapipe.sh"
