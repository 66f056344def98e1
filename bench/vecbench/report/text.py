"""Keeps users' text from being read as markup."""

import re


def markdown_text(value: object) -> str:
    """Text that Markdown shows as it is."""
    return re.sub(r"[\\`*_\[\]<>|$~&#]", r"\\\g<0>", " ".join(str(value).split()))


def markdown_table(headings: list[str], rows: list[list[str]], left_columns: int) -> str:
    rule = "|" + "---|" * left_columns + "--:|" * (len(headings) - left_columns)
    head, *body = (f"| {' | '.join(map(markdown_text, cells))} |" for cells in (headings, *rows))
    return "\n".join([head, rule, *body])
