"""Asks the kubelet what a pod is called, and what its spec asks of us."""

from __future__ import annotations

import logging
import time
from typing import Any, NamedTuple

from xsched._base.errors import XschedError
from xsched._base.paths import system_path
from xsched._server.kubernetes import DOMAIN, SHARE

_SOCKET = "/var/lib/kubelet/pod-resources/kubelet.sock"
_RETRIES_S = (0, 0.5, 2, 10, 30, 60)  # the kubelet may be restarting
_log = logging.getLogger("xsched")


class Pod(NamedTuple):
    name: str
    namespace: str
    class_name: str | None
    share: int | None


def describe_pod(pod: tuple[str, str]) -> Pod | None:
    """Given its uid and its ticket. The kubelet tells no uids, but that tells its holders apart."""
    uid, ticket = pod
    for pause_s in _RETRIES_S:
        time.sleep(pause_s)
        try:
            from xsched._server.kubernetes import api

            method, answer = "/v1.PodResourcesLister/List", "ListPodResourcesResponse"
            listed = api.call(system_path(_SOCKET), method, api.MESSAGES["Empty"](), answer)
        except (XschedError, ImportError) as error:
            _log.warning("cannot name the pod %s: %s", uid, error)
            continue
        if found := next(
            filter(None, (_if_holder(each, ticket) for each in listed.pod_resources)), None
        ):
            return found
    return None


def _if_holder(pod: Any, ticket: str) -> Pod | None:
    devices = {
        device: each.resource_name.removeprefix(f"{DOMAIN}/")
        for container in pod.containers
        for each in container.devices
        for device in each.device_ids
        if each.resource_name.startswith(f"{DOMAIN}/")
    }
    if ticket not in devices:
        return None
    share = min(list(devices.values()).count(SHARE), 100)
    class_name = min(set(devices.values()) - {SHARE}, default=None)
    return Pod(pod.name, pod.namespace, class_name, share or None)
