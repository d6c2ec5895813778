"""Turns a header into the standard C declarations that pycparser reads, keeping line numbers."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from xsched_autogen._errors import AutogenError
from xsched_autogen._tools import compiler, run_tool

MAX_BYTES = 32 << 20

_LINE_MARKER = re.compile(r'^# \d+ "([^<].*)"[ \d]*$', re.MULTILINE)
_DEFINE = re.compile(r"^#define (\w+)(.*)$", re.MULTILINE)
_DIRECTIVE = re.compile(r"^#(?:define|undef|pragma|ident).*$", re.MULTILINE)
_MAY_RENAME = re.compile(r" \(?[A-Za-z_]\w*(\([\w, ]*\))?\)?\s*")

# Extensions that take a parenthesised operand and say nothing of a signature.
_DROPPED = "__attribute__|__attribute|__declspec|_Alignas|_Static_assert|__asm__|__asm|asm"
_RESPELLED = {
    "__extension__": "",
    "__restrict": "",
    "__restrict__": "",
    "restrict": "",
    "_Noreturn": "",
    "_Nullable": "",
    "_Nonnull": "",
    "__inline": "inline",
    "__inline__": "inline",
    "__const": "const",
    "__const__": "const",
    "__signed__": "signed",
    "__volatile__": "volatile",
    "__thread": "",
    "__alignof__": "sizeof",
    "__builtin_offsetof": "offsetof",
}
_TOKEN = re.compile(
    r"""^\#.*|"(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])*'|\[\[|[(){}\[\];]"""
    rf"|\b(?:{_DROPPED}|__typeof__|typeof|{'|'.join(_RESPELLED)})\b",
    re.MULTILINE,
)
_DROPPED_WORDS = frozenset(_DROPPED.split("|"))
_DEPTH = {"(": 1, "{": 1, "[": 1, "[[": 2, ")": -1, "}": -1, "]": -1}
_FUNCTION_NAME = re.compile(r"(\w+)\s*\((?!\s*\*)")


class Preprocessed(NamedTuple):
    text: str
    macros: dict[str, str]
    labels: dict[str, str]
    """Functions that an `asm("symbol")` label renames."""
    typeofs: dict[str, str]
    """The stand-in typedef names that replaced `__typeof__(...)`, with what they replaced."""
    files: tuple[Path, ...]


def _run(paths: Sequence[Path], flags: Sequence[str], tail: str = "") -> str:
    command = [*compiler(), "-E", "-w", "-x", "c", "-std=gnu11", *flags]
    for path in paths:
        command += ["-include", str(path.absolute())]
    return run_tool([*command, "-"], "gcc", tail)


def preprocess(paths: Sequence[Path], flags: Sequence[str]) -> Preprocessed:
    for path in paths:
        if not path.is_file():
            raise AutogenError(f"{path} is not a file: name the driver's header")
        if path.stat().st_size > MAX_BYTES:
            raise AutogenError(f"{path} is larger than the limit of {MAX_BYTES >> 20} MB")
    raw = _run(paths, ["-dD", *flags])
    files = tuple(Path(name) for name in dict.fromkeys(_LINE_MARKER.findall(raw)))
    result = Preprocessed("", dict(_DEFINE.findall(raw)), {}, {}, files)
    return result._replace(text="".join(_simplify(_DIRECTIVE.sub("", raw), result)))


def expand(paths: Sequence[Path], flags: Sequence[str], names: Sequence[str]) -> dict[str, str]:
    """Returns what each of these macros expands to in the end."""
    output = _run(paths, ["-P", *flags], "".join(f'@"{name}" {name}\n' for name in names))
    return dict(re.findall(r'^@"(\w+)" (.*?)\s*$', output, re.MULTILINE))


def expand_macros(
    paths: Sequence[Path], flags: Sequence[str], macros: dict[str, str]
) -> dict[str, str]:
    """The macros that expand, in the end, to one name."""
    names = [name for name, body in macros.items() if _MAY_RENAME.fullmatch(body)]
    expanded = expand(paths, flags, names).items()
    return {name: text.strip("()") for name, text in expanded if re.fullmatch(r"\(?\w+\)?", text)}


def _end_of_group(tokens: Iterator[re.Match[str]], depth: int, length: int) -> int:
    """Consumes tokens until the brackets balance."""
    for token in tokens:
        depth += _DEPTH.get(token[0], 0)
        if depth <= 0 and token[0] in _DEPTH:
            return token.end()
    return length


def _blank(text: str) -> str:
    lines = text.split("\n")
    return " " + "\n".join(line if line.startswith("#") else "" for line in lines)


def _simplify(text: str, found: Preprocessed) -> list[str]:
    """Drops GNU extensions and function bodies, which may hold anything that GCC accepts."""
    pieces: list[str] = []
    tokens = _TOKEN.finditer(text)
    copied = declaration_start = braces = 0
    previous = ""  # the last character of C that was kept
    for token in tokens:
        word, end = token[0], token.end()
        between = text[copied : token.start()]
        previous = between.rstrip()[-1:] or previous
        if word in _DROPPED_WORDS or word == "[[":
            end = _end_of_group(tokens, _DEPTH.get(word, 0), len(text))
            operand = text[token.end() : end]
            if "asm" in word and previous == ")":
                name = _FUNCTION_NAME.search("".join([*pieces[declaration_start:], between]))
                if name:
                    found.labels[name[1]] = "".join(re.findall(r'"(\w*)"', operand))
            word = _blank(operand)
        elif word in ("__typeof__", "typeof"):
            end = _end_of_group(tokens, 0, len(text))
            word = f"xs_typeof_{len(found.typeofs)}_"
            found.typeofs[word] = "__typeof__" + text[token.end() : end]
            word += _blank(text[token.end() : end])
        elif word == "{" and braces == 0 and previous == ")":
            end = _end_of_group(tokens, 1, len(text))
            word = "{}" + _blank(text[token.end() : end])
            declaration_start = len(pieces) + 2
        else:
            braces += {"{": 1, "}": -1}.get(word, 0)
            word = _RESPELLED.get(word, word)
            if word == ";":
                declaration_start = len(pieces) + 2
        if not word.lstrip().startswith("#"):
            previous = word.strip()[-1:] or previous
        pieces += [between, word]
        copied = end
    return [*pieces, text[copied:]]
