import contextlib
import os
from pathlib import Path

from xsched_autogen._errors import AutogenError


def write_files(files: dict[Path, str]) -> None:
    """Replaces none of the files until all of them could be written."""
    import safer  # here, where the scripts explain a missing package

    with contextlib.ExitStack() as stack:
        for path, text in files.items():
            if path.exists() and not path.is_file():
                raise AutogenError(f"{path} is not a plain file: choose another output")
            draft = f"{path.resolve()}.{os.getpid()}"
            file = stack.enter_context(safer.open(path, "wb", make_parents=True, temp_file=draft))
            file.write(text.encode("utf-8", "surrogateescape"))
            file.flush()
