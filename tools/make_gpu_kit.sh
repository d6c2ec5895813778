#!/bin/sh
# Gathers into build/gpu-kit what tools/test_gpu.sh needs on a machine that can fetch nothing.
#
#   tools/make_gpu_kit.sh [THE OTHER MACHINE'S VERSION OF PYTHON]
set -eu
cd "$(dirname "$0")/.."
tools/require_packages.sh libvulkan-dev glslc ocl-icd-opencl-dev libegl1 libgl1 libopengl0 libgles2 \
    libxext6
kit=build/gpu-kit
draft=$kit.draft
rm -rf $draft
mkdir -p $draft/bin $draft/include $draft/lib

cp -rL /usr/include/CL /usr/include/vulkan /usr/include/vk_video $draft/include
rm -f $draft/include/vulkan/*.hpp
cp "$(command -v glslc)" $draft/bin
# The two loaders, and what NVIDIA's Vulkan driver loads even where there is no screen.
for name in libvulkan.so.1 libOpenCL.so.1 libOpenCL.so libEGL.so.1 libGL.so.1 libOpenGL.so.0 \
    libGLESv2.so.2 libXext.so.6; do
    cp "$(cc -print-file-name=$name)" $draft/lib
done
ldd $draft/bin/* $draft/lib/* | awk '/=> \// && !/lib(c|m|dl|rt|pthread|gcc_s|stdc\+\+)\.so/ { print $3 }' |
    sort -u | xargs -r cp -t $draft/lib

packages=$(.venv/bin/python -c 'import tomllib
toml = tomllib.load(open("pyproject.toml", "rb"))
project = toml["project"]
print(*toml["build-system"]["requires"], *project["dependencies"], *project["optional-dependencies"]["cuda"])')
# shellcheck disable=SC2086
.venv/bin/pip download -q --disable-pip-version-check --only-binary=:all: -d $draft/wheels \
    ${1:+--python-version "$1"} pip $packages
rm -rf $kit
mv $draft $kit
du -sh $kit
