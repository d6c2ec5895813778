"""Finds plugins. One that fails is named, and the others go on."""

from __future__ import annotations

import contextlib
import functools
import pkgutil
from collections.abc import Iterable, Mapping
from typing import Any, TypeVar

import pluggy

from xsched._base.errors import UnknownNameError, XschedError
from xsched._base.terminal import warn
from xsched._plugins import hooks
from xsched._plugins.command import Command
from xsched._plugins.entry_points import entry_points
from xsched._plugins.platform import Platform
from xsched._plugins.policy import Policy

_Item = TypeVar("_Item")
failures: list[str] = []


def _report(plugin: str, problem: str) -> None:
    message = f"skipping the plugin {plugin}: {problem}"
    if message not in failures:
        failures.append(message)
        warn(message)


@functools.cache
def plugin_manager() -> pluggy.PluginManager:
    """This process's plugins. Call `register` on it to add one that has no entry point."""
    manager = pluggy.PluginManager("xsched")
    manager.add_hookspecs(hooks)
    # Ours come first, so that a clash of names is the stranger's.
    points = sorted(entry_points("xsched"), key=lambda point: not point[1].startswith("xsched."))
    for wanted_name, target in points:
        name = target if manager.has_plugin(wanted_name) else wanted_name
        try:
            manager.register(pkgutil.resolve_name(target if ":" in target else f"{target}:"), name)
            manager.check_pending()
        except Exception as error:
            manager.set_blocked(name)
            _report(name, f"{type(error).__name__}: {error}")
    return manager


def _call(hook: str, without: Iterable[object]) -> dict[str, Any]:
    found = {}
    # pluggy calls the latest plugin first.
    for offered in reversed(plugin_manager().subset_hook_caller(hook, without)()):
        for item in offered:
            if item.name in found:
                raise XschedError(f"the name {item.name} is taken")
            found[item.name] = item
    return found


def _collect(hook: str) -> dict[str, Any]:
    with contextlib.suppress(Exception):
        return _call(hook, without=())
    # pluggy does not say whose fault it was, so they are let in one at a time.
    implementations = getattr(plugin_manager().hook, hook).get_hookimpls()
    found: dict[str, Any] = {}
    left_out = [implementation.plugin for implementation in implementations]
    for implementation in implementations:
        others = [plugin for plugin in left_out if plugin is not implementation.plugin]
        try:
            found, left_out = _call(hook, without=others), others
        except Exception as error:
            _report(implementation.plugin_name, f"{type(error).__name__}: {error}")
    return found


def platforms() -> dict[str, Platform]:
    return _collect("xsched_platforms")


def policies() -> dict[str, type[Policy]]:
    return _collect("xsched_policies")


def commands() -> dict[str, Command]:
    return _collect("xsched_commands")


def choose(what: str, name: str, choices: Mapping[str, _Item]) -> _Item:
    for known, item in choices.items():
        if known.casefold() == name.casefold():
            return item
    raise UnknownNameError(f"no {what} is called {name!r}: choose from {', '.join(choices)}")


def why_unavailable(platform: Platform) -> str | None:
    try:
        return platform.why_unavailable()
    except Exception as error:
        return f"its plugin failed: {type(error).__name__}: {error}"
