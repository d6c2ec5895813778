"""Looks over all processes, and describes the unscheduled ones as the server does its queues."""

import contextlib
import os
import time
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from xsched._outsiders import drm, proc
from xsched._outsiders.use import Counter, Use
from xsched._plugins import registry
from xsched._server import processes

_PROC = Path("/proc")
_OUR_LIBRARY = "libxsched.so"
_SERVICE_UIDS = (range(1000), range(60001, 65536))  # as systemd hands them out
_Record = dict[str, Any]
_NO_QUEUE = {"state": "no queue", "why_unscheduled": "no queue on this server"}
_NO_SHIM = {"state": "unscheduled", "why_unscheduled": "not started under xsched"}
_UNKNOWN: _Record = {
    "scheduled": False,
    **dict.fromkeys(["id", "level", "priority", "ranked_by", "commands_completed"]),
    **dict.fromkeys(["busy_us", "busy_percent", "memory_bytes", "memory_cap_bytes"]),
    **dict.fromkeys(["job", "job_id", "job_memory_bytes"]),
}


class _Holdings(NamedTuple):
    vitals: proc.Vitals
    libraries: set[str]
    gpu_descriptors: dict[str, str]


def _drivers() -> dict[str, tuple[str, str]]:
    """The platform and the device's key, by the driver's library."""
    return {
        library: (platform.name, device)
        for platform in registry.platforms().values()
        for library, device in platform.drivers
    }


def uses_a_device(pid: int) -> bool:
    """Whether it has a device open or a driver loaded. False if we may not look."""
    folder = _PROC / str(pid)
    with contextlib.suppress(OSError):
        nodes = proc.open_devices(folder).values()
        has_gpu = any(node.startswith((*drm.NODES, "/dev/nvidia")) for node in nodes)
        return has_gpu or bool(proc.loaded(folder, _drivers()))
    return False


class Survey:
    """Each look gives `busy_percent` for the time since the one before."""

    def __init__(self, root: Path = _PROC) -> None:
        from xsched._outsiders.nvml import Nvml

        self.hidden = 0
        """How many processes of other people the last look was not allowed into."""
        self._root = root
        self._nvml = Nvml()
        self._drivers = _drivers()
        # Those of the machine or container, whatever this process has been confined to.
        self._cores = len(os.sched_getaffinity(1))
        self._holdings: dict[int, _Holdings] = {}
        self._engines: dict[tuple[int, str], Mapping[str, Counter]] = {}
        self._looked_us: int | None = None

    def look(self, listing: _Record) -> list[_Record]:
        """A row for each user of a device that has no queue in the server's answer to `list`."""
        queues, accounts = listing["queues"], listing["memory"]
        pids = {queue["pid"] for queue in queues}
        keys = {drm.pci_key(row["device"]): row["device"] for row in (*queues, *accounts)}
        self._scan()
        uses = sorted((use for use in self._uses() if use.pid not in pids), key=lambda u: u[:2])
        rows = {(use.pid, keys.get(use.device, use.device)): self._describe(use) for use in uses}
        # The server may know of a process's memory before, or without, any queue.
        with_queue = {(queue["pid"], queue["device"]) for queue in queues}
        for account in accounts:
            if (key := (account["pid"], account["device"])) not in with_queue:
                rows[key] = rows.get(key, _UNKNOWN) | account | _NO_QUEUE
        self._engines = {(use.pid, use.device): use.engines for use in uses}
        self._looked_us = proc.uptime_us()
        return [row | {"device": device} for (_, device), row in rows.items()]

    @property
    def refusals(self) -> list[str]:
        """What a driver would not tell the last look."""
        return self._nvml.refusals

    def blind_spots(self) -> list[str]:
        """Says what the last look could not see."""
        note = f"only root can tell whether other users' processes ({self.hidden}) use a device"
        return [*([f"{note} unscheduled"] if self.hidden else ()), *self.refusals]

    def _scan(self) -> None:
        """Reading a process's maps takes its lock, so it is spared that unless it has changed."""
        earlier, self._holdings, self.hidden = self._holdings, {}, 0
        for pid in map(int, filter(str.isdecimal, os.listdir(self._root))):
            folder = self._root / str(pid)
            try:
                vitals = proc.vitals(folder)
                if pid in earlier and earlier[pid].vitals == vitals:
                    self._holdings[pid] = earlier[pid]
                elif vitals.virtual_bytes and pid != os.getpid():  # not a zombie, nor the kernel
                    nodes = proc.open_devices(folder).items()
                    gpus = {number: node for number, node in nodes if node.startswith(drm.NODES)}
                    libraries = proc.loaded(folder, [*self._drivers, _OUR_LIBRARY])
                    self._holdings[pid] = _Holdings(vitals, libraries, gpus)
            except PermissionError:
                uid = processes.owner(pid) or 0
                self.hidden += uid != os.geteuid() and not any(uid in ids for ids in _SERVICE_UIDS)
            except OSError:
                continue

    def _uses(self) -> Iterator[Use]:
        # NVML gives the host's pids, which a container does not have.
        on_gpus = [use for use in self._nvml.uses() if (self._root / str(use.pid)).exists()]
        for pid, holdings in self._holdings.items():
            if holdings.gpu_descriptors:
                on_gpus += drm.uses(self._root / str(pid), holdings.gpu_descriptors)
        yield from on_gpus
        # A loader loads every driver, so the CPU's is no sign of use in a program on a GPU.
        elsewhere = {use.pid for use in on_gpus if use.busy_us != 0}
        for pid, (vitals, libraries, _) in self._holdings.items():
            found = (self._drivers[name] for name in self._drivers if name in libraries)
            for device, platform in {device: platform for platform, device in found}.items():
                if device != "cpu":
                    yield Use(pid, device, platform)
                elif pid not in elsewhere:
                    busy_us = vitals.cpu_us // self._cores
                    engines = {"cpu": Counter(busy_us, time.monotonic_ns() // 1000)}
                    yield Use(pid, device, platform, busy_us, vitals.resident_bytes, engines)

    def _percent(self, use: Use) -> float | None:
        before = self._engines.get((use.pid, use.device), {})
        percents = [
            100 * (now.busy - before[name].busy) / (now.clock - before[name].clock)
            for name, now in use.engines.items()
            if name in before and now.clock > before[name].clock
        ]
        # A script's short steps may each be seen only once. A new one did all its work just now.
        if not before and use.busy_us is not None and self._looked_us is not None:
            is_new = self._holdings[use.pid].vitals.started_us + proc.TICK_US > self._looked_us
            return 100 * use.busy_us / (proc.uptime_us() - self._looked_us) if is_new else None
        return max(percents, default=use.busy_percent)

    def _describe(self, use: Use) -> _Record:
        percent = self._percent(use)
        holdings = self._holdings.get(use.pid)
        has_shim = holdings is not None and _OUR_LIBRARY in holdings.libraries
        uid = processes.owner(use.pid)
        return _UNKNOWN | {
            "pid": use.pid,
            "uid": uid,
            "user": "?" if uid is None else processes.user_name(uid),
            "name": processes.program_name(use.pid),
            "command": processes.command_line(use.pid),
            "platform": use.platform,
            **(_NO_QUEUE if has_shim else _NO_SHIM),
            "busy_us": use.busy_us,
            "busy_percent": None if percent is None else round(min(max(percent, 0), 100), 1),
            "memory_bytes": use.memory_bytes,
        }
