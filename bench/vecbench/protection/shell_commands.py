"""The paths that a child's command line plainly writes to. A program's other writes can't be seen from Python."""

import os
import shlex
from collections.abc import Iterator, Sequence
from itertools import groupby, pairwise
from pathlib import PurePath

_CHANGE_EVERY_PATH = {
    "rm",
    "rmdir",
    "mv",
    "mkdir",
    "touch",
    "tee",
    "truncate",
    "chmod",
    "del",
    "rd",
    "move",
    "md",
    "ren",
}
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


def _of_one_program(words: list[str]) -> Iterator[str]:
    program = PurePath(words[0]).stem.lower()
    flag_starts = ("-", "/") if program in ("del", "rd", "move", "copy", "xcopy") else "-"
    paths = [word for word in words[1:] if not word.startswith(flag_starts)]
    yield from (word for before, word in pairwise(words) if before.endswith(">"))
    if program in _SHELLS and (start := next((n for n, word in enumerate(words) if word in ("-c", "/c")), 0)):
        yield from written(" ".join(words[start + 1 :]))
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
