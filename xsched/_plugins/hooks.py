"""The hooks that a plugin may implement. Entry points go in the group `xsched`."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING

import pluggy

if TYPE_CHECKING:
    from xsched._plugins.command import Command
    from xsched._plugins.platform import Platform
    from xsched._plugins.policy import Policy

hookimpl = pluggy.HookimplMarker("xsched")
_hookspec = pluggy.HookspecMarker("xsched")


@_hookspec
def xsched_platforms() -> Iterable[Platform]:
    """The accelerator APIs that this plugin adds."""
    return ()


@_hookspec
def xsched_policies() -> Iterable[type[Policy]]:
    """The policy classes that this plugin adds."""
    return ()


@_hookspec
def xsched_commands() -> Iterable[Command]:
    """The subcommands that this plugin adds to `xsched`."""
    return ()
