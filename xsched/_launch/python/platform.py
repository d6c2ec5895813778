"""A platform whose commands are Python functions. docs/python.md describes it."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from xsched._base.errors import XschedError
from xsched._plugins.platform import Platform, Shim

VARIABLE = "XSCHED_PYTHON_CALLS"
_HERE = Path(__file__).parent


class PythonCall(NamedTuple):
    """A function of an SDK's. Its expressions are Python, and run in the program at each call."""

    function: str
    """As in "module:Class.method". It is replaced as soon as that module has been imported."""
    device: str = ""
    """The device's key, with expressions in braces. If it comes out empty, nothing is scheduled."""
    parameters: str = "self=None"
    """The function's first parameters, as many as the expressions need, with any defaults."""
    kind: str | None = None
    """Calls for which this is equal take equally long. By default, those with one `self` do."""
    wait: str | None = None
    """For a call that only starts its work: gives a function that returns when that has ended."""
    callback: str | None = None
    """Or else: the parameter that the SDK calls when the work has ended."""
    refuse: str | None = None
    """Tells that callback of an `error`. With it, a held call returns None at once, and is made
    later on another thread."""
    copy: Sequence[str] = ()
    """The parameters whose list or dict the program may change once such a call has returned."""
    before: str | None = None
    """Runs before the call, and before any wait for its turn."""
    after: str | None = None
    """Runs with the `result` of a call that runs to completion, as to note a model's device."""


class PythonPlatform(Platform):
    """Schedules these calls in any CPython from 3.9 on, which need not have xsched.

    `helpers` is a Python file whose names the expressions may use. `versions` are the first and
    last that are known of the package's `__version__`, to as many numbers as they give. `beneath`
    maps the start of a device's key to the platforms whose shim, if loaded, has that work already.
    """

    is_layer = True
    variables = (VARIABLE,)
    way_round = "it takes CPython 3.9 or later, an ordinary import, and the job's LD_PRELOAD"

    def __init__(
        self,
        name: str,
        *calls: PythonCall,
        helpers: Path | None = None,
        versions: tuple[str, str] | None = None,
        beneath: Mapping[str, Sequence[str]] | None = None,
        libraries: Sequence[str] = (),
    ) -> None:
        self.name, self.libraries = name, libraries
        self._calls, self._helpers, self._versions = calls, helpers, versions
        self._beneath = {start: list(names) for start, names in (beneath or {}).items()}

    def why_unavailable(self) -> str | None:
        """The SDK is in the program's environment, which we do not know."""
        return None

    def inputs(self) -> Iterable[Path | str]:
        return [self._helpers] if self._helpers else []

    def shims(self) -> Sequence[Shim]:
        from xsched.build import cached

        descriptions = self._descriptions()

        def write(folder: Path) -> None:
            for module, text in descriptions.items():
                (folder / module).write_text(text)

        sources = [*sorted(_HERE.glob("*.[ch]")), _HERE / "wrappers.py", Path(__file__)]
        shim = cached("python", sources, _build) / "libxsched_python.so"
        folder = cached(f"python_{self.name}", [repr(descriptions)], write)
        return [Shim("LD_PRELOAD", shim), *(Shim(VARIABLE, folder / name) for name in descriptions)]

    def _descriptions(self) -> dict[str, str]:
        """Gives what wrappers.py reads for each module."""
        calls: dict[str, list[dict[str, object]]] = {}
        for call in self._calls:
            calls.setdefault(call.function.partition(":")[0], []).append(_describe(call))
        common = {
            "name": self.name,
            "helpers": self._helpers.read_bytes() if self._helpers else b"",
            "versions": self._versions,
            "beneath": self._beneath,
        }
        return {module: ascii(common | {"calls": some}) for module, some in calls.items()}


def _describe(call: PythonCall) -> dict[str, object]:
    """Checks the call, and turns each expression into the text of a function."""
    import ast

    module, _, path = call.function.partition(":")
    if not all(word.isidentifier() for word in f"{module}.{path}".split(".")):
        raise XschedError(f"{call.function} is not of the form module:Class.method")
    if not (call.device or call.before or call.after):
        raise XschedError(f"{call.function} needs a device")

    def function(what: str, text: str | None, first: str = "") -> str | None:
        parameters = ", ".join(filter(None, [first, call.parameters, "*_, **__"]))
        source = f"lambda {parameters}: ({text})"
        try:
            ast.parse(source)
        except SyntaxError as error:
            raise XschedError(f"cannot read the {what} of {call.function}: {error.msg}") from None
        return text and source

    function("parameters", "None")
    signature = ast.parse(f"lambda {call.parameters}: None")
    names = next(node for node in ast.walk(signature) if isinstance(node, ast.arguments))
    parameters = [item.arg for item in (*names.posonlyargs, *names.args)]
    for name in filter(None, (call.callback, *call.copy)):
        if name not in parameters:
            raise XschedError(f"{name} is not among the parameters of {call.function}")
    usual_kind = "id(self)" if "." in path and parameters[:1] == ["self"] else "0"
    return call._asdict() | {
        "parameters": parameters,
        "work": function("device or kind", f"f{call.device!r}, ({call.kind or usual_kind})"),
        "wait": function("wait", call.wait),
        "refuse": function("refuse", call.refuse, "error"),
        "before": function("before", call.before),
        "after": function("after", call.after, "result"),
    }


def _build(folder: Path) -> None:
    import shutil

    from xsched.build import compile_alone, compile_library

    flags = ["-D_GNU_SOURCE", "-ldl"]
    flags += ["-Wno-unused-parameter", "-Wno-missing-field-initializers"]
    compile_alone(folder / "libxsched_python.so", [_HERE / "imports.c"], flags)
    compile_library(folder / "calls.so", [_HERE / "calls.c"], flags)
    shutil.copy(_HERE / "wrappers.py", folder)
