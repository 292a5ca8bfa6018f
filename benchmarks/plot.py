"""The README's picture: BLEU against the minutes of training, beside Eole, with a panel for each corpus."""

from pathlib import Path
from statistics import mode
from typing import NamedTuple

from benchmarks.results import Result
from benchmarks.tables import BLOCKS

Curves = dict[str, list[tuple[float, float]]]
"""Each program's minutes and scores."""


class Panel(NamedTuple):
    block: str
    measure: str
    title: str
    label: str


PANELS = (
    Panel("europarl", "test_bleu", "Europarl, English to French", "BLEU on newstest2014"),
    Panel("budgets", "dev_bleu", "Multi30k, English to German", "BLEU on the dev set"),
)
COLOURS = {"Dragoman": "#0b62a4", "Eole": "#c2571a"}
_TICKS = (1, 2, 5, 15, 30, 60)
_LABEL_ROOM = 1.5  # the ratio of minutes at which two labels no longer overlap


def curves(panel: Panel, results: dict[str, Result]) -> tuple[str, Curves] | None:
    """The CPU that has most of the panel's points, and what was measured on it."""
    published = [results[part] for part in BLOCKS[panel.block].parts if part in results]
    if not published:
        return None
    cpu = mode(result.cpu for result in published for _ in result.cases)
    cases = [case for result in published if result.cpu == cpu for case in result.cases.items()]
    found = {
        program: sorted((each["minutes"], each[panel.measure]) for name, each in cases if name.startswith(program))
        for program in COLOURS
    }
    return cpu, {program: points for program, points in found.items() if points}


def plot_budgets(results: dict[str, Result], path: Path) -> None:
    from matplotlib.figure import Figure

    panels = [(panel, *found) for panel in PANELS if (found := curves(panel, results))]
    figure = Figure(figsize=(9, 3.6), dpi=110, layout="constrained")
    for axes, (panel, cpu, programs) in zip(figure.subplots(1, len(panels), squeeze=False)[0], panels, strict=True):
        axes.set(xscale="log", title=panel.title, xlabel=f"minutes on two cores, {cpu}", ylabel=panel.label)
        axes.set_xticks(_TICKS, map(str, _TICKS))
        for program, points in programs.items():
            colour = COLOURS[program]
            axes.plot(*zip(*points, strict=True), "o-", color=colour, label=program)
            for point, following in zip(points, [*points[1:], None], strict=True):
                if following and following[0] < _LABEL_ROOM * point[0]:
                    continue
                axes.annotate(f"{point[1]:.1f}", point, (0, 7), textcoords="offset points", ha="center", color=colour)
        axes.minorticks_off()
        axes.margins(0.08, 0.15)
        axes.spines[["top", "right"]].set_visible(False)
        axes.grid(alpha=0.25)
        axes.legend(loc="lower right", frameon=False)
    figure.savefig(path, metadata={"Software": None})
