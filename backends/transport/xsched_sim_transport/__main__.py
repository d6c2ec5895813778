"""The device process. A driver starts it with MODULE:CALLABLE NAME and a listening socket."""

import os
import pkgutil
import resource
import socket
import sys

from xsched_sim_transport._model import DeviceError
from xsched_sim_transport._server import Server, refuse

LISTENER_FD = 3
IDLE_S = 30


def main(maker: str, name: str) -> None:
    # Holding a pipe of the program that started us would keep its reader waiting.
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    os.closerange(LISTENER_FD + 1, most_files)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    os.environ["OPENBLAS_NUM_THREADS"] = "1"  # the other cores are for the clients
    listener = socket.socket(fileno=LISTENER_FD)
    try:
        model = pkgutil.resolve_name(maker)(name)
    except DeviceError as error:
        refuse(listener, str(error))
        return
    os.chdir("/")
    Server(model, listener).serve(idle_s=float(os.environ.get("XSCHED_SIM_IDLE_S") or IDLE_S))


if __name__ == "__main__":
    main(*sys.argv[1:])
