from xsched.policies._shares import SharePolicy


class ProcessUtilization(SharePolicy):
    """Processes get device time in proportion to their utilization."""

    name = "PUP"
