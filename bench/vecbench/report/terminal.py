"""The answer on a terminal. Everything is printed as `Text`, so that brackets in a name are not taken for markup."""

from collections.abc import Iterable, Sequence

from rich import box
from rich.console import Console
from rich.table import Table as RichTable
from rich.text import Text

from vecbench.model.run import Run
from vecbench.report import findings
from vecbench.report.answer import answer
from vecbench.report.sections import Section
from vecbench.report.table import Table, best_table, caption, legend

# What goes first when the terminal is narrow. summary.csv and the page have it all.
_EXPENDABLE = ("ceiling", "fps")


def make_console(*, stderr: bool = False) -> Console:
    console = Console(stderr=stderr, markup=False, emoji=False, highlight=False, soft_wrap=True)
    if not console.is_terminal:
        console.width = 1000  # A log has no margin to wrap at.
    return console


def print_grid(
    console: Console,
    headings: Sequence[str],
    rows: Iterable[Sequence[str]],
    *,
    left_columns: int | None = None,
    bold: Sequence[bool] = (),
) -> None:
    grid = RichTable(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, padding=(0, 1, 0, 0))
    for index, heading in enumerate(headings):
        left = left_columns is None or index < left_columns
        grid.add_column(heading, justify="left" if left else "right", overflow="fold")
    for index, cells in enumerate(rows):
        grid.add_row(*map(Text, cells), style="bold" if index < len(bold) and bold[index] else None)
    for line in console.render_lines(grid, pad=False):
        text = Text.assemble(*((segment.text, segment.style or "") for segment in line))
        text.rstrip()
        console.print(text)


def _fitted(table: Table, width: int) -> list[int]:
    """The columns to show."""
    widths = {
        index: 2 + max(len(cells[index]) for cells in (table.headings, *table.rows))
        for index in range(len(table.headings))
    }
    for heading in _EXPENDABLE:
        if sum(widths.values()) - 2 > width and heading in table.headings:
            del widths[table.headings.index(heading)]
    return list(widths)


def print_run(console: Console, run: Run, sections: list[Section]) -> None:
    tables = []
    for section in sections:
        console.print()
        detail = f" ({caption(run, section)})" if section.measured else ""
        console.print(Text.assemble((section.title, "bold"), detail))
        for index, sentence in enumerate(answer(run, section)):
            console.print(f"  {sentence}", style=None if index else "bold")
        if section.measured:
            tables.append(table := best_table(run, section))
            shown = _fitted(table, console.width)
            rows = [[cells[index] for index in shown] for cells in table.rows]
            console.print()
            print_grid(console, [table.headings[i] for i in shown], rows, left_columns=2, bold=table.leading)
        for note in findings.notes(run, section):
            console.print(note, style="dim" if note.startswith(("warning", "skipped")) else "red")
    console.print()
    if tables:
        console.print(f"{legend(tables)} The report and summary.csv have every case.", style="dim")
        console.print(findings.precision(run, sections))
    for warning in findings.run_warnings(run):
        console.print(f"Warning: {warning}", style="yellow")
