"""Renders a document on a terminal. Markup is off, so brackets in a name stay text."""

from collections.abc import Sequence

from rich import box, table
from rich.console import Console
from rich.syntax import Syntax
from rich.text import Text

from vecbench.report.document import Block, Bullets, Code, Heading, Paragraph, Table, TerminalOnly, Tone, shareable

_STYLES = {Tone.LEAD: "bold", Tone.QUIET: "dim", Tone.WARNING: "yellow", Tone.ERROR: "red"}


def make_console(*, stderr: bool = False) -> Console:
    console = Console(stderr=stderr, markup=False, emoji=False, highlight=False, soft_wrap=True)
    if not console.is_terminal:
        console.width = 1000  # A log has no margin to wrap at.
    return console


def say(text: str, style: str | None = None) -> None:
    """On standard error."""
    make_console(stderr=True).print(shareable(text), style=style)


def _fitting_columns(content: Table, width: int) -> list[int]:
    columns = enumerate(zip(content.headings, *content.rows, strict=True))
    widths = {index: 2 + max(map(len, cells)) for index, cells in columns}
    for heading in content.expendable:
        if sum(widths.values()) - 2 > width and heading in content.headings:
            del widths[content.headings.index(heading)]
    return list(widths)


def _print_table(console: Console, content: Table) -> None:
    grid = table.Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, padding=(0, 1, 0, 0))
    shown = _fitting_columns(content, console.width)
    for index in shown:
        is_left = index < content.left_columns
        grid.add_column(content.headings[index], justify="left" if is_left else "right", overflow="fold")
    for number, cells in enumerate(content.rows):
        grid.add_row(*(Text(cells[index]) for index in shown), style="bold" if number in content.bold_rows else None)
    for line in [[], *console.render_lines(grid, pad=False), []]:
        text = Text.assemble(*((segment.text, segment.style or "") for segment in line))
        text.rstrip()
        console.print(text)


def render(console: Console, blocks: Sequence[Block]) -> None:
    for block in shareable(blocks):
        match block:
            case Heading(text, level, note) if level > 1:
                console.print(Text.assemble("\n", (text, "bold"), f" ({note})" if note else ""))
            case Paragraph(text, tone) if text:
                console.print(text, style=_STYLES.get(tone))
            case Bullets(items, tone):
                for item in items:
                    console.print(f"- {item}", style=_STYLES.get(tone))
            case Table() if block.rows:
                _print_table(console, block)
            case Code(text, language) if console.is_terminal:
                console.print(Syntax(text, language, theme="ansi_dark", background_color="default").highlight(text))
            case Code(text):
                print(text, file=console.file)  # Rich would change a diff's tabs and line ends.
            case TerminalOnly(inner):
                render(console, inner)
