from xsched.policies.hpf import HighestPriorityFirst


class HeterogeneousPriority(HighestPriorityFirst):
    """HPF over all devices together."""

    name = "HHPF"
    spans_devices = True
