"""Text for messages, file names and ids."""

import hashlib
import json
import re
import shlex
import sys
from collections.abc import Iterable
from typing import Any


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def slug(text: str) -> str:
    """Text reduced to what is safe in a file name. Different texts may give the same slug."""
    return re.sub(r"[^A-Za-z0-9]+", "-", text)[:40].strip("-") or "env"


def command_line(words: Iterable[object]) -> str:
    """To be pasted into this system's shell. Windows' takes only double quotes."""
    if sys.platform != "win32":
        return shlex.join(map(str, words))
    quoted = (str(word).replace('"', '\\"') for word in words)
    return " ".join(word if re.fullmatch(r"[\w./\\:=@+-]+", word) else f'"{word}"' for word in quoted)


def digest(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:8]
