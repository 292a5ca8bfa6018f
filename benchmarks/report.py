"""The figures of one run, as a Markdown table and as JSON."""

import json
from dataclasses import asdict, dataclass
from pathlib import Path


@dataclass(frozen=True)
class Figure:
    measure: str
    dragoman: float | None
    peer: float | None = None
    """The same measure of the other program, where the part has one."""


def markdown(heading: dict[str, str], figures: list[Figure]) -> str:
    lines = [f"- {name}: {value}" for name, value in heading.items()]
    lines += ["", "| Measure | Dragoman | Peer |", "|---|--:|--:|"]
    lines += [f"| {f.measure} | {_cell(f.dragoman)} | {_cell(f.peer)} |" for f in figures]
    return "\n".join(lines) + "\n"


def save(out: Path, heading: dict[str, str], figures: list[Figure]) -> None:
    record = {**heading, "figures": [asdict(figure) for figure in figures]}
    (out / "results.json").write_text(json.dumps(record, indent=2) + "\n", encoding="utf-8")
    (out / "results.md").write_text(markdown(heading, figures), encoding="utf-8")


def _cell(value: float | None) -> str:
    if value is None:
        return ""
    return f"{value:,.0f}" if value >= 100 else f"{value:.2f}" if value < 10 else f"{value:.1f}"
