"""What `xsched enable` did, for `xsched disable` to undo and for an upgrade to do again."""

from __future__ import annotations

import os
from pathlib import Path
from typing import Literal

import msgspec
import safer

from xsched._base.errors import XschedError
from xsched._base.paths import data_home, home_folder, system_path
from xsched._base.settings import LIBRARY
from xsched._launch.enable.startup import StartupFile

ENABLED_FOLDER = "xsched/enabled"
_NAME = "record.json"


def folder_for(is_system: bool) -> Path:
    return (system_path("/usr/local/lib") if is_system else data_home()) / ENABLED_FOLDER


def installation_stamp() -> str:
    """Changes with each installation of xsched, even of the same version."""
    file = LIBRARY.stat()
    return f"{file.st_size} {file.st_mtime_ns}"


class Record(msgspec.Struct):
    version: Literal[1, 2] = 2
    home: str = ""
    """Of the user, when it was written. The system's record has none."""
    library: str = ""
    """Of the installation that made the copies."""
    stamp: str = ""
    platforms: list[str] = []
    variables: dict[str, str] = {}
    files: list[StartupFile] = []
    manifests: list[str] = []
    folders: list[str] = []
    """Those that we made, outermost first."""

    @property
    def is_stale(self) -> bool:
        """Another installation's record is not ours to renew, while that installation lasts."""
        if self.library != str(LIBRARY):
            return not os.path.isfile(self.library)
        return self.stamp != installation_stamp()

    def save(self, is_system: bool) -> None:
        self.version, self.home = 2, "" if is_system else str(home_folder())
        path = folder_for(is_system) / _NAME
        with safer.open(path, "wb", temp_file=True) as file:
            file.write(msgspec.json.format(msgspec.json.encode(self)))
        path.chmod(0o644)


def load_record(is_system: bool) -> Record | None:
    path = folder_for(is_system) / _NAME
    try:
        record = msgspec.json.decode(path.read_bytes(), type=Record)
    except FileNotFoundError:
        return None
    except (msgspec.DecodeError, UnicodeError) as error:
        raise XschedError(f"cannot read {path}: {error}: remove it, and run this again") from None
    # Version 1 shows its home only by this file, which it always has.
    profiles = (Path(file.path) for file in record.files if file.path.endswith("/.profile"))
    old, new = Path(record.home or next(profiles, path).parent), home_folder()
    if is_system or (old.exists() and old.samefile(new)):
        return record
    if _is_in_other_home(path, old, new):
        raise XschedError(f"{path} is the record of {old}: set HOME to that, or XDG_DATA_HOME")
    return _moved(record, old, new)


def _is_in_other_home(path: Path, old: Path, new: Path) -> bool:
    path, old, new = path.resolve(), old.resolve(), new.resolve()
    return path.is_relative_to(old) and not (path.is_relative_to(new) and new.is_relative_to(old))


def _moved(record: Record, old: Path, new: Path) -> Record:
    """Adapts a record to a home that was renamed or copied. Links into the other are left out."""

    def here(path: str) -> str:
        return str(new / Path(path).relative_to(old)) if Path(path).is_relative_to(old) else path

    def is_own(path: str) -> bool:
        return not _is_in_other_home(Path(here(path)), old, new)

    files = [file for file in record.files if is_own(file.path)]
    record.files = [msgspec.structs.replace(file, path=here(file.path)) for file in files]
    record.manifests = list(map(here, filter(is_own, record.manifests)))
    record.folders = list(map(here, filter(is_own, record.folders)))
    return record
