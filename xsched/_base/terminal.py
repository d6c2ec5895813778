"""Output for people. Other programs' names pass through here, so nothing in them takes effect."""

import contextlib
import io
import sys
from collections.abc import Iterable, Iterator, Sequence

has_warned = False


def encode_stdout(errors: str, encoding: str | None = None) -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding=encoding, errors=errors)


def printable(text: object) -> str:
    """The text with its control characters written as escapes."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in str(text))


def warn(message: object) -> None:
    """One line on stderr, starting "xsched: ". It never raises."""
    global has_warned
    has_warned = True
    if sys.stderr is not None:
        with contextlib.suppress(OSError):
            print(f"xsched: {printable(message)}", file=sys.stderr, flush=True)


@contextlib.contextmanager
def progress(task: str) -> Iterator[None]:
    """Shows a slow task on a terminal while it lasts. A file or a pipe gets nothing."""
    if sys.stderr is None or not sys.stderr.isatty():
        yield
        return
    from rich.console import Console
    from rich.text import Text

    console, text = Console(stderr=True), f"xsched: {printable(task)}"
    if console.is_dumb_terminal:
        console.print(Text(text))
    with console.status(Text(text)):
        yield


def print_table(headings: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Aligned columns of printable text, on stdout."""
    lines = [[printable(cell) for cell in row] for row in (headings, *rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    for line in lines:
        print("  ".join(map(str.ljust, line, widths)).rstrip())
