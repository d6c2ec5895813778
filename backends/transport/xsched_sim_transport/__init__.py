"""What the simulated devices share: a process that several programs reach through a C driver.

A device supplies a `Model`, and a driver library built on `native/xsim.h`. The transport starts the
process on demand, and keeps its contexts, buffers, queues, clock and preemption.
"""

from xsched_sim_transport._devices import running_devices, stop_devices, use_this_python
from xsched_sim_transport._linux import memfd_create
from xsched_sim_transport._model import (
    Command,
    Context,
    DeviceError,
    Job,
    Model,
    Outcome,
    Progress,
    Until,
)

__all__ = [
    "Command",
    "Context",
    "DeviceError",
    "Job",
    "Model",
    "Outcome",
    "Progress",
    "Until",
    "memfd_create",
    "running_devices",
    "stop_devices",
    "use_this_python",
]
