"""Runs a command beside a throwaway Ray cluster of two nodes, each with its own xsched socket.

usage: python two_nodes.py COMMAND...

Everything runs in network and process namespaces of its own, so it reaches nothing but its own
loopback, and ends with the command. The nodes have the resources "first" and "second".
"""

import fcntl
import os
import secrets
import signal
import socket
import struct
import subprocess
import sys
import tempfile
from pathlib import Path

# A user namespace lets anyone make the others. The cluster ends even if this script is killed.
ISOLATE = ["setpriv", "--pdeathsig=KILL", "unshare", "--map-root-user", "--net", "--pid"]
ISOLATE += ["--uts", "--mount-proc", "--kill-child"]
SIOCSIFFLAGS, IFF_UP = 0x8914, 1


def why_not_isolated():
    """None if this user may make the namespaces."""
    try:
        trial = subprocess.run([*ISOLATE, "true"], capture_output=True, text=True)
    except FileNotFoundError:
        return "setpriv is missing: install util-linux"
    return f"namespaces are not allowed here: {trial.stderr.strip()}" if trial.returncode else None


def environment(folder):
    # Even with usage reporting off, Ray asks the clouds' metadata services where it is running,
    # unless it finds this file, and reports that reporting is off, unless it has no address to use.
    Path(folder, "ray_bootstrap_config.yaml").write_text("{}")
    return {
        "XDG_CACHE_HOME": str(Path.home() / ".cache"),
        **os.environ,
        "HOME": folder,
        "XSCHED_SIM_DIR": folder,
        "RAY_TMPDIR": folder,
        "RAY_AUTH_TOKEN": secrets.token_hex(32),
        "RAY_USAGE_STATS_ENABLED": "0",
        "RAY_USAGE_STATS_REPORT_URL": "",
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # on any system, this keeps Ray to loopback
    }


def start_cluster():
    """Returns its address."""
    from ray.cluster_utils import Cluster

    cluster = Cluster(shutdown_at_exit=False)
    for name in ("first", "second"):
        os.environ["XSCHED_SOCKET"] = f"{os.environ['HOME']}/{name}.socket"
        cluster.add_node(num_cpus=2, resources={name: 1}, include_dashboard=False, no_monitor=True)
    os.environ["XSCHED_SOCKET"] = f"{os.environ['HOME']}/driver.socket"
    return cluster.address


def inside(command):
    with socket.socket() as control:
        fcntl.ioctl(control, SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", IFF_UP))
    socket.sethostname("localhost")  # which needs no name server
    os.environ.pop("RAY_ADDRESS", None)
    os.environ["RAY_ADDRESS"] = start_cluster()
    child = subprocess.Popen(command).pid
    while (ended := os.wait())[0] != child:  # as process 1, we inherit every orphan
        pass
    return os.waitstatus_to_exitcode(ended[1])


def main(command):
    if not command or command[0] in ("-h", "--help"):
        return __doc__
    if command[0] == "--inside" and os.getpid() == 1:
        return inside(command[1:])
    if obstacle := why_not_isolated():
        return obstacle
    with tempfile.TemporaryDirectory(prefix="xs-", ignore_cleanup_errors=True) as folder:
        again = [*ISOLATE, sys.executable, __file__, "--inside", *command]
        return subprocess.call(again, env=environment(folder))


if __name__ == "__main__":
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        sys.exit(main(sys.argv[1:]))
    except KeyboardInterrupt:
        sys.exit(128 + signal.SIGINT)
    except OSError as error:
        sys.exit(error)
