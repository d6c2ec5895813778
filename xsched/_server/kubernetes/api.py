"""The parts that we use of the kubelet's Device Plugin and Pod Resources services."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path
from typing import Any

import grpc
from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

from xsched._base.errors import XschedError

# Each field's number, name and type. A type in brackets is repeated.
_FIELDS: dict[str, list[tuple[int, str, Any]]] = {
    "Empty": [],
    "RegisterRequest": [(1, "version", str), (2, "endpoint", str), (3, "resource_name", str)],
    "Device": [(1, "id", str), (2, "health", str)],
    "ListAndWatchResponse": [(1, "devices", ["Device"])],
    "ContainerAllocateRequest": [(1, "devices_ids", [str])],
    "AllocateRequest": [(1, "container_requests", ["ContainerAllocateRequest"])],
    "Variable": [(1, "key", str), (2, "value", str)],  # as an entry of a map is sent
    "Mount": [(1, "container_path", str), (2, "host_path", str), (3, "read_only", bool)],
    "ContainerAllocateResponse": [(1, "envs", ["Variable"]), (2, "mounts", ["Mount"])],
    "AllocateResponse": [(1, "container_responses", ["ContainerAllocateResponse"])],
    "ContainerDevices": [(1, "resource_name", str), (2, "device_ids", [str])],
    "ContainerResources": [(2, "devices", ["ContainerDevices"])],
    "PodResources": [
        (1, "name", str),
        (2, "namespace", str),
        (3, "containers", ["ContainerResources"]),
    ],
    "ListPodResourcesResponse": [(1, "pod_resources", ["PodResources"])],
}
_PATIENCE_S = 10


def _define() -> dict[str, Any]:
    kinds = descriptor_pb2.FieldDescriptorProto
    file = descriptor_pb2.FileDescriptorProto(name="kubelet.proto", syntax="proto3")
    for message, fields in _FIELDS.items():
        described = file.message_type.add(name=message)
        for number, name, kind in fields:
            field = described.field.add(name=name, number=number, label=kinds.LABEL_OPTIONAL)
            if isinstance(kind, list):
                (kind,), field.label = kind, kinds.LABEL_REPEATED
            if isinstance(kind, str):
                field.type, field.type_name = kinds.TYPE_MESSAGE, f".{kind}"
            else:
                field.type = kinds.TYPE_BOOL if kind is bool else kinds.TYPE_STRING
    pool = descriptor_pool.DescriptorPool()
    pool.Add(file)
    return {
        name: message_factory.GetMessageClass(pool.FindMessageTypeByName(name)) for name in _FIELDS
    }


MESSAGES = _define()


def call(socket: Path, method: str, request: Any, answer: str) -> Any:
    """Calls one of the kubelet's methods, and returns its message of the type `answer`."""
    with grpc.insecure_channel(f"unix:{socket}", [("grpc.default_authority", "localhost")]) as line:
        try:
            reply = line.unary_unary(method)(request.SerializeToString(), _PATIENCE_S)
        except grpc.RpcError as error:
            raise XschedError(f"cannot ask the kubelet at {socket}: {error.details()}") from None
    return MESSAGES[answer].FromString(reply)


def serve_plugin(socket: Path, watch: Callable[[], Any], allocate: Callable[[Any], Any]) -> Any:
    """Starts a device plugin's service, and returns it for its `stop`."""
    from concurrent.futures import ThreadPoolExecutor

    def encode(message: Any) -> Any:
        return message.SerializeToString()

    methods = {
        "GetDevicePluginOptions": grpc.unary_unary_rpc_method_handler(lambda *_: b""),
        "ListAndWatch": grpc.unary_stream_rpc_method_handler(lambda *_: watch(), None, encode),
        "Allocate": grpc.unary_unary_rpc_method_handler(
            lambda request, _: allocate(request), MESSAGES["AllocateRequest"].FromString, encode
        ),
    }
    handler = grpc.method_handlers_generic_handler("v1beta1.DevicePlugin", methods)
    server = grpc.server(ThreadPoolExecutor(4), [handler])
    server.add_insecure_port(f"unix:{socket}")
    server.start()
    return server
