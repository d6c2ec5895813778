"""Makes and undoes the changes. Each function returns a line for each thing that it did."""

from __future__ import annotations

import contextlib
import os
import shutil
from collections.abc import Iterator, Sequence
from pathlib import Path

from xsched._base.errors import XschedError
from xsched._base.paths import data_home, home_folder, system_path, try_lock
from xsched._base.settings import LIBRARY
from xsched._base.terminal import warn
from xsched._launch import store
from xsched._launch.enable import startup
from xsched._launch.enable.record import Record, folder_for, installation_stamp, load_record
from xsched._launch.enable.startup import StartupFile
from xsched._launch.environment import choose_platforms, find_shims, shim_variables
from xsched._launch.python.platform import PythonPlatform
from xsched._plugins import registry
from xsched._plugins.platform import Platform, Shim

_Shims = dict[Platform, Sequence[Shim]]
_IN_EVERY_PROGRAM = ("LD_PRELOAD", "LD_LIBRARY_PATH")
_COST = "since every program would have to load a part of xsched"


def enable(is_system: bool, platform_names: Sequence[str], with_python: bool) -> list[str]:
    _check_rights(is_system)
    pythons = [item for item in choose_platforms(()) if isinstance(item, PythonPlatform)]
    folder = folder_for(is_system)
    shims = _choose_shims(platform_names, more=pythons if with_python else ())
    earlier = load_record(is_system)
    record = earlier or Record()
    known = {file.path for file in record.files}
    record.files += [file for file in _usual_files(is_system) if file.path not in known]
    with _locked(folder, record):
        try:
            done = _install(is_system, record, shims, record.files)
        except (XschedError, OSError):
            if not earlier:
                _undo(folder, record)
            raise
    if pythons and not with_python and not platform_names:
        names = ", ".join(platform.name for platform in pythons)
        done.append(f"left out Python's {names}, {_COST}: add --python to allow that")
    return done


def renew(is_system: bool) -> list[str]:
    """After an upgrade. A block that somebody has removed stays away."""
    if not (record := load_record(is_system)) or not record.is_stale:
        return []
    with _locked(folder_for(is_system), record):
        files = [file for file in record.files if file.has_block()]
        return _install(is_system, record, _choose_shims(record.platforms, True), files)


def disable(is_system: bool) -> list[str]:
    folder = folder_for(is_system)
    if not (record := load_record(is_system)):  # the blocks outlive a folder that was deleted
        return _undo(folder, Record(files=_usual_files(is_system)))
    _check_rights(is_system)
    with _locked(folder, record):
        return _undo(folder, record)


def _choose_shims(
    names: Sequence[str], is_renewal: bool = False, more: Sequence[Platform] = ()
) -> _Shims:
    """A platform that the user names must work. The others are left out with a warning."""

    def refuse(complaint: str) -> None:
        raise XschedError(complaint)

    platforms, is_strict = choose_platforms(names), bool(names) and not is_renewal
    real = [platform for platform in platforms if not platform.simulated]
    if names and real != platforms:
        raise XschedError("a simulated device is never enabled: use `xsched run` for its programs")
    real = [*(item for item in real if names or not isinstance(item, PythonPlatform)), *more]
    if not names and all(map(registry.why_unavailable, real)):
        cure = "see `xsched platforms`, or add --python"
        raise XschedError(f"there is no real device to schedule: {cure}")
    chosen: _Shims = {}
    for platform, shims in find_shims(real, is_strict, None, refuse if is_strict else warn).items():
        if isinstance(platform, PythonPlatform):  # which is here only if it was asked for
            chosen[platform] = shims
            continue
        free = [shim for shim in shims if shim.variable not in _IN_EVERY_PROGRAM]
        if free or names or not shims:
            chosen[platform] = free or shims
        if len(free) < len(shims) and (free or not names):
            cure = "use `xsched run`" if free else "name it with --platform to allow that"
            warn(f"not enabling the system's {platform.name}, {_COST}: {cure}")
    return chosen


def _usual_files(is_system: bool) -> list[StartupFile]:
    places = startup.systems_files() if is_system else startup.users_files()
    return [StartupFile.at(path, syntax) for path, syntax in places]


def _check_rights(is_system: bool) -> None:
    if is_system:
        nearest = next(path for path in folder_for(True).parents if path.exists())
        if not os.access(nearest, os.W_OK):
            raise XschedError(f"only root may change {nearest}: use sudo, or leave out --system")
    elif (home := home_folder()) != Path(os.path.expanduser("~")):
        raise XschedError("you have no home folder of your own: set HOME, or use `xsched run`")
    elif home.stat().st_uid != os.geteuid():
        raise XschedError(f"{home} is another user's home: run this as them, or --system")


def _make_folder(folder: Path, record: Record) -> None:
    for path in (*reversed(folder.parents), folder):
        if not path.exists():
            path.mkdir(exist_ok=True)
            record.folders.append(str(path))


@contextlib.contextmanager
def _locked(folder: Path, record: Record) -> Iterator[None]:
    mask = os.umask(0o022)  # every program that gets the variables must be able to read the files
    try:
        _make_folder(folder, record)
        with (folder / "lock").open("a") as lock:
            if not try_lock(lock):
                raise XschedError("another `xsched enable` or `disable` is at work: try again")
            yield
    finally:
        os.umask(mask)


def _install(is_system: bool, record: Record, built: _Shims, files: list[StartupFile]) -> list[str]:
    folder, data_folder = folder_for(is_system), system_path("/etc") if is_system else data_home()
    record.library, record.platforms = str(LIBRARY), [platform.name for platform in built]
    record.save(is_system)  # first, so that what an interruption leaves can be undone
    copies = iter(store.publish([shim for some in built.values() for shim in some], folder))
    shims: list[Shim] = []
    for platform, some in built.items():
        needed, written = platform.register([next(copies) for _ in some], data_folder)
        shims += needed
        record.manifests = sorted({*record.manifests, *map(str, written)})
    record.variables = shim_variables(shims, {})
    done = [f"copied the shims for {', '.join(record.platforms)} to {folder}"]
    done += [f"wrote {path}" for path in record.manifests]
    for file in files:
        try:
            _make_folder(Path(file.path).parent, record)
            file.add_block(record.variables)
            done.append(f"{'wrote' if file.is_ours else 'added a block to'} {file.path}")
        except OSError as error:
            warn(f"cannot change {file.path}: {error.strerror}")
    record.stamp = installation_stamp()
    record.save(is_system)
    return done


def _undo(folder: Path, record: Record) -> list[str]:
    done, failures = [], []
    for file in record.files:
        try:
            if file.remove_block():
                remains = os.path.exists(file.path)
                done.append(f"{'took the block out of' if remains else 'removed'} {file.path}")
        except OSError as error:
            failures.append(f"{file.path} ({error.strerror})")
    if failures:  # the shims stay, since those blocks name them
        cure = "take it out yourself, and run this again; it is gone from the other files"
        raise XschedError(f"xsched's block remains in {', '.join(failures)}: {cure}")
    for manifest in filter(Path.exists, map(Path, record.manifests)):
        manifest.unlink()
        done.append(f"removed {manifest}")
    if folder.exists():
        shutil.rmtree(folder)
        done.append(f"removed {folder}")
    around = [str(parent) for path in record.manifests for parent in Path(path).parents[:2]]
    for made in (*around, *reversed(record.folders)):
        with contextlib.suppress(OSError):  # as when something else is in it now
            os.rmdir(made)
    return done
