"""The tests that every platform must pass. They need pytest, and a Rig: see docs/porting.md."""

from __future__ import annotations

import contextlib
import inspect
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import ClassVar

import pytest

from xsched._plugins import registry
from xsched._plugins.platform import Platform
from xsched._server.client import NoServerError, stop_server
from xsched.conformance._rig import NOT_CLAIMED, Rig

__all__ = ["Conformance", "Rig"]


@pytest.mark.parametrize("route", ["classes", "shim"])
class Conformance:
    """Checks a platform through its Python classes and through its shim, on a private server."""

    rig: ClassVar[type[Rig]]

    @pytest.fixture(scope="class")
    @classmethod
    def conformance_socket(cls) -> Iterator[Path]:
        with tempfile.TemporaryDirectory(prefix="xs-") as folder:
            socket = Path(folder, "socket")
            yield socket
            with contextlib.suppress(NoServerError):
                stop_server(socket)

    def test_commands_run_once_and_in_order(self, route: str, conformance_socket: Path) -> None:
        self._check("keeps_order", route, 1, conformance_socket)

    def test_launches_are_held_for_an_urgent_queue(
        self, route: str, conformance_socket: Path
    ) -> None:
        self._check("holds_launches", route, 1, conformance_socket)

    @pytest.mark.parametrize("level", [1, 2, 3])
    def test_preemption_loses_and_repeats_nothing(
        self, route: str, level: int, conformance_socket: Path
    ) -> None:
        self._check("survives_preemption", route, level, conformance_socket)

    @pytest.mark.parametrize("level", [2, 3])
    def test_the_level_stops_running_work(
        self, route: str, level: int, conformance_socket: Path
    ) -> None:
        self._check("stops_running_work", route, level, conformance_socket)

    def _platform(self) -> Platform | None:
        if self.rig.platform is None:
            return None
        platform = registry.choose("platform", self.rig.platform, registry.platforms())
        if why := platform.why_unavailable():
            pytest.skip(f"{platform.name} is unavailable: {why}")
        return platform

    def _check(self, check: str, route: str, level: int, socket: Path) -> None:
        platform = self._platform()
        command = [sys.executable, "-m", "xsched.conformance._checks", inspect.getfile(self.rig)]
        command += [self.rig.__name__, check, route, str(level)]
        if route == "shim":
            if not platform or not platform.shims():
                pytest.skip("this platform has no shim")
            if platform.max_level < level:
                pytest.skip(f"the shim does not claim Level {level}")
            run = ["run", "--platform", platform.name, "--level", str(level), "--"]
            command = [sys.executable, "-m", "xsched", *run, *command]
        variables = {"XSCHED_SOCKET": str(socket), "PYTHONPATH": os.pathsep.join(sys.path)}
        result = subprocess.run(
            command, env=os.environ | variables, capture_output=True, text=True, errors="replace"
        )
        if result.returncode == NOT_CLAIMED:
            pytest.skip(f"the HwQueue does not claim Level {level}")
        if result.returncode:
            pytest.fail(result.stderr or f"exit status {result.returncode}", pytrace=False)
