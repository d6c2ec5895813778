"""The name by which people know a program: its file's, or for an interpreter its script's.

A name goes into the history and the metrics, so it must never hold an argument.
"""

import re
from collections.abc import Collection, Sequence

_MAX_LENGTH = 64
# For each interpreter: its options that take the next word, and those that give code in place of
# a script.
_INTERPRETERS = {
    r"(python|pypy)[\d.]*[dtw]?": ("-W -X --check-hash-based-pycs", "-c"),
    r"(ba|da|k|z)?sh": ("-o +o -O +O --rcfile --init-file", "-c -s"),
    r"node|nodejs": ("-r --require --import --loader", "-e --eval -p --print"),
    r"ruby[\d.]*": ("-I -r -C", "-e"),
    r"perl[\d.]*": ("-I", "-e -E"),
    r"lua(jit)?[\d.]*": ("-l", "-e"),
    r"julia": ("-t --threads -p --procs -L --load -J --sysimage", "-e --eval -E --print"),
    r"java": ("-cp -classpath --class-path -p --module-path --add-modules --add-opens", ""),
    r"wine(64)?(-preloader)?": ("", ""),
}
# Short options that take no value, written as one word with the last one.
_PYTHON_SWITCHES = re.compile(r"^-[bBdEiIOPqRsSuvx]+(?=[cmWX])")
_SHELL_SWITCHES = re.compile(r"^-[a-zA-Z]*(c)[a-zA-Z]*$|^-[a-zA-Z]+(o)$")
_CODE_SWITCHES = re.compile(r"^-[aclnpstuw0-9]+(?=[eE]$)")  # as in `perl -ne CODE`
_WINDOWS_PATH = re.compile(r"[A-Za-z]:[\\/]|\\\\")
_WINDOWS_PROGRAM = re.compile(r"(?is).*?\.exe(?= |\Z)")
_SCRIPT_NAME = re.compile(r"[\w ()+-]+\.(py|sh|[cm]?js|rb|pl|lua|jl|jar|exe)")
_KERNEL_NAME_BYTES = 15
UNKNOWN = "?"


def name_of(words: Sequence[str], kernel_names: Collection[str] = ()) -> str:
    """Given a command line, and what the kernel calls the process and its file."""
    path, more = _split_title(words[0].strip(), kernel_names) if words else ("", [])
    # A login shell has a dash in front, and a title such as "gunicorn: worker" a colon behind.
    program = _file_name(path).removeprefix("-").removesuffix(":")
    return (_script(program, [*more, *words[1:]]) or program or UNKNOWN)[:_MAX_LENGTH]


def without_arguments(name: str) -> str:
    """Mends a name that version 0.1 recorded: all that followed the last slash of the first word.

    That may have been a whole command line, or the end of an argument and those after it.
    """
    if _WINDOWS_PATH.match(name) or _WINDOWS_PROGRAM.match(name):
        name = name_of([name])
    if " -" in name or not _SCRIPT_NAME.fullmatch(name):
        name = name.partition(" ")[0].removesuffix(":")
    return UNKNOWN if not name or re.search(r"[=?&@]|^-", name) else name


def _split_title(title: str, kernel_names: Collection[str]) -> tuple[str, list[str]]:
    """Finds where the program's path ends, in a first word that may hold arguments too.

    Chromium, and whatever sets its own title, joins them with spaces. So may a path have spaces.
    """
    head = title.partition(" -")[0]
    words = head.split(" ")
    ends = (" ".join(words[:count]) for count in range(1, min(len(words), 16) + 1))
    path = next((end for end in ends if _is_called(end, kernel_names)), words[0])
    if _WINDOWS_PATH.match(head) and (found := _WINDOWS_PROGRAM.match(head)):
        path = found[0]
    return path, title[len(path) :].split()


def _is_called(path: str, kernel_names: Collection[str]) -> bool:
    """A name that the kernel has cut short vouches for the word in which it ends, and no more.

    Whoever sets a title may give the kernel its start too, so a bare name is not vouched for.
    """
    name = _file_name(path)
    start, rest = name[:_KERNEL_NAME_BYTES], name[_KERNEL_NAME_BYTES:]
    return "/" in path and (name in kernel_names or (start in kernel_names and " " not in rest))


def _file_name(path: str) -> str:
    if _WINDOWS_PATH.match(path) or path.lower().endswith(".exe"):
        path = path.replace("\\", "/")
    return path.rstrip("/").rpartition("/")[2]


def _script(program: str, arguments: Sequence[str]) -> str | None:
    known = (options for name, options in _INTERPRETERS.items() if re.fullmatch(name, program))
    if not (options := next(known, None)):
        return None
    with_value, with_code = map(str.split, options)
    words = iter(arguments)
    for word in words:
        if program.startswith("py"):
            word = _PYTHON_SWITCHES.sub("-", word)
            if word.startswith("-m"):
                return word[2:] or next(words, None)
            word = word[:2] if word.startswith("-c") else word
        elif program.endswith("sh"):
            word = _SHELL_SWITCHES.sub(r"-\1\2", word)
        else:
            word = _CODE_SWITCHES.sub("-", word)
            word = word[:2] if word[:2] in with_code else word
        if word in with_code or word == "-":
            return None
        if word in with_value:
            next(words, None)
        elif not word.startswith("-"):
            return _file_name(word)
    return None
