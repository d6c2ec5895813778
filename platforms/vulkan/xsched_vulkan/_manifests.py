"""The files through which Vulkan's loader finds the layer.

A loader before 1.3.296 looks for implicit layers only in XDG's folders, whose variables other
programs read too. So a manifest goes into one of those folders, and turns the layer on only where a
variable of ours names that very build. Where no file can be placed, as for a bundle, the layer is
asked for as an explicit one. That is the second choice, since the loader then logs a warning.
"""

import contextlib
import hashlib
import json
import os
from pathlib import Path

from xsched import Shim

IMPLICIT, EXPLICIT = "VK_LAYER_XSCHED_scheduler", "VK_LAYER_XSCHED_explicit"
CHOSEN, TURNED_OFF = "XSCHED_VULKAN_LAYER", "XSCHED_NO_VULKAN"
LIBRARY, EXPLICIT_MANIFEST = "libxsched_vulkan.so", "explicit.json"


def manifest(name: str, library: str, **more: object) -> str:
    layer = {
        "name": name,
        "type": "GLOBAL",
        "description": "xsched: priorities, shares and deadlines",
        "library_path": library,
        # An old loader skips a layer that is older than the program. We pass on what is newer.
        "api_version": "1.4.0",
        "implementation_version": "1",
    }
    return json.dumps({"file_format_version": "1.1.2", "layer": layer | more}, ensure_ascii=False)


def as_explicit(folder: Path) -> list[Shim]:
    """Names the layer in variables alone. The first fits no implicit manifest, so all are off."""
    chosen = Shim(CHOSEN, folder / EXPLICIT_MANIFEST)
    return [chosen, Shim("VK_ADD_LAYER_PATH", folder), Shim("VK_INSTANCE_LAYERS", Path(EXPLICIT))]


def as_implicit(library: Path, data_folder: Path) -> tuple[list[Shim], list[Path]]:
    folder = data_folder / "vulkan/implicit_layer.d"
    # Of layers with one name, a newer loader keeps only the first, whether that is on or not.
    build = hashlib.sha256(bytes(library)).hexdigest()[:12]
    path, name = folder / f"xsched-{build}.json", f"{IMPLICIT}_{build}"
    on, off = {CHOSEN: str(library)}, {TURNED_OFF: "1"}
    text = manifest(name, str(library), enable_environment=on, disable_environment=off)
    if not path.exists() or path.read_bytes() != os.fsencode(text):
        import safer

        _remove_dangling(folder)
        with safer.open(path, "wb", temp_file=True, make_parents=True) as file:
            file.write(os.fsencode(text))
        path.chmod(0o644)
    shims = [Shim(CHOSEN, library)]
    if os.environ.get("VK_IMPLICIT_LAYER_PATH"):  # with which a newer loader looks nowhere else
        shims.append(Shim("VK_IMPLICIT_LAYER_PATH", path))
    return shims, [path]


def _remove_dangling(folder: Path) -> None:
    for path in folder.glob("xsched-*.json"):
        with contextlib.suppress(OSError, ValueError, LookupError):
            if not Path(json.loads(path.read_bytes())["layer"]["library_path"]).exists():
                path.unlink()
