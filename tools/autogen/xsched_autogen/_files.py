import os
from pathlib import Path

from xsched_autogen._errors import AutogenError


def write_files(files: dict[Path, str]) -> None:
    """Replaces none of the files until all of them could be written."""
    drafts = {path: path.with_name(f".{path.name}.{os.getpid()}") for path in files}
    written = []
    try:
        for path, text in files.items():
            if path.exists() and not path.is_file():
                raise AutogenError(f"{path} is not a plain file: choose another output")
            path.parent.mkdir(parents=True, exist_ok=True)
            written.append(drafts[path])
            drafts[path].write_text(text, "utf-8", "surrogateescape")
        for path, draft in drafts.items():
            draft.replace(path)
    finally:
        for draft in written:
            draft.unlink(missing_ok=True)
