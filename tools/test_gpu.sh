#!/bin/sh
# Runs benchmarks/gpu_report.py, with what is in build/gpu-kit if there is one. It fetches nothing.
set -eu
cd "$(dirname "$0")/.."
kit=$PWD/build/gpu-kit
python=.venv/bin/python

if [ -d "$kit" ]; then
    export PATH="$PATH:$kit/bin" CPATH="$kit/include" LIBRARY_PATH="$kit/lib"
    export LD_LIBRARY_PATH="${LD_LIBRARY_PATH:+$LD_LIBRARY_PATH:}$kit/lib"
    # Not in a virtual environment, since some systems can't make one.
    python=${PYTHON:-python3}
    site=$PWD/build/gpu-site
    rm -rf "$site"
    "$python" -m pip install -q --disable-pip-version-check --no-index --find-links "$kit/wheels" \
        --target "$site" '.[cuda]'
    export PYTHONPATH="$site" XSCHED="$site/bin/xsched-python"
elif ! $python -c 'import xsched' 2>/dev/null; then
    echo "test-gpu: run 'make native' or 'make gpu-kit' first, on a machine with a network" >&2
    exit 1
fi
exec "$python" benchmarks/gpu_report.py "$@"
