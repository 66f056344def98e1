"""Saves a document as a pair of pages."""

from pathlib import Path

from vecbench.report import html, markdown
from vecbench.report.document import Document
from vecbench.storage import store


def write_pages(document: Document, stem: str, *folders: Path) -> None:
    """The pages go in the first folder, and their charts may lie in any."""
    text = markdown.render([*document.summary, *document.details], folders)
    store.write_text(folders[0] / f"{stem}.md", store.hide_home(text))
    store.write_text(folders[0] / f"{stem}.html", store.hide_home(html.render(document, folders)))
