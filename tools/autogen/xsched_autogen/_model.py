"""What a header declares and a library exports, as plain values."""

from __future__ import annotations

from pathlib import Path
from typing import Literal, NamedTuple

Kind = Literal["void", "integer", "float", "struct", "pointer", "function"]

# Stands for the declared name in a type's pattern, as in `void (*@)(int)`.
NAME = "@"


class Type(NamedTuple):
    """A C type. `str()` gives it as a cast would spell it."""

    pattern: str
    kind: Kind
    """What it is once typedefs are followed. Enums are integers, and unions are structs."""
    target: Type | None = None
    """What a pointer points to."""
    is_const: bool = False
    struct: str | None = None
    """The key of its members in `Header.structs`, if the header shows them."""
    is_array: bool = False

    def declare(self, name: str) -> str:
        return self.pattern.replace(NAME, name).strip()

    def __str__(self) -> str:
        return self.declare("")

    @property
    def stored(self) -> Type:
        """The type of a variable that can hold a parameter of this type."""
        if not self.is_array:
            return self
        return self._replace(
            pattern=f"__typeof__(**({self.declare('*')})0) *{NAME}", is_array=False
        )


WORD = Type("uint64_t @", "integer")


class Piece(NamedTuple):
    """Part of a device's key, or of a command's: a C expression for a string or a number."""

    code: str
    is_text: bool


class Parameter(NamedTuple):
    """A function's parameter, or a struct's member. An unnamed parameter is `arg1`, `arg2`..."""

    name: str
    type: Type

    @property
    def declaration(self) -> str:
        return self.type.declare(self.name)


class Function(NamedTuple):
    name: str
    """Its symbol: `cuMemAlloc_v2` where programs write `cuMemAlloc`."""
    returns: Type
    parameters: tuple[Parameter, ...]
    variadic: bool = False
    inline: bool = False
    """The header has its body, or makes it static, so calls need not reach the library."""
    prototyped: bool = True
    """False for `f()`, which before C23 says nothing of the parameters."""

    def declare(self, name: str) -> str:
        """This signature under another name, which may be `(*pointer)`."""
        parameters = [parameter.declaration for parameter in self.parameters]
        listed = ", ".join([*parameters, "..."] if self.variadic else parameters)
        return self.returns.declare(f"{name}({listed or 'void' if self.prototyped else ''})")

    @property
    def names(self) -> list[str]:
        return [parameter.name for parameter in self.parameters]

    @property
    def arguments(self) -> str:
        """The parameters' names, as a call passes them on."""
        return ", ".join(self.names)


class Header(NamedTuple):
    functions: dict[str, Function]
    """By symbol, in the order of declaration, with those of the headers that it includes."""
    renames: dict[str, str]
    """From a name that programs write to the symbol that they get."""
    structs: dict[str, tuple[Parameter, ...]]
    constants: frozenset[str]
    """Enumerators, typedefs, and macros."""
    files: tuple[Path, ...]
    """Everything that the preprocessor read."""
    methods: dict[str, dict[str, Function]]
    """For each of `structs` that has pointers to functions, those members."""


class Library(NamedTuple):
    path: Path
    soname: str
    functions: tuple[str, ...]
    """Those that it exports."""


class Recipe(NamedTuple):
    """What a shim is generated from."""

    platform: str
    header: Path
    library: Path | None
    """None for a layer, which gets the driver's functions in the description's `table`."""
    prefix: str
    port: Path | None = None
    """A port description. Without one, every call passes through."""
    include_dirs: tuple[Path, ...] = ()
    defines: tuple[str, ...] = ()


class Generated(NamedTuple):
    driver: str
    """The text of driver.h."""
    intercept: str
    """The text of the wrappers, which is both C and C++."""
    soname: str
    wrapped: list[str]
    left_out: dict[str, str]
    """Functions with the prefix that get no exported wrapper, and why."""
    schedules: bool
    max_level: int
    bypassed_by: list[str]
    """Globs for the libraries that reach the device without this API."""
