#!/bin/sh
# Tries xsched on this machine's GPU in under nine minutes. It needs no network, and no make.
#
#   tools/test_gpu.sh FOLDER [API or PART]...
#
# FOLDER gets gpu-report.md and gpu-log.txt. See docs/testing-on-a-gpu.md.
set -eu
began=$(date +%s)
case ${1:--} in -*)
    echo "usage: tools/test_gpu.sh FOLDER [API or PART]..." >&2
    exit 1
    ;;
esac
mkdir -p "$1"
folder=$(cd "$1" && pwd)
shift
cd "$(dirname "$0")/.."
kit=$PWD/build/gpu-kit
: >"$folder/gpu-log.txt"

give_up() {
    tail -n 20 "$folder/gpu-log.txt" >&2
    echo "test-gpu: $1" | tee "$folder/gpu-report.md" >&2
    exit 1
}

# xsched gets an environment of its own, so that CUDA's clients keep theirs. The kit brings pip,
# since some systems' venv cannot.
install_from_kit() {
    "$1" -m venv --clear --without-pip "$venv" &&
        timeout 200 "$venv/bin/python" -I "$(ls "$kit"/wheels/pip-*.whl)/pip" install \
            --isolated --quiet --no-index --no-compile --no-cache-dir --find-links "$kit/wheels" '.[cuda]'
}

if [ -d "$kit" ]; then
    venv=$PWD/build/gpu-venv
    export CUDA_PYTHON="${CUDA_PYTHON:-${PYTHON:-python3}}"
    install_from_kit "${PYTHON:-python3}" >>"$folder/gpu-log.txt" 2>&1 ||
        give_up "xsched cannot be installed from the kit. Was that made for this version of Python?"
else
    venv=$PWD/.venv
    [ -x "$venv/bin/xsched" ] ||
        give_up "run 'make native' or 'make gpu-kit' first, on a machine with a network"
fi
# Ending a part that hangs may take some seconds more.
exec "$venv/bin/python" -E -m benchmarks.gpu --seconds $((began + 520 - $(date +%s))) "$folder" "$@"
