"""How charts look: one fixed colour and marker a backend, from Okabe and Ito's and Tol's colour-blind-safe palettes."""

import warnings
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from math import nan
from pathlib import Path
from textwrap import fill
from typing import Any

import matplotlib as mpl
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, NullLocator

from vecbench.model import Case, digest
from vecbench.report.document import Chart
from vecbench.stats.intervals import Estimate
from vecbench.storage import store

CEILING: dict[str, Any] = {"color": "#555555", "linestyle": "--", "linewidth": 1.2}
CEILING_LABEL = "ceiling for Python envs (native ones can pass it)"
WIDTH = 10
"""In inches, of every chart on a run's page."""
_LOOKS = {
    "dummy": ("#0072B2", "o"),
    "subproc": ("#D55E00", "s"),
    "envpool": ("#009E73", "^"),
    "envpool-native": ("#000000", "v"),
    "gym-sync": ("#56B4E9", "D"),
    "gym-async": ("#E69F00", "P"),
    "sharded": ("#CC79A7", "*"),
    "sharded-pipe": ("#882255", "p"),
    "sharded-sb3": ("#AA4499", "h"),
    "envpool-async": ("#117733", "<"),
    "gym-native": ("#332288", "d"),
    "ale": ("#44AA99", ">"),
    "torchrl": ("#CC6677", "X"),
    "ray": ("#8C6D31", "8"),
    "sharded-async": ("#CC79A7", "^"),
    "sharded-background": ("#882255", "v"),
    "threads": ("#44AA99", "H"),
    "pufferlib": ("#999933", "o"),
    "pufferlib-async": ("#999933", "^"),
    "pufferlib-serial": ("#999933", "D"),
    "torchrl-serial": ("#CC6677", "D"),
    "tianshou": ("#332288", "s"),
    "torchrl-async": ("#CC6677", "^"),
    "supersuit": ("#999933", "s"),
    "gymnax": ("#8C6D31", "D"),
    "bare": ("#777777", "x"),
}
_SPARE_LOOKS = [(colour, marker) for colour in ("#999933", "#661100", "#6699CC") for marker in "1234"]
"""A backend that has no look of its own gets one of these, by its name."""
_LINES = {"fork": ":", "spawn": "-."}
SETTINGS: Any = {
    "axes.axisbelow": True,
    "axes.grid": True,
    "axes.spines.right": False,
    "axes.spines.top": False,
    "axes.titlesize": 11,
    "font.size": 10,
    "grid.color": "#e6e6e6",
    "legend.frameon": False,
    "pdf.fonttype": 42,  # Publishers refuse Type 3 fonts.
    "svg.fonttype": "none",
    "svg.hashsalt": "vecbench",
    "text.parse_math": False,  # An env may be named $x$.
    "text.usetex": False,
}


@dataclass(frozen=True)
class Output:
    """Where charts go. Each is a PNG and an SVG, and with `pdf` a PDF too."""

    folder: Path
    pdf: bool = False


@dataclass(frozen=True)
class Margins:
    """In inches. Fixed margins give panels one width, and spare the layout engine, which is most of a chart's cost."""

    left: float = 0.9
    right: float = 0.3
    top: float = 0.75
    bottom: float = 0.9


def label_inches(labels: Iterable[str]) -> float:
    """The margin for rows with these labels."""
    return min(4.6, max(2.6, 0.3 + 0.075 * max(map(len, labels), default=0)))


def label_row(axes: Axes, place: int, text: str) -> None:
    """Write to the right of the axes, where the text can cross no line."""
    axes.text(1.015, place, text, transform=axes.get_yaxis_transform(), va="center", fontsize=9)


def look(case: Case) -> dict[str, Any]:
    colour, marker = _LOOKS.get(case.backend, _SPARE_LOOKS[int(digest(case.backend), 16) % len(_SPARE_LOOKS)])
    return {
        "color": colour,
        "marker": marker,
        "linestyle": _LINES.get(case.start_method or "", "--" if case.python else "-"),
        "markerfacecolor": "white" if case.copy > 1 or case.python else colour,
    }


def error_bars(estimates: Iterable[Estimate]) -> list[list[float]]:
    """An estimate without an interval gets none, rather than one of no width."""
    spans = [(max(0, e.value - e.low), max(0, e.high - e.value)) if e.low and e.high else (nan, nan) for e in estimates]
    return [[below for below, _ in spans], [above for _, above in spans]]


def fps_label(frame_skip: int) -> str:
    if frame_skip == 1:
        return "fps (the same as steps/s)"
    return f"fps (steps/s times a frame skip of {frame_skip})"


def thousands() -> FuncFormatter:
    return FuncFormatter(lambda value, _: f"{value / 1000:,g}k" if value >= 1000 else f"{value:g}")


def doubling_axis(axes: Axes, values: Iterable[int], label: str) -> None:
    ticks = sorted(set(values))
    axes.set_xscale("log", base=2)
    axes.set_xlim(ticks[0] / 1.35, ticks[-1] * 1.35)
    ticks = ticks[:: 1 + len(ticks) // 12]
    axes.set_xticks(ticks, [str(tick) for tick in ticks])
    axes.xaxis.set_minor_locator(NullLocator())
    axes.set_xlabel(label)


def legend_below(figure: Figure, columns: int = 4) -> None:
    handles: dict[str, Any] = {}
    for axes in figure.axes:
        found, labels = axes.get_legend_handles_labels()
        handles |= dict(zip(labels, found, strict=True))
    if handles:
        place: Any = "outside lower center" if figure.get_layout_engine() else "lower center"
        figure.legend(handles.values(), handles.keys(), loc=place, ncols=min(columns, len(handles)))


@contextmanager
def drawing(
    out: Output, chart: Chart, title: str, size: tuple[float, float], margins: Margins | None = None
) -> Iterator[Figure]:
    """A figure that is saved at the end. It leaves pyplot and the caller's settings alone."""
    with mpl.rc_context(SETTINGS), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        (width, height), text = size, "\n".join(fill(line, int(size[0] * 10)) for line in title.split("\n"))
        figure = Figure(figsize=size, layout=None if margins else "constrained", facecolor="white")
        if margins:
            wrapped = 0.2 * (text.count("\n") - title.count("\n"))
            top = max(0.3, 1 - (margins.top + wrapped) / height)
            figure.subplots_adjust(margins.left / width, margins.bottom / height, 1 - margins.right / width, top)
            figure.suptitle(text, fontsize=12, y=1 - 0.1 / height)
        else:
            figure.suptitle(text, fontsize=12)
        yield figure
        kinds = {"png": {"Software": None}, "svg": {"Date": None, "Creator": None}}
        for kind, metadata in (kinds | ({"pdf": {"CreationDate": None}} if out.pdf else {})).items():
            save = partial(figure.savefig, format=kind, dpi=110, metadata=metadata)
            store.write_atomically(out.folder / f"{chart.stem}.{kind}", save)
            figure.set_layout_engine("none")  # The layout is done, and is most of the cost.


def name_rows(axes: Axes, labels: Sequence[str]) -> None:
    """Make the vertical axis a list, with its first entry at the top."""
    axes.set_yticks(range(len(labels)), labels, fontsize=9)
    axes.set_ylim(max(1, len(labels)) - 0.5, -0.5)
    axes.grid(axis="y", visible=False)


def stacked_bars(axes: Axes, parts: Mapping[tuple[str, str], Sequence[float]]) -> None:
    """`parts` holds each row's length, by the part's name and colour. Parts with room show their share of the row."""
    lengths = np.array(list(parts.values()))
    totals = lengths.sum(axis=0)
    for (name, colour), own, lefts in zip(parts, lengths, lengths.cumsum(axis=0) - lengths, strict=True):
        bars = axes.barh(range(len(own)), own, 0.75, lefts, color=colour, label=name)
        texts = [
            f"{part / total:.0%}" if part > 0.055 * totals.max() else ""
            for part, total in zip(own, totals, strict=True)
        ]
        axes.bar_label(bars, texts, label_type="center", fontsize=8)


def first_of(shown: int, total: int, things: str) -> str:
    """For the title of a chart that may leave some out."""
    return f" (the first {shown} of {total} {things})" if shown < total else ""
