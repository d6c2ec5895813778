"""Registers our own policies and commands, through the hooks that anyone else would use."""

from collections.abc import Iterable

from xsched import Command, Policy, hookimpl

_COMMANDS = {
    "run": "run a program under the scheduler",
    "list": "show the queues being scheduled",
    "platforms": "show which accelerator APIs can be scheduled here",
    "server": "run, query or stop the server",
    "config": "print the compiler flags for the C API",
    "autogen": "make a plugin from a driver's header",
}


@hookimpl
def xsched_policies() -> Iterable[type[Policy]]:
    from xsched.policies import BUILT_IN

    return BUILT_IN


@hookimpl
def xsched_commands() -> Iterable[Command]:
    return [Command(name, text, f"xsched._commands.{name}") for name, text in _COMMANDS.items()]
