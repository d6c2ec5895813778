"""Merges a folder of headers into one that compiles alone."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Iterator, Sequence
from fnmatch import fnmatch
from pathlib import Path
from typing import NamedTuple

from xsched_autogen._errors import AutogenError
from xsched_autogen._tools import compiler, run_tool

BANNER = "/* Merged by xsched autogen. Each part keeps its own licence notice. */\n"
MAX_BYTES = 32 << 20
MAX_NESTING = 200

_COMMENT_OR_STRING = re.compile(r'/\*.*?(?:\*/|\Z)|//[^\n]*|"(?:\\.|[^"\\\n])*"', re.DOTALL)
_DIRECTIVE = re.compile(r"^[ \t]*#[ \t]*(\w+)((?:\\\n|.)*)", re.MULTILINE)
_OPERAND = re.compile(r'\s*(<[^>\n]+>|"[^"\n]+")')
_NOT_DEFINED = re.compile(r"(?:ifndef|if\s*!\s*defined)[\s(]*(\w+)[\s)]*")
# `once` is refused in a main file. The notices speak of files that the result does not have.
_DROPPED = re.compile(r"pragma\s+(?:once|message)\b|warning\b")


class _Directive(NamedTuple):
    start: int
    end: int
    word: str
    """`if`, `else`, `endif`, `include`, or `drop`."""
    target: Path | None = None


class _File(NamedTuple):
    text: str
    directives: list[_Directive]
    guarded: bool

    def includes(self) -> Iterator[tuple[Path, bool]]:
        """Each included header, and whether a condition decides that."""
        depth = 0
        for directive in self.directives:
            depth += {"if": 1, "endif": -1}.get(directive.word, 0)
            if directive.target:
                yield directive.target, depth > 0


def merge_headers(directory: Path, exclude: Sequence[str], include_dirs: Sequence[Path]) -> str:
    for folder in (directory, *include_dirs):
        if not folder.is_dir():
            raise AutogenError(f"{folder} is not a folder")
    sources = _Sources(directory.resolve(), exclude, include_dirs)
    if not sources.wanted:
        raise AutogenError(f"{directory} has no .h file that is not excluded")
    return _Merger(sources).text()


def _system_folders() -> set[Path]:
    """Where the compiler finds <stdint.h> and the like, which stay outside the result."""
    listing = run_tool([*compiler(), "-M", "-x", "c", "-"], "gcc", "#include <stdint.h>\n")
    folders = {Path(name).resolve().parent for name in listing.split() if name.endswith(".h")}
    return folders | {folder.parent for folder in folders if folder.name == "bits"}


def _mask_comment(match: re.Match[str]) -> str:
    return match[0] if match[0][0] == '"' else re.sub(r"[^\n]", " ", match[0])


class _Sources:
    """The headers to merge, and those that they include from the same places."""

    def __init__(self, directory: Path, exclude: Sequence[str], folders: Sequence[Path]) -> None:
        self._directory = directory
        self._exclude = exclude
        system = _system_folders() if folders else set()
        self._folders = [item.resolve() for item in folders if item.resolve() not in system]
        found = sorted(path for path in directory.rglob("*.h") if path.is_file())
        self.wanted = list(dict.fromkeys(p.resolve() for p in found if not self._excluded(p)))
        self.files: dict[Path, _File] = {}
        pending, size = list(self.wanted), 0
        while pending:
            path = pending.pop()
            if path in self.files:
                continue
            size += path.stat().st_size
            if size > MAX_BYTES:
                raise AutogenError(f"{directory} has over {MAX_BYTES >> 20} MB of headers")
            self.files[path] = self._read(path)
            pending += [target for target, _ in self.files[path].includes()]

    def name(self, path: Path) -> str:
        for folder in (self._directory, *self._folders):
            if path.is_relative_to(folder):
                return str(path.relative_to(folder))
        return path.name

    def _excluded(self, path: Path) -> bool:
        name = Path(self.name(path))
        spellings = {*name.parts, str(name), str(path)}
        return any(fnmatch(text, glob.rstrip("/")) for text in spellings for glob in self._exclude)

    def _find(self, operand: str, includer: Path) -> Path | None:
        name = operand[1:-1]
        beside = [includer.parent] if operand[0] == '"' else []
        for folder in (*beside, *self._folders, self._directory):
            # A wrapper named like a standard header includes the system's, not itself.
            if os.path.isfile(folder / name) and (folder / name).resolve() != includer:
                return (folder / name).resolve()
        # <CL/cl.h> names a file of /usr/include/CL from further up.
        for folder in self._directory.parents:
            if (folder / name).is_relative_to(self._directory) and os.path.isfile(folder / name):
                return (folder / name).resolve()
        return None

    def _read(self, path: Path) -> _File:
        text = path.read_text("utf-8-sig", "surrogateescape")
        code = _COMMENT_OR_STRING.sub(_mask_comment, text)
        found = list(_DIRECTIVE.finditer(code))
        guard = _guard(found)
        directives = []
        depth = 0
        for match in found:
            word, start = match[1], match.start(1) - len(match[0].split(match[1])[0].lstrip())
            operand = _OPERAND.match(match[2])
            depth += word.startswith("if") - (word == "endif")
            if depth < 0:
                line = code.count("\n", 0, start) + 1
                raise AutogenError(f"{path}:{line}: #endif without #if")
            if match in guard:
                continue
            if word.startswith(("if", "el", "endif")):
                kind = {"if": "if", "el": "else", "en": "endif"}[word[:2]]
                directives.append(_Directive(start, start, kind))
            elif _DROPPED.match(word + match[2]):
                directives.append(_Directive(start, match.start() + len(match[0].rstrip()), "drop"))
            elif word == "include" and operand and (target := self._find(operand[1], path)):
                end = match.start(2) + operand.end()
                if self._excluded(target):
                    directives.append(_Directive(start, end, "drop"))
                else:
                    directives.append(_Directive(start, end, "include", target))
        if depth:
            raise AutogenError(f"{path}:{code.count(chr(10)) + 1}: an #if has no #endif")
        return _File(text, directives, bool(guard))


def _guard(directives: list[re.Match[str]]) -> list[re.Match[str]]:
    """The #ifndef and #endif that enclose the whole file, if it has such a pair."""
    real = [item for item in directives if item[1] != "pragma"]
    opening = _NOT_DEFINED.fullmatch(real[0][1] + real[0][2]) if len(real) > 2 else None
    if not opening or real[1][1] != "define" or real[1][2].split()[:1] != [opening[1]]:
        return []
    depth = 0
    for item in real[:-1]:
        depth += item[1].startswith("if") - (item[1] == "endif")
        if depth == 0 or (depth == 1 and item[1].startswith("el")):
            return []
    return [real[0], real[-1]]


class _Merger:
    """Puts each header where it is first included, so that it sees the same macros as before.

    One that only a condition includes stays under that condition. One that is needed in any case
    is moved in front of the condition.
    """

    def __init__(self, sources: _Sources) -> None:
        self._sources = sources
        self._pieces: list[str] = []
        self._branches: list[set[Path]] = [set()]  # what each open branch has included
        self._outermost = 0  # the piece at which the outermost open condition starts
        self._nesting = self._size = 0
        included = {target for file in sources.files.values() for target, _ in file.includes()}
        self._roots = [path for path in sources.wanted if path not in included]
        reached = self._reach(self._roots, through_conditions=True)
        self._roots += [path for path in sources.wanted if path not in reached]  # cycles
        self._always = self._reach(self._roots, through_conditions=False)

    def _reach(self, roots: Iterable[Path], *, through_conditions: bool) -> set[Path]:
        reached, pending = set(), list(roots)
        while pending:
            if (path := pending.pop()) not in reached:
                reached.add(path)
                for target, conditional in self._sources.files[path].includes():
                    if through_conditions or not conditional:
                        pending.append(target)
        return reached

    def text(self) -> str:
        for path in self._roots:
            self._include(path)
        guard = f"XSCHED_MERGED_{_identifier(self._sources.name(self._roots[0]))}"
        return f"{BANNER}#ifndef {guard}\n#define {guard}\n{''.join(self._pieces)}\n#endif\n"

    def _include(self, path: Path) -> None:
        if any(path in branch for branch in self._branches):
            return
        if len(self._branches) == 1 or path not in self._always:
            self._emit(path)
            return
        condition, branches = self._pieces[self._outermost :], self._branches[1:]
        del self._pieces[self._outermost :], self._branches[1:]
        self._emit(path)
        self._outermost = len(self._pieces)
        self._pieces += condition
        self._branches += branches

    def _emit(self, path: Path) -> None:
        file, name = self._sources.files[path], self._sources.name(path)
        self._nesting += 1
        self._size += len(file.text)
        if self._nesting > MAX_NESTING or self._size > MAX_BYTES:
            raise AutogenError(f"{path}: includes are nested too deeply")
        self._branches[-1].add(path)
        # Two conditions may each bring a copy, and both may hold.
        needs_guard = len(self._branches) > 1 and not file.guarded
        self._pieces.append(f"\n/* ---- {name.replace('*', '_')} ---- */\n")
        if needs_guard:
            guard = f"XSCHED_PART_{_identifier(name)}"
            self._pieces.append(f"#ifndef {guard}\n#define {guard}\n")
        copied = 0
        for directive in file.directives:
            self._pieces.append(file.text[copied : directive.start])
            copied = directive.end
            self._follow(directive)
        self._pieces.append(file.text[copied:] + ("\n#endif\n" if needs_guard else "\n"))
        self._pieces.append(f"/* ---- end of {name.replace('*', '_')} ---- */\n")
        self._nesting -= 1

    def _follow(self, directive: _Directive) -> None:
        if directive.target:
            self._include(directive.target)
        elif directive.word == "if":
            if len(self._branches) == 1:
                self._outermost = len(self._pieces)
            self._branches.append(set())
        elif directive.word == "else" and len(self._branches) > 1:
            self._branches[-1] = set()
        elif directive.word == "endif":
            self._branches.pop()


def _identifier(name: str) -> str:
    return re.sub(r"\W", "_", name, flags=re.ASCII).upper()
