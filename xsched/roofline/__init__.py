"""The roofline model: attainable = min(peak, bandwidth x operations per byte)."""

from __future__ import annotations

import math
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from xsched._base.errors import XschedError

__all__ = ["Placement", "Roofline", "Workload"]

_FORMAT_VERSION = 1


@dataclass(frozen=True)
class Workload:
    """Some work, and the time that it took, in its roofline's unit."""

    name: str
    operations: float
    traffic: Mapping[str, float]
    """The bytes that it moves, by the name of the bandwidth that carries them."""
    latency: float

    def __post_init__(self) -> None:
        amounts = (self.operations, self.latency, *self.traffic.values())
        if not all(0 <= amount < math.inf for amount in amounts):
            raise XschedError(f"the work, traffic and time of {self.name} must be 0 or more")
        if not self.latency or not (self.operations or any(self.traffic.values())):
            raise XschedError(f"{self.name} does no work, or takes no time")


class Placement(NamedTuple):
    bound: str
    """"compute", or the name of the bandwidth that would take longest."""
    intensity: dict[str, float]
    """Operations for each byte, at each bandwidth that the workload uses."""
    attainable: float
    throughput: float
    efficiency: float
    """The least time that the bound allows, over the latency."""


@dataclass(frozen=True)
class Roofline:
    """A device's ceilings, and the workloads under them. Every rate is for one `unit` of time."""

    device: str
    compute: Mapping[str, float]
    """Operations, by kind of arithmetic, such as "scalar" and "vector"."""
    bandwidth: Mapping[str, float]
    """Bytes. Use the names "cache", "memory" and "link" where they fit."""
    workloads: Sequence[Workload] = ()
    unit: str = "s"
    """"s", or "cycle"."""
    arithmetic: str | None = None
    """The compute ceiling that the workloads are held to. None stands for the highest."""

    def __post_init__(self) -> None:
        rates = [*self.compute.values(), *self.bandwidth.values()]
        if not (self.compute and self.bandwidth and all(0 < rate < math.inf for rate in rates)):
            raise XschedError(f"{self.device} needs a compute ceiling and a bandwidth, all above 0")
        if self.arithmetic is not None and self.arithmetic not in self.compute:
            raise XschedError(f"{self.device} has no compute ceiling called {self.arithmetic!r}")
        for workload in self.workloads:
            if unknown := workload.traffic.keys() - self.bandwidth.keys():
                raise XschedError(f"{self.device} has no bandwidth called {min(unknown)!r}")

    @property
    def peak(self) -> float:
        return self.compute[self.arithmetic] if self.arithmetic else max(self.compute.values())

    def ridge(self, bandwidth: str) -> float:
        """The operations for each byte above which this bandwidth no longer binds."""
        return self.peak / self.bandwidth[bandwidth]

    def place(self, workload: Workload) -> Placement:
        # In times and not rates, so that a copy, which has no operations, is placed too.
        traffic = {name: size for name, size in workload.traffic.items() if size}
        times = {"compute": workload.operations / self.peak}
        times |= {name: size / self.bandwidth[name] for name, size in traffic.items()}
        bound = max(times, key=times.__getitem__)
        return Placement(
            bound,
            intensity={name: workload.operations / size for name, size in traffic.items()},
            attainable=workload.operations / times[bound],
            throughput=workload.operations / workload.latency,
            efficiency=times[bound] / workload.latency,
        )

    def describe(self) -> dict[str, Any]:
        """What `xsched roofline --json` prints."""
        return {
            "version": _FORMAT_VERSION,
            "device": self.device,
            "unit": self.unit,
            "peak": self.peak,
            "compute": dict(self.compute),
            "bandwidth": dict(self.bandwidth),
            "ridge": {name: self.ridge(name) for name in self.bandwidth},
            "workloads": [vars(work) | self.place(work)._asdict() for work in self.workloads],
        }

    def plot(self, path: str | os.PathLike[str]) -> None:
        """Draw it, in the format that the suffix names. This needs matplotlib."""
        from xsched.roofline._plot import Plot

        Plot(path).draw(self)
