"""Saves a document as a pair of pages."""

from pathlib import Path

from vecbench.report import html, markdown
from vecbench.report.document import Document, shareable
from vecbench.storage import store


def write_pages(document: Document, stem: str, *folders: Path) -> None:
    """The pages go in the first folder, and their charts may lie in any."""
    document = shareable(document)
    store.write_text(folders[0] / f"{stem}.md", markdown.render([*document.summary, *document.details], folders))
    store.write_text(folders[0] / f"{stem}.html", html.render(document, folders))
