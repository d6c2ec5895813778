#!/bin/sh
# Fetches the Vulkan programs of tests/clients and of the benchmarks, and a current lavapipe.
#
#   tools/fetch_vulkan_clients.sh [PYTHON]
set -eu
python=${1:-.venv/bin/python}
folder=$(cd "$(dirname "$0")/.." && pwd)/build/clients
mkdir -p "$folder"

"$(dirname "$0")/require_packages.sh" ffmpeg mesa-vulkan-drivers vulkan-tools
"$python" -m pip install -q --disable-pip-version-check wgpu gguf
"$python" -m pip install -q --disable-pip-version-check --no-deps ncnn

if ! command -v micromamba >/dev/null; then
    echo "fetch_vulkan_clients.sh: Mesa and Node come from conda-forge: install micromamba" >&2
    exit 1
fi
"$(dirname "$0")/fetch_lavapipe.sh"
# Debian's ffmpeg is too old for this Mesa.
[ -x "$folder/mesa/bin/ffmpeg" ] ||
    micromamba create -q -y -p "$folder/mesa" -c conda-forge mesa-lavapipe 'ffmpeg>=8' \
        libvulkan-headers
[ -x "$folder/node/bin/node" ] || micromamba create -q -y -p "$folder/node" -c conda-forge nodejs=22

# conda-forge's llama.cpp has no Vulkan build, and this binding's has.
[ -d "$folder/llama/node_modules/@node-llama-cpp/linux-x64-vulkan" ] ||
    PATH="$folder/node/bin:$PATH" npm install --silent --prefix "$folder/llama" --ignore-scripts \
        --omit=optional node-llama-cpp@3.21.1 @node-llama-cpp/linux-x64-vulkan@3.21.1
