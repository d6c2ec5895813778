"""What a plugin tells xsched about one accelerator API."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from xsched._queues.hw import HwCommand, HwQueue

if TYPE_CHECKING:
    import argparse

    from xsched.roofline import Roofline


class Shim(NamedTuple):
    """A file or folder, and the colon-separated variable that makes a program load it."""

    variable: str
    path: Path


class Meter(ABC):
    """Makes a platform's roofline for `xsched roofline`. Return one from `Platform.roofline`.

    Its docstring goes into the command's --help, and ends with an example.
    """

    def configure(self, parser: argparse.ArgumentParser) -> None:  # noqa: B027
        """Add the options that choose a device and its workloads."""

    @abstractmethod
    def measure(self, options: argparse.Namespace) -> Roofline:
        """Report a user's mistake by raising XschedError or OSError."""


class Platform(ABC):
    """One accelerator API. Return an instance from the `xsched_platforms` hook.

    Every `xsched` command imports every plugin, so import what is heavy inside the methods.
    """

    name: str
    max_level: int = 1
    simulated: bool = False
    opt_in: str | None = None
    """Why it is used only when the user names it with --platform, if that is so."""
    include_folder: Path | None = None
    """Headers that `xsched config --cflags` puts on the path, such as xsched/NAME/hal.h."""
    variables: Sequence[str] = ()
    """The XSCHED_ variables that it reads, so that a mistyped one is pointed out."""
    drivers: Sequence[tuple[str, str]] = ()
    """The start of a driver's file name, and its device's key, where the kernel does not know the
    device. `xsched top` counts a process that has loaded the file among that device's users."""
    is_layer: bool = False
    """Its shim sits in a loader and serves any driver, so it is offered even where none is seen."""
    libraries: Sequence[str] = ()
    """Globs for the files that a program loads when it uses this API. A job that has loaded one,
    and ends with nothing scheduled, says so."""
    is_loaded_unused: bool = False
    """Programs often load those files and never use them, so only a job that has missed the shim
    is taken to have gone round it."""
    way_round: str = "any that it gave went round the calls that the port describes"
    """What that line gives as the likely cause, and the cure."""
    other_apis: Mapping[str, str] = {}
    """Globs for the libraries of an API that could be brought under this one, each with the words
    that follow the program's name in such a line."""

    @abstractmethod
    def why_unavailable(self) -> str | None:
        """One line with the cause and the cure, or None when programs can use it here.

        `xsched run` asks this, so look for files and do not load the driver.
        """

    def inputs(self) -> Iterable[Path | str] | None:
        """The files or folders (each a Path) and the variables by which it chooses its shims.

        While these stay the same, `xsched run` starts a program without asking the plugin again,
        in a few milliseconds. What it gives to `xsched.build` or `xsched.ports` need not be
        listed. With None it is asked at every start.
        """
        return None

    def shims(self) -> Sequence[Shim]:
        """What schedules unmodified programs, built with `xsched.build` when first asked for.

        Raises XschedError if that fails. A platform written in Python alone has none.
        """
        return ()

    def shims_for(self, program: Path | None) -> Sequence[Shim]:
        """What `xsched run` asks, for a platform whose choice depends on the program's file."""
        return self.shims()

    def register(
        self, shims: Sequence[Shim], folder: Path
    ) -> tuple[Sequence[Shim], Sequence[Path]]:
        """Tells a loader of the shims by a manifest, in a folder such as ~/.local/share or /etc.

        Returns the shims that are needed then, and the files that it wrote.
        """
        return shims, ()

    def probe(self) -> Sequence[str] | None:
        """A tiny unmodified program's command line, which `xsched doctor` runs under the shim.

        It runs one command on the driver, and waits for it.
        """
        return None

    def hw_classes(self) -> tuple[type[HwQueue], type[HwCommand]] | None:
        """The classes with which a Python program puts this API's queues under an XQueue."""
        return None

    def roofline(self) -> Meter | None:
        """What gives `xsched roofline` this platform's ceilings and workloads."""
        return None

    def compile_flags(self) -> Sequence[str]:
        """What `xsched config --platform NAME --cflags` adds, to find the driver's header."""
        return ()

    def link_flags(self) -> Sequence[str]:
        """What `xsched config --platform NAME --libs` adds, to link the driver itself."""
        return ()
