"""A device plugin whose devices are classes and percents, and bring the shims into a pod."""

from __future__ import annotations

import hashlib
import threading
from collections.abc import Iterator
from typing import Any

from xsched._base.paths import system_path
from xsched._launch.containers import ContainerEdits
from xsched._queues.job import CLASS_VARIABLE, JOB_VARIABLE
from xsched._server.jobs.enclosures import TICKET_FOLDER
from xsched._server.kubernetes import DOMAIN, SHARE, api

_FOLDER = "/var/lib/kubelet/device-plugins"


class Resource:
    """One extended resource, offered to the kubelet until `close`.

    Its devices' ids come from `secret`, so that no pod can guess another's and pass for it.
    """

    def __init__(self, name: str, count: int, secret: bytes, edits: ContainerEdits) -> None:
        self._name, self._edits = name, edits
        seeds = (secret + f" {name} {number}".encode() for number in range(count))
        self._ids = [hashlib.sha256(seed).hexdigest()[:24] for seed in seeds]
        self._socket = system_path(f"{_FOLDER}/xsched-{name}.sock")
        self._is_closed = threading.Event()
        self._socket.unlink(missing_ok=True)
        self._service = api.serve_plugin(self._socket, self._watch, self._allocate)

    @property
    def is_forgotten(self) -> bool:
        """A kubelet that starts removes every plugin's socket, and waits for each to register."""
        return not self._socket.exists()

    def register(self) -> None:
        request = api.MESSAGES["RegisterRequest"](
            version="v1beta1", endpoint=self._socket.name, resource_name=f"{DOMAIN}/{self._name}"
        )
        kubelet = self._socket.with_name("kubelet.sock")
        api.call(kubelet, "/v1beta1.Registration/Register", request, "Empty")

    def close(self) -> None:
        self._is_closed.set()
        self._service.stop(None).wait()

    def _watch(self) -> Iterator[Any]:
        devices = [{"id": each, "health": "Healthy"} for each in self._ids]
        yield api.MESSAGES["ListAndWatchResponse"](devices=devices)
        self._is_closed.wait()

    def _allocate(self, request: Any) -> Any:
        responses = [self._edits_for(each.devices_ids) for each in request.container_requests]
        return api.MESSAGES["AllocateResponse"](container_responses=responses)

    def _edits_for(self, ids: list[str]) -> dict[str, object]:
        """The variables count only until the server has heard the same from the kubelet."""
        asked = {CLASS_VARIABLE: self._name}
        if self._name == SHARE:
            asked = {JOB_VARIABLE: f"0,utilization={min(len(ids), 100)}"}
        # Of the ticket only the name counts, which the pod can neither hide nor change.
        mounts = self._edits.mounts | {f"{TICKET_FOLDER}/{ids[0]}": self._edits.door}
        return {
            "envs": [{"key": k, "value": v} for k, v in (self._edits.variables | asked).items()],
            "mounts": [
                {"container_path": inside, "host_path": str(outside), "read_only": True}
                for inside, outside in mounts.items()
            ],
        }
