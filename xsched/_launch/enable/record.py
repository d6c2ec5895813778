"""What `xsched enable` did, for `xsched disable` to undo and for an upgrade to do again."""

from __future__ import annotations

import os
from pathlib import Path
from typing import Literal

import msgspec
import safer

from xsched._base.errors import XschedError
from xsched._base.paths import data_home, system_path
from xsched._launch.enable.startup import StartupFile
from xsched._launch.environment import ENABLED_FOLDER
from xsched.build import LIBRARY

_NAME = "record.json"


def folder_for(is_system: bool) -> Path:
    return (system_path("/usr/local/lib") if is_system else data_home()) / ENABLED_FOLDER


def installation_stamp() -> str:
    """Changes with each installation of xsched, even of the same version."""
    file = LIBRARY.stat()
    return f"{file.st_size} {file.st_mtime_ns}"


class Record(msgspec.Struct):
    version: Literal[1]
    library: str = ""
    """Of the installation that made the copies."""
    stamp: str = ""
    platforms: list[str] = []
    files: list[StartupFile] = []
    folders: list[str] = []
    """Those that we made, outermost first."""

    @property
    def is_stale(self) -> bool:
        """Another installation's record is not ours to renew, while that installation lasts."""
        if self.library != str(LIBRARY):
            return not os.path.isfile(self.library)
        return self.stamp != installation_stamp()

    def save(self, folder: Path) -> None:
        with safer.open(folder / _NAME, "wb", temp_file=True) as file:
            file.write(msgspec.json.format(msgspec.json.encode(self)))
        (folder / _NAME).chmod(0o644)


def load_record(folder: Path) -> Record | None:
    try:
        return msgspec.json.decode((folder / _NAME).read_bytes(), type=Record)
    except FileNotFoundError:
        return None
    except (msgspec.DecodeError, UnicodeError) as error:
        cure = "remove it, and run this again"
        raise XschedError(f"cannot read {folder / _NAME}: {error}: {cure}") from None
