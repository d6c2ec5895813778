"""The name by which people know a program: its file's, or for an interpreter its script's."""

import re
from collections.abc import Sequence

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
}
# Short options that take no value, written as one word with the last one.
_PYTHON_SWITCHES = re.compile(r"^-[bBdEiIOPqRsSuvx]+(?=[cmWX])")
_SHELL_SWITCHES = re.compile(r"^-[a-zA-Z]*(c)[a-zA-Z]*$|^-[a-zA-Z]+(o)$")


def name_of(words: Sequence[str]) -> str:
    """Given a command line."""
    program = _file_name(words[0]).removeprefix("-") if words else ""  # a login shell has a dash
    return (_script(program, words[1:]) or program or "?")[:_MAX_LENGTH]


def _file_name(path: str) -> str:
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
        if word in with_code or word == "-":
            return None
        if word in with_value:
            next(words, None)
        elif not word.startswith("-"):
            return _file_name(word)
    return None
