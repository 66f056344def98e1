"""One recording as a flame graph and as a speedscope file. py-spy itself writes one format a recording."""

import json
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from html import escape
from itertools import groupby

from vecbench.measure.profiling.activities import Sample
from vecbench.model import COLOURS, Activity, grouped

_WIDTH, _ROW, _MARGIN, _HEAD, _LETTER = 1200, 17, 10, 70, 6.7
_MIXED, _PURE_SHARE = "#F3EBDD", 0.9


def _labels(sample: Sample) -> list[str]:
    """Unnamed native frames of one library merge into one."""
    return [label for label, _ in groupby(frame.label for frame in sample.stack.frames)]


@dataclass
class _Node:
    activities: dict[Activity, float] = field(default_factory=lambda: defaultdict(float))
    children: dict[str, "_Node"] = field(default_factory=dict)

    @property
    def count(self) -> float:
        return sum(self.activities.values())


def _boxes(name: str, node: _Node, left: float, depth: int, total: float) -> Iterator[tuple[int, str]]:
    count = node.count
    width = (_WIDTH - 2 * _MARGIN) * count / total
    if width < 0.5:
        return
    activity, most = max(node.activities.items(), key=lambda item: item[1])
    colour = COLOURS[activity] if most >= _PURE_SHARE * count else _MIXED
    room = int((width - 6) / _LETTER)
    text = name if len(name) <= room else f"{name[: room - 1]}…" if room > 3 else ""
    yield (
        depth,
        f'<g transform="translate({left:.1f},TOP)"><title>{escape(name)}: {count / total:.1%}</title>'
        f'<rect width="{width:.1f}" height="{_ROW - 1}" fill="{colour}" stroke="white" stroke-width=".5"/>'
        f'<text x="3" y="12">{escape(text)}</text></g>',
    )
    for label, child in sorted(node.children.items()):
        yield from _boxes(label, child, left, depth + 1, total)
        left += (_WIDTH - 2 * _MARGIN) * child.count / total


def flame_graph(title: str, samples: list[Sample]) -> str:
    """The caller and the workers each get the whole width, with callees below their callers."""
    parts, top = [], _HEAD
    for role, own in sorted(grouped(samples, lambda sample: sample.role).items()):
        root = _Node()
        for sample in own:
            node = root
            node.activities[sample.activity] += sample.stack.count
            for label in _labels(sample):
                node = node.children.setdefault(label, _Node())
                node.activities[sample.activity] += sample.stack.count
        total = root.count
        boxes = list(_boxes(f"{role}, {total:,.0f} samples", root, _MARGIN, 0, total))
        parts += [box.replace("TOP", str(top + depth * _ROW), 1) for depth, box in boxes]
        top += (max(depth for depth, _ in boxes) + 2) * _ROW
    for place, (name, colour) in enumerate([*COLOURS.items(), ("several", _MIXED)]):
        left = _MARGIN + 130 * place
        parts.append(f'<rect x="{left}" y="40" width="14" height="14" fill="{colour}"/>')
        parts.append(f'<text x="{left + 19}" y="51">{name.replace("_", " ")}</text>')
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {_WIDTH} {top}" width="{_WIDTH}" height="{top}" '
        'font-family="monospace" font-size="11"><rect width="100%" height="100%" fill="white"/>\n'
        f'<text x="{_MARGIN}" y="24" font-size="15">{escape(title)}</text>\n' + "\n".join(parts) + "\n</svg>\n"
    )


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
                "samples": [[frames.setdefault(label, len(frames)) for label in _labels(sample)] for sample in own],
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
