"""Renders a document as Markdown."""

import html
import os
import re
import textwrap
from collections.abc import Sequence
from pathlib import Path

from vecbench.report.document import Block, Bullets, Chart, Code, Fold, Heading, Paragraph, Table, Tone

_MARKS = {Tone.LEAD: "**{}**", Tone.WARNING: "> {}"}


def _escaped(text: str) -> str:
    return re.sub(r"[\\`*_\[\]<>|$~&#]", r"\\\g<0>", " ".join(text.split()))


def _link(chart: Chart, folders: Sequence[Path]) -> str:
    """Flame graphs have no PNG."""
    paths = (folder / f"{chart.stem}.{ending}" for ending in ("png", "svg") for folder in folders)
    return Path(os.path.relpath(next(filter(Path.exists, paths)), folders[0])).as_posix()


def _render_block(block: Block, folders: Sequence[Path]) -> str:
    match block:
        case Heading(text, level, note):
            return f"{'#' * level} {_escaped(text)}\n\n{_escaped(note)}".strip()
        case Paragraph(text, tone) if text:
            return _MARKS.get(tone, "{}").format(_escaped(text))
        case Bullets(items):
            return "\n".join(f"- {_escaped(item)}" for item in items)
        case Table(headings, rows, left_columns) if rows:
            head, *body = (f"| {' | '.join(map(_escaped, cells))} |" for cells in (headings, *rows))
            rule = ["---" if index < left_columns else "--:" for index in range(len(headings))]
            return "\n".join([head, f"|{'|'.join(rule)}|", *body])
        case Code(text):
            return textwrap.indent(text, "    ")
        case Chart(_, description):
            return f"![{_escaped(description)}]({_link(block, folders)})"
        case Fold(title, inner, is_open):
            start = "<details open>" if is_open else "<details>"
            return f"{start}<summary>{html.escape(title)}</summary>\n\n{render(inner, folders)}\n</details>"
    return ""


def render(blocks: Sequence[Block], folders: Sequence[Path] = ()) -> str:
    """The file goes in the first of `folders`, and its charts may lie in any of them."""
    return "\n\n".join(filter(None, (_render_block(block, folders) for block in blocks))) + "\n"
