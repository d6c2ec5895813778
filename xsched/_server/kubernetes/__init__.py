"""Talks to a node's kubelet. It needs the extra `kubernetes`, which only api.py imports."""

DOMAIN = "xsched.local"
"""Of our extended resources, and of our kind of CDI device. Nobody can own a name under `local`."""
SHARE = "share"
"""The resource whose units are percents. Each of the others is a class."""
