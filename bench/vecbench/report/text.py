"""Keeps users' text from being read as markup."""

import re


def markdown_text(value: object) -> str:
    """Text that Markdown shows as it is."""
    return re.sub(r"[\\`*_\[\]<>|$~&#]", r"\\\g<0>", " ".join(str(value).split()))
