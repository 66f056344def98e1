"""What a command found, as blocks of plain text that terminal.py, markdown.py and html.py each render."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from enum import StrEnum, auto
from typing import Any, TypeVar, cast

from vecbench import privacy
from vecbench.errors import Exit


class Tone(StrEnum):
    PLAIN = auto()
    LEAD = auto()
    QUIET = auto()
    WARNING = auto()
    ERROR = auto()


@dataclass(frozen=True)
class Heading:
    """Level 1 is a page's title, which a terminal leaves out."""

    text: str
    level: int = 2
    note: str = ""


@dataclass(frozen=True)
class Paragraph:
    text: str
    tone: Tone = Tone.PLAIN


@dataclass(frozen=True)
class Bullets:
    items: Sequence[str]
    tone: Tone = Tone.PLAIN


@dataclass(frozen=True)
class Table:
    headings: Sequence[str]
    rows: Sequence[Sequence[str]]
    left_columns: int = 2
    """The columns after these hold numbers."""
    bold_rows: Sequence[int] = ()
    expendable: Sequence[str] = ()
    """The columns that a narrow terminal drops, in that order."""
    sortable: bool = False


@dataclass(frozen=True)
class Code:
    text: str
    language: str = "python"


@dataclass(frozen=True)
class Chart:
    """A picture that has been saved as `stem` plus an ending."""

    stem: str
    description: str


@dataclass(frozen=True)
class Fold:
    """A part of a page that the reader can open."""

    title: str
    blocks: Sequence["Block"]
    is_open: bool = False


@dataclass(frozen=True)
class TerminalOnly:
    blocks: Sequence["Block"]


Block = Heading | Paragraph | Bullets | Table | Code | Chart | Fold | TerminalOnly


@dataclass(frozen=True)
class Document:
    """A terminal shows the summary, and pages show the details after it."""

    summary: Sequence[Block]
    details: Sequence[Block] = ()
    exit_code: Exit = Exit.FINE
    error: str = ""
    """For standard error."""


Part = TypeVar("Part")
_QUOTED_HOME = re.compile(rf"'{privacy.HOME}(/[\w./-]*)'")
"""In a stored command. With a bare `~`, that can be pasted."""


def shareable(part: Part) -> Part:
    """A document or its blocks without secrets, and with `~` for the home folder."""

    def visit(own: Any) -> Any:
        match own:
            case Code(text, language):
                return Code(privacy.hide(text, home="~", is_code=True), language)
            case Chart() | Tone() | int():
                return own
            case str():
                return _QUOTED_HOME.sub(r"~\1", privacy.hide(own, home="~")).replace(privacy.HOME, "~")
            case Sequence():
                return [visit(each) for each in own]
        return replace(own, **{field.name: visit(getattr(own, field.name)) for field in fields(own)})

    return cast(Part, visit(part))
