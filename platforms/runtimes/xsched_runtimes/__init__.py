"""ONNX Runtime, OpenVINO and LiteRT, as Python programs use them. See docs/python.md."""
