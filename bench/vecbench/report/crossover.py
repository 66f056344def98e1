"""The map of which backend wins, over the synthetic env's step cost and observation size."""

from matplotlib.colors import to_rgba
from matplotlib.patches import Rectangle

from vecbench.model import SYNTHETIC, Run
from vecbench.report import style
from vecbench.report.document import Chart
from vecbench.report.sections import Section
from vecbench.report.style import Output

Grid = dict[tuple[float, int], Section]


def find_grid(run: Run, sections: list[Section]) -> Grid:
    """The synthetic envs by step cost and size, if they vary in both and in nothing else."""
    grid: Grid = {}
    others = set()
    for section in sections:
        env, facts = run.plan.workloads[section.env].env, run.facts.get(section.env)
        if env.id == SYNTHETIC and facts:
            place = (env.kwargs.get("step_ms", 0), facts.obs_bytes)
            if place in grid:
                return {}
            grid[place] = section
            rest = sorted(item for item in env.kwargs.items() if item[0] not in ("step_ms", "obs_bytes"))
            others.add(repr((rest, env.wrappers, env.vector_wrappers, section.rows[0].case.policy_ms)))
    varied = all(len({place[axis] for place in grid}) > 1 for axis in (0, 1))
    return grid if varied and len(others) == 1 else {}


def _size(obs_bytes: int) -> str:
    for unit, size in (("MiB", 2**20), ("KiB", 2**10)):
        if obs_bytes >= size:
            return f"{obs_bytes / size:.3g} {unit}"
    return f"{obs_bytes} B"


def _cell(section: Section) -> tuple[str, list[str]]:
    """The text, and the colours of the backends that win or tie."""
    if section.ranking is None:
        return "not measured", []
    best = section.ranking.top[0]
    leaders = {row.case.entry: style.look(row.case)["color"] for row in section.ranking.top}
    if len(leaders) > 1:
        return "tie:\n" + "\n".join(leaders), list(leaders.values())
    text, standings = best.case.entry, section.ranking.standings
    if len(standings) > 1 and (share := standings[1].share):
        text += f"\n{1 / share.value:.2f}x as fast\nas {standings[1].row.case.entry}"
    return text, list(leaders.values())


def draw(out: Output, run: Run, grid: Grid) -> Chart:
    chart = Chart("crossover", "Which backend is fastest, by step cost and observation size")
    costs, sizes = (sorted({place[axis] for place in grid}) for axis in (0, 1))
    counts = sorted({row.case.num_envs for section in grid.values() for row in section.rows})
    title = (
        f"{chart.description}\nsynthetic env, {' or '.join(map(str, counts))} envs, CPU budget "
        f"{run.machine.budget.cpus:g}; a winner's cell gives its lead over the runner-up"
    )
    size = (min(40, max(10, 1.5 + 1.4 * len(costs))), min(40, 1.6 + 1.15 * len(sizes)))
    with style.drawing(out, chart, title, size) as figure:
        axes = figure.subplots()
        for (cost, obs_bytes), section in grid.items():
            x, y = costs.index(cost), sizes.index(obs_bytes)
            text, colours = _cell(section)
            for stripe, colour in enumerate(sorted(colours)):
                corner = (x - 0.48 + 0.96 * stripe / len(colours), y - 0.48)
                axes.add_patch(Rectangle(corner, 0.96 / len(colours), 0.96, facecolor=to_rgba(colour, 0.5)))
            first, _, rest = text.partition("\n")
            axes.text(x, y + 0.2, first, ha="center", va="bottom", fontweight="bold")
            axes.text(x, y + 0.16, rest, ha="center", va="top", fontsize=8.5)
        axes.set(xlim=(-0.5, len(costs) - 0.5), ylim=(-0.5, len(sizes) - 0.5))
        axes.set_xticks(range(len(costs)), [f"{cost:g}" for cost in costs])
        axes.set_yticks(range(len(sizes)), [_size(int(obs_bytes)) for obs_bytes in sizes])
        axes.set(xlabel="cost of one step (ms)", ylabel="size of one observation")
        axes.grid(visible=False)
    return chart
