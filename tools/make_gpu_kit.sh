#!/bin/sh
# Gathers into build/gpu-kit what `make test-gpu` needs on a machine that can fetch nothing.
#
#   tools/make_gpu_kit.sh [THE OTHER MACHINE'S VERSION OF PYTHON]
set -eu
cd "$(dirname "$0")/.."
kit=build/gpu-kit
rm -rf $kit
mkdir -p $kit/bin $kit/include $kit/lib

cp -r /usr/include/CL /usr/include/vulkan /usr/include/vk_video $kit/include
cp "$(command -v glslc)" $kit/bin
for name in libvulkan libOpenCL; do
    cp "$(cc -print-file-name=$name.so.1)" $kit/lib
    cp $kit/lib/$name.so.1 $kit/lib/$name.so
done
ldd $kit/bin/glslc | awk '/shaderc|SPIRV|glslang/ { print $3 }' | xargs -r cp -t $kit/lib

packages=$(.venv/bin/python -c 'import tomllib
print(*tomllib.load(open("pyproject.toml", "rb"))["project"]["dependencies"])')
# shellcheck disable=SC2086
.venv/bin/pip download -q --disable-pip-version-check --only-binary=:all: -d $kit/wheels \
    ${1:+--python-version "$1"} $packages hatchling editables nvidia-cuda-runtime
du -sh $kit
