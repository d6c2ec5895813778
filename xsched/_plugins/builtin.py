"""Registers our own policies and commands, through the hooks that anyone else would use."""

from collections.abc import Iterable

from xsched import Command, Policy, hookimpl

_COMMANDS = {
    "run": "run a program under the scheduler",
    "list": "show the queues being scheduled",
    "top": "watch and steer each device's users, live",
    "hint": "change a running program's priority, share or deadline",
    "suspend": "hold a running program's queues",
    "resume": "let suspended queues go on",
    "level": "change how deeply a running program may be preempted",
    "policy": "show the policies, or switch to one",
    "enable": "schedule every later program, with no `xsched run`",
    "disable": "undo `xsched enable`",
    "rules": "show the rules of config.toml, and which each program got",
    "usage": "show who has used the devices, and for how long",
    "trace": "record a timeline for Perfetto",
    "metrics": "print counters in Prometheus's text format",
    "roofline": "tell whether work is bound by compute, by memory or by the host link",
    "env": "print the variables that schedule a program without `xsched run`",
    "cdi": "let containers ask for a class with one --device flag",
    "device-plugin": "let a Kubernetes node's pods ask for a class or a share",
    "slurm-prolog": "print what Slurm's task prolog needs to schedule a job",
    "doctor": "check the installation, and say how to mend it",
    "platforms": "show which accelerator APIs can be scheduled here",
    "server": "run, query or stop the server",
    "completion": "print the script with which a shell completes these commands",
    "help": "show this, or a command's options",
    "config": "print the compiler flags for the C API",
    "autogen": "make a plugin from a driver's header",
}


@hookimpl
def xsched_policies() -> Iterable[type[Policy]]:
    from xsched.policies import BUILT_IN

    return BUILT_IN


@hookimpl
def xsched_commands() -> Iterable[Command]:
    return [
        Command(name, text, f"xsched._cli.commands.{name.replace('-', '_')}")
        for name, text in _COMMANDS.items()
    ]
