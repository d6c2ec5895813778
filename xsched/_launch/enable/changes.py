"""Makes and undoes the changes. Each function returns a line for each thing that it did."""

from __future__ import annotations

import contextlib
import os
import shutil
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path

from xsched._base.errors import XschedError
from xsched._base.paths import try_lock
from xsched._launch import store
from xsched._launch.enable import startup
from xsched._launch.enable.copies import choose_shims
from xsched._launch.enable.record import Record, folder_for, installation_stamp, load_record
from xsched._launch.enable.startup import StartupFile
from xsched._plugins.platform import Shim
from xsched.build import LIBRARY


def enable(is_system: bool, platform_names: Sequence[str]) -> list[str]:
    folder = folder_for(is_system)
    _check_rights(is_system)
    shims = choose_shims(platform_names)
    earlier = load_record(folder)
    record = earlier or Record(1)
    known = {file.path for file in record.files}
    record.files += [file for file in _usual_files(is_system) if file.path not in known]
    for needed in (folder, *(Path(file.path).parent for file in record.files)):
        record.folders += _make_folder(needed)
    with _locked(folder):
        try:
            return _install(folder, record, shims, record.files)
        except (XschedError, OSError):
            if not earlier:
                _undo(folder, record)
            raise


def renew(is_system: bool) -> list[str]:
    """After an upgrade. A block that somebody has removed stays away."""
    folder = folder_for(is_system)
    if not (record := load_record(folder)) or not record.is_stale:
        return []
    with _locked(folder):
        files = [file for file in record.files if file.has_block()]
        return _install(folder, record, choose_shims(record.platforms), files)


def disable(is_system: bool) -> list[str]:
    folder = folder_for(is_system)
    if not (record := load_record(folder)):  # the blocks outlive a folder that was deleted
        files = [file for file in _usual_files(is_system) if file.has_block()]
        return _undo(folder, Record(1, files=files))
    _check_rights(is_system)
    with _locked(folder):
        return _undo(folder, record)


def _usual_files(is_system: bool) -> list[StartupFile]:
    places = startup.systems_files() if is_system else startup.users_files()
    return [StartupFile.at(path, syntax) for path, syntax in places]


def _check_rights(is_system: bool) -> None:
    if is_system:
        nearest = next(path for path in folder_for(True).parents if path.exists())
        if not os.access(nearest, os.W_OK):
            raise XschedError(f"only root may change {nearest}: use sudo, or leave out --system")
    elif Path.home().stat().st_uid != os.geteuid():
        raise XschedError(f"{Path.home()} is another user's home: run this as them, or --system")


def _make_folder(folder: Path) -> list[str]:
    missing = [path for path in (*reversed(folder.parents), folder) if not path.exists()]
    for path in missing:
        path.mkdir(exist_ok=True)
        path.chmod(0o755)
    return list(map(str, missing))


@contextlib.contextmanager
def _locked(folder: Path) -> Iterator[None]:
    with (folder / "lock").open("a") as lock:
        if not try_lock(lock):
            raise XschedError("another `xsched enable` or `disable` is at work: try again")
        yield


def _install(
    folder: Path, record: Record, shims: dict[str, list[Shim]], files: list[StartupFile]
) -> list[str]:
    record.library, record.platforms = str(LIBRARY), list(shims)
    record.save(folder)  # first, so that what an interruption leaves can be undone
    lists: dict[str, list[str]] = {}
    for variable, path in store.publish([shim for some in shims.values() for shim in some], folder):
        lists.setdefault(variable, []).insert(0, str(path))
    variables = {name: ":".join(paths) for name, paths in lists.items()}
    for file in files:
        file.add_block(variables | {"XSCHED_PYTHON": sys.executable})
    record.stamp = installation_stamp()
    record.save(folder)
    changed = [f"{'wrote' if file.is_ours else 'added a block to'} {file.path}" for file in files]
    return [f"copied the shims for {', '.join(shims)} to {folder}", *changed]


def _undo(folder: Path, record: Record) -> list[str]:
    done = []
    for file in record.files:
        if file.remove_block():
            remains = os.path.exists(file.path)
            done.append(f"{'took the block out of' if remains else 'removed'} {file.path}")
    if folder.exists():
        shutil.rmtree(folder)
        done.append(f"removed {folder}")
    for made in reversed(record.folders):
        with contextlib.suppress(OSError):  # as when something else is in it now
            os.rmdir(made)
    return done
