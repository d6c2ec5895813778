"""The built-in policies, one to a file. They use nothing that a stranger's policy cannot."""

from xsched import Policy
from xsched.policies.awf import ActiveWindowFirst
from xsched.policies.cfs import CompletelyFair
from xsched.policies.chpf import CpuPriority
from xsched.policies.default import PriorityThenShares
from xsched.policies.hhpf import HeterogeneousPriority
from xsched.policies.hpf import HighestPriorityFirst
from xsched.policies.kedf import EarliestDeadlines
from xsched.policies.lax import Laxity
from xsched.policies.mlfq import FeedbackQueues
from xsched.policies.pup import ProcessUtilization
from xsched.policies.spup import StrictProcessUtilization
from xsched.policies.up import QueueUtilization

BUILT_IN: list[type[Policy]] = [
    PriorityThenShares,
    HighestPriorityFirst,
    HeterogeneousPriority,
    CpuPriority,
    QueueUtilization,
    ProcessUtilization,
    StrictProcessUtilization,
    EarliestDeadlines,
    Laxity,
    ActiveWindowFirst,
    CompletelyFair,
    FeedbackQueues,
]
