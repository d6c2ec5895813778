"""The copies must speak the server's protocol, so a server that starts sees to their renewal."""

import logging
import os
import subprocess
import sys
import threading

from xsched._base.errors import XschedError
from xsched._launch.enable.record import folder_for, load_record

_log = logging.getLogger("xsched")


def renew_in_background() -> None:
    for is_system in (False, True):
        folder, flags = folder_for(is_system), ["--system"] * is_system
        try:
            record = load_record(is_system) if os.path.exists(folder) else None
        except (XschedError, OSError) as error:
            _log.warning("%s", error)
            continue
        if record and record.is_stale and os.access(folder, os.W_OK):
            python = [sys.executable, "-EP" if sys.flags.ignore_environment else "-P"]
            command = [*python, "-m", "xsched", "enable", "--renew", *flags]
            options = {"stdin": subprocess.DEVNULL, "stdout": sys.stderr}
            threading.Thread(None, subprocess.run, None, [command], options, daemon=True).start()
        elif record and record.is_stale:
            _log.warning("xsched was upgraded: have root run `xsched enable --system --renew`")
