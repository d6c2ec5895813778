"""The jobs that the server knows. One lasts while it has a member, or its first process lives."""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from xsched._server import processes
from xsched._server.jobs.origins import Origin
from xsched._server.table import numbers

if TYPE_CHECKING:
    from xsched._server.queues import Process

# The key of `xsched list --json` under which each kind of enclosure gives its name.
_FIELD_OF_KIND = {"container": "container", "pod": "pod", "slurm": "slurm_job", "service": "unit"}


@dataclass(eq=False)
class Job:
    number: int
    key: Hashable
    kind: str
    """`run`, `program`, `container`, `pod`, `slurm` or `service`; or `user`, for all of one's."""
    id: str
    name: str
    namespace: str | None = None
    class_name: str | None = None
    share: int | None = None
    """What its pod's spec asks for."""
    is_vouched_for: bool = False
    """The kubelet has told us its class, so that is more than the program's word."""
    leader: processes.Identity | None = None
    members: set[Process] = field(default_factory=set)
    """With those of the jobs inside it."""
    told: set[str] = field(default_factory=set)
    """Warnings that each of its later processes should not get again."""
    is_over: bool = False

    @property
    def title(self) -> str:
        return f"{self.namespace}/{self.name}" if self.namespace else self.name

    @property
    def has_leader(self) -> bool:
        return self.leader is not None and processes.identity(self.leader.pid) == self.leader

    def held_bytes(self, device: str) -> int:
        accounts = (member.accounts.get(device) for member in self.members)
        return sum(account.held_bytes for account in accounts if account)


def describe_jobs(jobs: Sequence[Job]) -> dict[str, object]:
    """The keys that say which job a row belongs to, given its jobs from the outermost on."""
    described: dict[str, object] = dict.fromkeys([*_FIELD_OF_KIND.values(), "namespace", "class"])
    for job in jobs:
        if job.kind in _FIELD_OF_KIND:
            described[_FIELD_OF_KIND[job.kind]] = job.id if job.kind == "slurm" else job.name
        described["namespace"] = job.namespace or described["namespace"]
        described["class"] = job.class_name or described["class"]
    return described | {
        "job_id": jobs[-1].number,
        "job": ">".join(job.title for job in jobs),
        "jobs": [{"id": job.number, "kind": job.kind, "name": job.title} for job in jobs],
    }


class Jobs:
    def __init__(self) -> None:
        self._by_key: dict[Hashable, Job] = {}
        self._empty: set[Job] = set()
        self._numbers = numbers()

    def __iter__(self) -> Iterator[Job]:
        return iter(self._by_key.values())

    def __len__(self) -> int:
        return len(self._by_key)

    def enter(self, process: Process, origins: Sequence[Origin]) -> list[Job]:
        """Returns its jobs, the outermost first, and makes those that are new."""
        self.forget_ended()
        jobs: list[Job] = []
        for origin in origins:
            # Whoever knows a job's id could claim to be in it, so that counts only for its user.
            user = process.uid if origin.kind in ("run", "program") else None
            key = (jobs[-1].number if jobs else None, user, origin.kind, origin.id)
            job = self._join(process, key, origin.kind, origin.id, origin.name)
            job.class_name = job.class_name or (None if job.is_vouched_for else origin.class_name)
            if origin.leader and not job.has_leader:
                job.leader = origin.leader
                if job.kind == "run":  # which an orphan may have named first
                    job.name = origin.name
            jobs.append(job)
        return jobs

    def enter_users(self, process: Process) -> Job:
        """Returns the job that stands for all of its user's."""
        return self._join(process, ("user", process.uid), "user", str(process.uid), process.user)

    def leave(self, process: Process, job: Job) -> None:
        job.members.discard(process)
        if not job.members:
            self._empty.add(job)

    def forget_ended(self) -> None:
        for job in [job for job in self._empty if not job.has_leader]:
            self._empty.remove(job)
            del self._by_key[job.key]
            job.is_over = True

    def _join(self, process: Process, key: Hashable, kind: str, number: str, name: str) -> Job:
        if not (job := self._by_key.get(key)):
            job = self._by_key[key] = Job(next(self._numbers), key, kind, number, name)
        self._empty.discard(job)
        job.members.add(process)
        return job
