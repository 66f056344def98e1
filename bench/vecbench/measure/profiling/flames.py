"""Recordings as flame graphs and as a speedscope file. py-spy itself writes one format a recording."""

import json
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import partial
from html import escape
from itertools import groupby

from vecbench.measure.profiling.activities import Sample
from vecbench.measure.profiling.blame import Recording
from vecbench.measure.profiling.stacks import Stack
from vecbench.model import COLOURS, Activity, grouped

_WIDTH, _ROW, _MARGIN, _HEAD, _LETTER = 1200, 17, 10, 70, 6.7
_MIXED, _PURE_SHARE = "#F3EBDD", 0.9
_GROWTHS = {
    "new, or over 2x": (2, "#F4793B"),
    "over 1.4x": (1.4, "#F9AE80"),
    "over 1.15x": (1.15, "#FDDCC4"),
    "about the same": (1 / 1.15, "#E4E4E4"),
    "faster": (0, "#9CCBEA"),
}
"""By its words in the legend, the least ratio of the candidate's time to the base's, and the colour."""


def _labels(stack: Stack) -> list[str]:
    """Unnamed native frames of one library merge into one."""
    return [label for label, _ in groupby(frame.label for frame in stack.frames)]


@dataclass
class _Node:
    width: float = 0
    parts: dict[Hashable, float] = field(default_factory=lambda: defaultdict(float))
    """What its colour depends on."""
    children: dict[str, "_Node"] = field(default_factory=dict)

    def add(self, stack: Stack, part: Hashable, amount: float, *, widens: bool = True) -> None:
        nodes = [self]
        for label in _labels(stack):
            nodes.append(nodes[-1].children.setdefault(label, _Node()))
        for node in nodes:
            node.parts[part] += amount
            node.width += amount * widens


_Paint = Callable[[_Node], tuple[str, str]]
"""Gives a box's colour, and what its tooltip says of it."""


def _boxes(name: str, node: _Node, left: float, depth: int, total: float, paint: _Paint) -> Iterator[tuple[int, str]]:
    width = (_WIDTH - 2 * _MARGIN) * node.width / total
    if width < 0.5:
        return
    (colour, tip), room = paint(node), int((width - 6) / _LETTER)
    text = name if len(name) <= room else f"{name[: room - 1]}…" if room > 3 else ""
    yield (
        depth,
        f'<g transform="translate({left:.1f},TOP)"><title>{escape(name)}: {tip}</title>'
        f'<rect width="{width:.1f}" height="{_ROW - 1}" fill="{colour}" stroke="white" stroke-width=".5"/>'
        f'<text x="3" y="12">{escape(text)}</text></g>',
    )
    for label, child in sorted(node.children.items()):
        yield from _boxes(label, child, left, depth + 1, total, paint)
        left += (_WIDTH - 2 * _MARGIN) * child.width / total


def _picture(title: str, trees: list[tuple[str, _Node, _Paint]], legend: Mapping[str, str]) -> str:
    """Each tree gets the whole width, with callees below their callers."""
    parts, top = [], _HEAD
    for name, root, paint in trees:
        boxes = list(_boxes(name, root, _MARGIN, 0, root.width or 1, paint))
        parts += [box.replace("TOP", str(top + depth * _ROW), 1) for depth, box in boxes]
        top += (max((depth for depth, _ in boxes), default=0) + 2) * _ROW
    for place, (name, colour) in enumerate(legend.items()):
        left = _MARGIN + 130 * place
        parts.append(f'<rect x="{left}" y="40" width="14" height="14" fill="{colour}"/>')
        parts.append(f'<text x="{left + 19}" y="51">{name.replace("_", " ")}</text>')
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {_WIDTH} {top}" width="{_WIDTH}" height="{top}" '
        'font-family="monospace" font-size="11"><rect width="100%" height="100%" fill="white"/>\n'
        f'<text x="{_MARGIN}" y="24" font-size="15">{escape(title)}</text>\n' + "\n".join(parts) + "\n</svg>\n"
    )


def _by_activity(total: float, node: _Node) -> tuple[str, str]:
    pure = (COLOURS[activity] for activity in Activity if node.parts[activity] >= _PURE_SHARE * node.width)
    return next(pure, _MIXED), f"{node.width / total:.1%}"


def flame_graph(title: str, samples: list[Sample]) -> str:
    """One tree for the caller, and one for the workers."""
    trees: list[tuple[str, _Node, _Paint]] = []
    for role, own in sorted(grouped(samples, lambda sample: sample.role).items()):
        root = _Node()
        for sample in own:
            root.add(sample.stack, sample.activity, sample.stack.count)
        trees.append((f"{role}, {root.width:,.0f} samples", root, partial(_by_activity, root.width)))
    return _picture(title, trees, {str(name): colour for name, colour in COLOURS.items()} | {"several": _MIXED})


def _by_growth(node: _Node) -> tuple[str, str]:
    base_s, candidate_s = node.parts["base"], node.parts["candidate"]
    colour = next(colour for least, colour in _GROWTHS.values() if candidate_s >= least * base_s)
    return colour, f"from {1000 * base_s:.3g} to {1000 * candidate_s:.3g} ms a step"


def differential(title: str, base: Recording, candidate: Recording) -> str:
    """A box is as wide as its time in the candidate, and coloured by how that compares with the base's."""
    root = _Node()
    for part, recording in (("base", base), ("candidate", candidate)):
        for stack in recording.stacks:
            root.add(stack, part, recording.seconds(stack.count), widens=recording is candidate)
    legend = {name: colour for name, (_, colour) in _GROWTHS.items()}
    return _picture(title, [(f"the candidate's work, {_by_growth(root)[1]}", root, _by_growth)], legend)


def speedscope(title: str, samples: list[Sample]) -> str:
    """One profile a thread. Raw recordings have no order of time, so use its Left Heavy and Sandwich views."""
    frames: dict[str, int] = {}
    profiles = []
    ordered = sorted(samples, key=lambda sample: (sample.role, sample.stack.thread))
    for number, own in enumerate(grouped(ordered, lambda sample: sample.stack.thread).values()):
        weights = [round(sample.stack.count, 3) for sample in own]
        profiles.append(
            {
                "type": "sampled",
                "name": f"worker {number}" if number else own[0].role,
                "unit": "none",
                "startValue": 0,
                "endValue": sum(weights),
                "samples": [
                    [frames.setdefault(label, len(frames)) for label in _labels(sample.stack)] for sample in own
                ],
                "weights": weights,
            }
        )
    content = {
        "$schema": "https://www.speedscope.app/file-format-schema.json",
        "name": title,
        "shared": {"frames": [{"name": label} for label in frames]},
        "profiles": profiles,
    }
    return json.dumps(content, separators=(",", ":")) + "\n"
