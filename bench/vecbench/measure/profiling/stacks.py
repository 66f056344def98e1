"""Reads py-spy's raw format."""

import re
from dataclasses import dataclass
from pathlib import PurePath
from typing import NamedTuple

# A frame's name and a command line may both hold ";", so neither is found by splitting on it.
_THREAD = re.compile(r'process (\d+):"(?:(?!";process \d+:").)*?";thread \((\w+)\)[^;]*(?:;(.*))?$')
_FRAME = re.compile(r"(.+?) \(((?:/|<|\.)[^\0]*?|[^()]*?)(?::(\d+))?\)(?:;|$)")
_LIBRARY_FOLDERS = re.compile(r".*/(?:site-packages|dist-packages|lib/python3\.\d+)/|.*/(?=vec(?:bench|backends)/)")


class Frame(NamedTuple):
    function: str
    file: str
    line: int
    """0 in native code."""

    @property
    def short_file(self) -> str:
        """From its package on. It names no folder of the machine."""
        short = _LIBRARY_FOLDERS.sub("", self.file)
        return PurePath(short).name if short.startswith("/") else short

    @property
    def label(self) -> str:
        unnamed = self.function.startswith("0x")
        return f"[{PurePath(self.file).name}]" if unnamed else f"{self.function} ({self.short_file})"


@dataclass(frozen=True)
class Stack:
    pid: int
    thread: int
    frames: tuple[Frame, ...]
    """Outermost first."""
    count: float


def parse(raw: str) -> list[Stack]:
    """Lines that are not whole are left out."""
    stacks = []
    for line in raw.splitlines():
        text, _, count = line.rpartition(" ")
        if count.isdigit() and (found := _THREAD.search(text)):
            frames = [Frame(name, file, int(number or 0)) for name, file, number in _FRAME.findall(found[3] or "")]
            if frames:
                stacks.append(Stack(int(found[1]), int(found[2], 0), tuple(frames), int(count)))
    return stacks
