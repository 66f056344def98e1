"""The paths that a child's command line plainly writes to. A program's other writes can't be seen from Python."""

import os
import re
import shlex
from collections.abc import Iterator, Sequence
from itertools import groupby, pairwise
from pathlib import Path, PurePath
from string import Template
from typing import Any

_CHANGE_EVERY_PATH = {"rm", "rmdir", "mv", "touch", "tee", "truncate", "chmod", "del", "rd", "move", "md", "ren"}
_WRITE_THE_LAST = {"cp", "rsync", "ln", "ffmpeg", "copy", "xcopy"}
_SHELLS = {"sh", "bash", "zsh", "dash", "cmd"}
_SEPARATORS = {";", "&", "&&", "|", "||", "(", ")"}


def _words(line: str) -> list[str]:
    reader = shlex.shlex(line.replace("\n", " ; "), posix=True, punctuation_chars=True)
    reader.whitespace_split, reader.escape = True, "" if os.name == "nt" else "\\"
    try:
        return [os.path.expanduser(os.path.expandvars(word)) for word in reader]
    except ValueError:
        return line.split()


def _program(word: str) -> str:
    """imageio's ffmpeg has its version in its name."""
    return PurePath(word).stem.lower().partition("-")[0]


def writes_its_last_word(command: Sequence[Any]) -> bool:
    words = list(map(os.fsdecode, command))
    return len(words) > 1 and _program(words[0]) in _WRITE_THE_LAST and not words[-1].startswith(("-", "pipe:"))


def _of_one_program(words: list[str]) -> Iterator[str]:
    program = _program(words[0])
    flag_starts = ("-", "/") if program in ("del", "rd", "move", "copy", "xcopy") else "-"
    paths = [word for word in words[1:] if not word.startswith(flag_starts)]
    yield from (word for before, word in pairwise(words) if before.endswith(">"))
    if program in _SHELLS and (start := next((n for n, word in enumerate(words) if word in ("-c", "/c")), 0)):
        yield from written(" ".join(words[start + 1 :]))
    elif program == "mkdir":
        yield from (path for path in paths if not os.path.isdir(path))
    elif program in _CHANGE_EVERY_PATH:
        yield from paths
    elif program in _WRITE_THE_LAST:
        yield from paths[-1:]


def written(command: str | bytes | Sequence[str | bytes]) -> Iterator[str]:
    """`command` is a line for a shell, or a program with its arguments."""
    if not isinstance(command, str | bytes):
        yield from _of_one_program(list(map(os.fsdecode, command)))
        return
    for is_separator, words in groupby(_words(os.fsdecode(command)), _SEPARATORS.__contains__):
        if not is_separator:
            yield from _of_one_program(list(words))


def written_by_a_shell_script(command: Sequence[str]) -> Iterator[str]:
    """If the command runs one. Its own variables are filled in where they are plain."""
    is_given = _program(command[0]) in _SHELLS
    name = next((word for word in command[is_given:] if not word.startswith("-")), "")
    if (is_given or name.endswith(".sh")) and os.path.isfile(name):
        variables: dict[str, str] = {}
        for line in Path(name).read_text(errors="replace").replace("\\\n", " ").splitlines():
            line = Template(line).safe_substitute(variables)
            if found := re.fullmatch(r"\s*(?:export )?(\w+)=(\S+)", line):
                variables[found[1]] = found[2].strip("\"'")
            yield from written(line)
