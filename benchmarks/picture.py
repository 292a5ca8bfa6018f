"""Draw dev BLEU against the budget.

python -m benchmarks.picture '{"Dragoman": [[MINUTES, BLEU], ...], "Eole": [...]}' OUT.png
"""

import json
import sys

from matplotlib.figure import Figure

OURS, PEER = "#0b62a4", "#c2571a"


def main(points: str, out: str) -> None:
    ours, peer = (json.loads(points)[name] for name in ("Dragoman", "Eole"))
    figure = Figure(figsize=(7, 3.4), dpi=110, layout="constrained")
    axes = figure.subplots()
    axes.plot(*zip(*ours, strict=True), "o-", color=OURS, label="Dragoman, told only the minutes")
    labelled = [(point, OURS) for point in ours]
    if peer:
        best = max(peer, key=lambda point: point[1])
        axes.plot(*best, "s", color=PEER, label=f"Eole, the best of {len(peer)} five-minute settings")
        labelled.append((best, PEER))
    for point, colour in labelled:
        axes.annotate(f"{point[1]:.1f}", point, (0, 7), textcoords="offset points", ha="center", color=colour)
    axes.set(xscale="log", xlabel="minutes on two cores", ylabel="dev BLEU, Multi30k English to German")
    axes.set_xticks([minutes for minutes, _ in ours], [str(minutes) for minutes, _ in ours])
    axes.minorticks_off()
    axes.margins(0.06, 0.15)
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(alpha=0.25)
    axes.legend(loc="upper left", frameon=False)
    figure.savefig(out)


if __name__ == "__main__":
    main(*sys.argv[1:])
