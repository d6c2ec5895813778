"""A process's use of GPUs, from the kernel's "DRM client usage stats" in /proc/PID/fdinfo."""

import contextlib
import re
import struct
import time
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

from xsched._outsiders.use import Counter, Use

_ROCM_NODE = "/dev/kfd"
NODES = ("/dev/dri/", "/dev/accel/", _ROCM_NODE)
_UNITS = {"KiB": 1 << 10, "MiB": 1 << 20}
_INTEL = 0x8086


def uses(folder: Path, descriptors: Mapping[str, str]) -> Iterator[Use]:
    """Leaves out a device that it has only opened, as each program does that lists devices."""
    # Duplicates of a descriptor show the same client.
    clients: dict[tuple[str, str], dict[str, dict[str, str]]] = defaultdict(dict)
    for descriptor, node in descriptors.items():
        with contextlib.suppress(OSError):
            text = (folder / "fdinfo" / descriptor).read_text(errors="replace")
            keys = dict(re.findall(r"(?m)^drm-([^\s:]+):[ \t]*(.*)", text))
            if "driver" in keys:
                device = f"pci:{keys['pdev']}" if "pdev" in keys else f"drm:{keys['driver']}"
                clients[device, keys["driver"]][keys.get("client-id", node)] = keys
    for (device, driver), found in clients.items():
        use = _add_up(Use(int(folder.name), device, driver), list(map(_numbers, found.values())))
        if not use.memory_bytes and not any(engine.busy for engine in use.engines.values()):
            continue
        # ROCm's work goes round the kernel's scheduler, whose counters therefore leave it out.
        is_uncounted = driver == "amdgpu" and _ROCM_NODE in descriptors.values()
        yield use._replace(busy_us=None, engines={}) if is_uncounted else use


def _numbers(keys: Mapping[str, str]) -> dict[str, int]:
    matches = {key: re.fullmatch(r"(\d+) *(\w*)\s*", text) for key, text in keys.items()}
    return {key: int(m[1]) * _UNITS.get(m[2], 1) for key, m in matches.items() if m}


def _under(prefix: str, numbers: Mapping[str, int]) -> dict[str, int]:
    return {key.removeprefix(prefix): n for key, n in numbers.items() if key.startswith(prefix)}


def _add_up(use: Use, clients: Iterable[Mapping[str, int]]) -> Use:
    now_ns = time.monotonic_ns()
    engines: dict[str, Counter] = {}
    timed: set[str] = set()
    sizes: list[int] = []
    for numbers in clients:
        times = _under("engine-", numbers)
        counters = {name: (ns, now_ns) for name, ns in times.items() if "capacity-" not in name}
        timed |= counters.keys()
        for name, clock in _under("total-cycles-", numbers).items():
            counters.setdefault(name, (numbers.get(f"cycles-{name}", 0), clock))
        for name, (busy, clock) in counters.items():
            earlier = engines[name].busy if name in engines else 0
            engines[name] = Counter(earlier + busy // (times.get(f"capacity-{name}") or 1), clock)
        # "memory" is the old name of "resident", and some drivers give both.
        resident = _under("memory-", numbers) | _under("resident-", numbers)
        totals = [n for name, n in _under("total-", numbers).items() if "cycles-" not in name]
        sizes += resident.values() or totals  # amdxdna tells only what is allocated
    return use._replace(
        busy_us=max((engines[name].busy // 1000 for name in timed), default=None),
        memory_bytes=sum(sizes) if sizes else None,
        engines=engines,
    )


def pci_key(key: str) -> str | None:
    """The PCI address that AMD's and Intel's drivers pack into a device's UUID, as a key."""
    if not re.fullmatch(r"uuid:[0-9a-f]{32}", key):
        return None
    uuid = bytes.fromhex(key.removeprefix("uuid:"))
    vendor, *address = struct.unpack("<H4xHBBB5x", uuid)
    if vendor != _INTEL:
        address = list(struct.unpack("<4I", uuid))
    return "pci:{:04x}:{:02x}:{:02x}.{:x}".format(*address)
