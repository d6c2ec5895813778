"""The keys of devices that the tests cannot run on. The runtimes' objects are imitations."""

import sys
from types import SimpleNamespace

import pytest
from xsched_runtimes import _helpers

from tests.support import run


class Imitation(SimpleNamespace):
    __hash__, __eq__ = object.__hash__, object.__eq__


@pytest.mark.parametrize(
    ("providers", "key"),
    [
        ({"Azure": {}}, "cpu"),
        ({"Tensorrt": {"device_id": "1"}, "CUDA": {}}, "cuda:3"),
        ({"OpenVINO": {"device_type": "NPU"}}, "openvino:NPU"),
        ({"OpenVINO": {"device_type": "CPU_FP32"}}, "cpu"),
        ({"OpenVINO": {"device_type": "AUTO:GPU.1,CPU"}}, "openvino:GPU.1"),
        ({"QNN": {"backend_path": "/cpu/libQnnHtp.so"}}, "qnn:npu"),
        ({"QNN": {"backend_type": "cpu"}}, "cpu"),
        ({"VitisAI": {}}, "onnxruntime:VitisAI:0"),
    ],
)
def test_a_session_is_on_its_first_accelerator(monkeypatch, providers, key):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "2, 3")
    names = [f"{name}ExecutionProvider" for name in (*providers, "CPU")]
    session = Imitation(get_providers=lambda: names, get_provider_options=dict)
    _helpers.note_providers(session, names, list(providers.values()))
    assert _helpers.session_device(session) == key


def test_a_request_follows_auto_from_the_cpu_to_its_device():
    answers = iter([["(CPU)"], ["GPU.0"]])
    model = Imitation(get_property=lambda name: next(answers))
    request = Imitation(get_compiled_model=lambda: model)
    assert [_helpers.request_device(request) for _ in range(3)] == ["cpu", *["openvino:GPU"] * 2]
    answers = iter(["NPU"])
    assert _helpers.request_device(Imitation(**vars(request))) == "openvino:NPU"


def test_litert_follows_its_delegate_or_accelerator():
    _helpers.note_delegate(coral := Imitation(), "/usr/lib/libedgetpu.so.1", {"device": "usb:1"})
    assert _helpers.interpreter_device(Imitation(_delegates=[coral])) == "litert:edgetpu:usb:1"
    _helpers.note_accelerators(model := Imitation(), None, Imitation(hardware_accelerators=5))
    assert _helpers.model_device(model) == "litert:npu"


def test_a_port_of_the_c_api_keeps_its_name(tmp_path, monkeypatch):
    (tmp_path / "port.py").write_text(
        "from xsched import hookimpl\nfrom xsched.ports import GeneratedPlatform, Path\n"
        "@hookimpl\ndef xsched_platforms(): return [GeneratedPlatform('openvino', Path('none'))]"
    )
    (tmp_path / "port-1.dist-info").mkdir()
    (tmp_path / "port-1.dist-info/entry_points.txt").write_text("[xsched]\nopenvino = port\n")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    result = run(
        sys.executable, "-c", "import xsched._plugins.registry as r; print(*r.platforms())"
    )
    assert {"openvino", "openvino-python", "onnxruntime"} <= set(result.stdout.split())
    assert not result.stderr
