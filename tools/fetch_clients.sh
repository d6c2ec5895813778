#!/bin/sh
# Fetches what tests/clients needs and does not have yet, on Debian 12.
#
#   tools/fetch_clients.sh [PYTHON]
#
# The other drivers go under build/clients, so that the machine's first platform stays as it is.
set -eu
python=${1:-.venv/bin/python}
folder=$(cd "$(dirname "$0")/.." && pwd)/build/clients
mkdir -p "$folder"
draft=$(mktemp -d "$folder/draft.XXXXXX")
trap 'rm -rf "$draft"' EXIT

# The last three are Rusticl's.
"$(dirname "$0")/require_packages.sh" piglit clblast-tests ffmpeg hashcat clinfo clpeak \
    libclc-15 libllvmspirvlib15 libclang-cpp15

if [ ! -d "$folder/rusticl" ]; then
    (cd "$draft" && apt-get download -qq mesa-opencl-icd)
    dpkg-deb -x "$draft"/mesa-opencl-icd_*.deb "$draft/rusticl"
    mv "$draft/rusticl" "$folder"
fi

# The tests must be those of the installed version.
version=$("$python" -c 'from importlib.metadata import version; print(version("pyopencl"))')
if [ ! -d "$folder/pyopencl-$version" ]; then
    "$python" -m pip download -q --no-deps --no-binary pyopencl "pyopencl==$version" -d "$draft"
    tar -xzf "$draft/pyopencl-$version.tar.gz" -C "$draft" "pyopencl-$version/test"
    mv "$draft/pyopencl-$version" "$folder"
fi

"$(dirname "$0")/fetch_drivers.sh"
if ! command -v micromamba >/dev/null; then
    echo "fetch_clients.sh: two drivers come from conda-forge: install micromamba" >&2
    exit 1
fi
[ -e "$folder/pocl7/etc/OpenCL/vendors/pocl.icd" ] ||
    micromamba create -q -y -p "$folder/pocl7" -c conda-forge pocl=7.1
[ -d "$folder/intel-cpu/etc/OpenCL/vendors" ] ||
    micromamba create -q -y -p "$folder/intel-cpu" -c conda-forge intel-opencl-rt
