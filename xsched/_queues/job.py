"""The variables that tell a process's job. _server/jobs/origins.py reads them."""

import os
import time
from collections.abc import Mapping

from xsched._queues.hints import hints_from

JOB_VARIABLE, NAME_VARIABLE, CLASS_VARIABLE = "XSCHED_JOB", "XSCHED_JOB_NAME", "XSCHED_CLASS"
PASSED_ON = ("priority", "utilization", "limit", "memory")
"""What a job's word holds, since the jobs inside it may have no more."""
_LONGEST_OUTER = 320  # the server gets 400 bytes of a variable, and counts five runs


def job_values(environment: Mapping[str, str]) -> str:
    """The end of the word of a job that starts with these variables."""
    flags = hints_from(environment)[0]
    return "".join(f",{name}={flags[name]}" for name in PASSED_ON if name in flags)


def with_new_job(outer: str, values: str) -> str:
    """The variable for a job that this process starts, as tools/launcher/xsched.c makes it."""
    if len(outer) > _LONGEST_OUTER:
        return outer
    return f"{outer}{'/' if outer else ''}{os.getpid()}.{time.time_ns():x}{values}"
