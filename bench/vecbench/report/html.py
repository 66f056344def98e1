"""Renders a document as one HTML file that needs no network."""

import base64
from collections.abc import Sequence
from pathlib import Path

from jinja2 import Environment, PackageLoader, StrictUndefined

from vecbench.report.document import Block, Chart, Document, shareable


def _render(template: str, folders: Sequence[Path], blocks: Sequence[Block], details: Sequence[Block]) -> str:
    def embedded(chart: Chart) -> str:
        # As an image, an SVG can run no script and fetch nothing.
        path = next(filter(Path.exists, (folder / f"{chart.stem}.svg" for folder in folders)))
        return f"data:image/svg+xml;base64,{base64.b64encode(path.read_bytes()).decode()}"

    loader = PackageLoader("vecbench.report", "")
    templates = Environment(loader=loader, autoescape=True, undefined=StrictUndefined, trim_blocks=True)
    templates.filters["kind"] = lambda block: type(block).__name__
    return templates.get_template(template).render(blocks=[*blocks, *details], details=details, embedded=embedded)


def render(document: Document, folders: Sequence[Path]) -> str:
    """The document's charts may lie in any of `folders`."""
    return _render("page.html", folders, document.summary, document.details)


def render_part(blocks: Sequence[Block], folders: Sequence[Path]) -> str:
    """With no styles or scripts, for a page of someone else's."""
    return _render("blocks.html", folders, shareable(blocks), ())
