"""What a part of the benchmark is given."""

from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Job:
    data: Path
    """The part's own corpus folder."""
    out: Path
    eole: Path | None
    fraction: float
    """The share of every budget that is really spent: 1, but for a trial."""

    def minutes(self, full: float) -> float:
        return full * self.fraction

    def steps(self, full: int) -> int:
        return max(2, round(full * self.fraction))
