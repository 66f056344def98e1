"""Text for messages, file names and ids."""

import hashlib
import json
import re
from typing import Any


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def slug(text: str) -> str:
    """Text reduced to what is safe in a file name. Different texts may give the same slug."""
    return re.sub(r"[^A-Za-z0-9]+", "-", text)[:40].strip("-") or "env"


def digest(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:8]
