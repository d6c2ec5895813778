#!/bin/sh
# Fetches the libraries that the ports in examples/ports are tested on, into build/ports.
#
#   tools/fetch_ports.sh [PYTHON]
set -eu
python=${1:-.venv/bin/python}
folder=$(cd "$(dirname "$0")/.." && pwd)/build/ports
mkdir -p "$folder"
draft=$(mktemp -d "$folder/draft.XXXXXX")
trap 'rm -rf "$draft"' EXIT

# onnx writes the model. With no dependencies, OpenVINO comes without its telemetry.
if [ ! -d "$folder/site" ]; then
    "$python" -m pip install -q --no-deps --target "$draft/site" openvino onnxruntime onnx protobuf
    mv "$draft/site" "$folder"
fi

# ONNX Runtime's wheel has the library, but no header. Its C API only ever grows.
if [ ! -d "$folder/onnxruntime-include" ]; then
    if ! command -v micromamba >/dev/null; then
        echo "fetch_ports.sh: ONNX Runtime's header comes from conda-forge: install micromamba" >&2
        exit 1
    fi
    micromamba create -q -y --no-deps -p "$draft/conda" -c conda-forge 'onnxruntime-cpp=1.24.*=*_cpu'
    header=$(find "$draft/conda/include" -name onnxruntime_c_api.h | head -n 1)
    cp -rL "$(dirname "$header")" "$draft/include"
    mv "$draft/include" "$folder/onnxruntime-include"
fi
