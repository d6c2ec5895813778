"""Tells which pod, container, Slurm job or systemd service a process is in.

It goes by what the kernel and the engines' own processes say, and never by the program's word. The
engines may run without control groups, so each has a second sign.
"""

from __future__ import annotations

import functools
import itertools
import os
import re
from collections.abc import Sequence
from typing import NamedTuple

from xsched._server import processes
from xsched._server.jobs.ancestry import Ancestor, ancestry

TICKET_FOLDER = "/run/xsched-ticket"
"""In a pod. The name of what is mounted there is that of a device which the kubelet gave it."""
_POD_UID = r"[0-9a-f]{8}(?:[-_]?[0-9a-f]{4}){3}[-_]?[0-9a-f]{12}"
_POD_CGROUP = re.compile(rf"[/-]pod({_POD_UID})(?:\.slice)?/")
_POD_MOUNT = re.compile(rf"/pods/({_POD_UID})/(?:etc-hosts|containers/)")
_TICKET_MOUNT = re.compile(rf" {TICKET_FOLDER}/(\w+) ")
_CONTAINER_CGROUP = re.compile(
    r"/(?:libpod-|docker[-/]|crio-|cri-containerd-|nerdctl-)([0-9a-f]{64})|/lxc\.payload\.([^/]+)"
)
_SLURM_CGROUP = re.compile(r"slurm.*/job_(\d+)(?:/|$)")
_SLURM_STEP = re.compile(r"slurmstepd: \[(\d+)\.")
_SUPERVISORS = re.compile(r"conmon|containerd-shim.*|slurmstepd|systemd")
# Services whose processes are many people's, or a desktop's.
_HOSTING_SERVICES = re.compile(
    r"(user@.*|sshd?(@.*)?|crond?|cronie|anacron|atd|(serial-|container-)?getty@.*|slurmd"
    r"|display-manager|gdm3?|sddm|lightdm|dbus.*|docker|containerd|kubelet|.*-terminal-server"
    r"|org\.gnome\.Shell.*|plasma-.*|wayland-wm@.*)\.service"
)


class Enclosure(NamedTuple):
    kind: str
    id: str
    name: str
    depth: int
    """How many of the ancestry, from the process on, are inside it."""
    ticket: str | None = None


def enclosures(ancestors: Sequence[Ancestor], is_guest: bool) -> list[Enclosure]:
    """The outer first. `is_guest` says that it came by the containers' socket.

    One that the server is in too is no job: to that server it is the machine.
    """
    found = _all_of(ancestors, is_guest)
    return [each for each in found if each.kind == "service" or each[:2] not in _our_own()]


@functools.cache
def _our_own() -> set[tuple[str, str]]:
    ours = _all_of(ancestry(os.getpid()), is_guest=False, reads_mounts=True)
    return {(each.kind, each.id) for each in ours if each.kind != "slurm"}


def _all_of(
    ancestors: Sequence[Ancestor], is_guest: bool, reads_mounts: bool = False
) -> list[Enclosure]:
    if not ancestors:
        return []
    process = ancestors[0]
    cgroups = sorted(processes.cgroups(process.pid))
    inside = itertools.takewhile(lambda each: not _SUPERVISORS.fullmatch(each.name), ancestors)
    depth = max(len(list(inside)), 1)
    is_apart = is_guest or reads_mounts or len(process.pids) > 1
    box = _pod(process, cgroups, is_apart, depth) or _container(ancestors, cgroups, depth)
    if not box and is_guest:
        box = _nameless_container(ancestors)
    found = [each for each in (_slurm_job(ancestors, cgroups), box) if each]
    return found or _service(ancestors[:depth], cgroups)


def _search(pattern: re.Pattern[str], texts: Sequence[str]) -> str | None:
    found = next(filter(None, map(pattern.search, texts)), None)
    return found and found[found.lastindex or 0]


def _pod(process: Ancestor, cgroups: list[str], is_apart: bool, depth: int) -> Enclosure | None:
    uid = _search(_POD_CGROUP, cgroups)
    mounts = [processes.mounts(process.pid)] if uid or is_apart else []
    if not (uid := uid or _search(_POD_MOUNT, mounts)):
        return None
    uid = uid.replace("_", "-")
    return Enclosure("pod", uid, f"pod-{uid[:8]}", depth, _search(_TICKET_MOUNT, mounts))


def _option(words: Sequence[str], *flags: str) -> str | None:
    return next((value for flag, value in itertools.pairwise(words) if flag in flags), None)


def _container(ancestors: Sequence[Ancestor], cgroups: list[str], depth: int) -> Enclosure | None:
    """Podman's monitor knows the container's name. Docker's knows only its id."""
    known = _search(_CONTAINER_CGROUP, cgroups)
    # The outermost, since a process in the container could call itself anything.
    for count, each in reversed(list(enumerate(ancestors))):
        if count and each.name.startswith(("conmon", "containerd-shim")):
            number = _option(each.words, "-c", "--cid", "-id")
            if number and known in (None, number):
                name = _option(each.words, "-n", "--name") or number[:12]
                return Enclosure("container", number, name, count)
    if not known:
        return None
    return Enclosure("container", known, known[:12] if len(known) == 64 else known, depth)


def _nameless_container(ancestors: Sequence[Ancestor]) -> Enclosure:
    """Of an engine that we do not know. Its first process stands for it."""
    inside = list(itertools.takewhile(lambda each: len(each.pids) > 1, ancestors)) or ancestors[:1]
    first = inside[-1]
    return Enclosure("container", "{}.{}".format(*first.identity), first.name, len(inside))


def _slurm_job(ancestors: Sequence[Ancestor], cgroups: list[str]) -> Enclosure | None:
    for count, each in enumerate(ancestors):
        step = _SLURM_STEP.match(each.words[0])
        if step and count and each.uid in (0, os.geteuid()):
            return Enclosure("slurm", step[1], f"slurm-{step[1]}", count)
    number = _search(_SLURM_CGROUP, cgroups)
    return Enclosure("slurm", number, f"slurm-{number}", len(ancestors)) if number else None


def _service(inside: Sequence[Ancestor], cgroups: list[str]) -> list[Enclosure]:
    for path in cgroups:
        units = [
            part for part in path.split("/") if part.endswith((".service", ".scope", ".slice"))
        ]
        if not units or not units[-1].endswith(".service"):
            continue
        is_hosting = _HOSTING_SERVICES.fullmatch(units[-1]) or "session.slice" in units
        if is_hosting or any(each.is_session for each in inside):
            return []
        return [Enclosure("service", "/".join(units), units[-1], len(inside))]
    return []
