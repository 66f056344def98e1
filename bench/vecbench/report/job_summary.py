"""Adds a document to the summary of a GitHub Actions job."""

import os
from dataclasses import replace
from pathlib import Path

from vecbench.report import markdown
from vecbench.report.document import Document, shareable

_MOST_BYTES = 2**20
_CUT = b"\n\nCut short: gate.json has every case.\n"


def add_to_job_summary(document: Document) -> Document:
    """Outside such a job, this does nothing. A failure comes back as the document's `error`, and keeps the verdict."""
    if not (name := os.environ.get("GITHUB_STEP_SUMMARY")):
        return document
    text = f"\n{markdown.render(shareable(document.summary))}".encode(errors="replace")
    try:
        with Path(name).open("ab") as summary:
            if len(text) > (room := _MOST_BYTES - summary.tell()):  # GitHub drops a summary that is too long, whole.
                kept = text[: max(0, room - len(_CUT))].rpartition(b"\n")[0]
                text = kept and kept + _CUT
            summary.write(text)
    except OSError as error:
        return replace(document, error=f"Can't add to the job summary {name}: {error.strerror}.")
    return document
