"""Stands in for a vendor's device plugin that lets several pods have one GPU."""

import threading
from pathlib import Path

from xsched._server.kubernetes import api

SOCKET = Path("/var/lib/kubelet/device-plugins/vendor.sock")


def watch():
    devices = [{"id": f"gpu-0::{number}", "health": "Healthy"} for number in range(8)]
    yield api.MESSAGES["ListAndWatchResponse"](devices=devices)
    threading.Event().wait()


def allocate(request):
    edits = {"envs": [{"key": "VISIBLE_GPUS", "value": "0"}]}
    return api.MESSAGES["AllocateResponse"](container_responses=[edits])


service = api.serve_plugin(SOCKET, watch, allocate)
offer = {"version": "v1beta1", "endpoint": SOCKET.name, "resource_name": "example.com/gpu"}
registration = api.MESSAGES["RegisterRequest"](**offer)
api.call(SOCKET.with_name("kubelet.sock"), "/v1beta1.Registration/Register", registration, "Empty")
service.wait_for_termination()
