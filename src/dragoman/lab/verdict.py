"""From numbers to verdicts. A claim holds if every seed supports it, and does not hold if none does."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum

import numpy as np
from numpy.typing import ArrayLike, NDArray


class Verdict(StrEnum):
    HOLDS = "holds"
    FAILS = "does not hold"
    UNCLEAR = "is too close to call"


@dataclass(frozen=True)
class Finding:
    claim: str
    verdict: Verdict
    evidence: str


@dataclass(frozen=True)
class Claim:
    """A statement, and the quantity that decides it. Each test takes that quantity's value under each seed.

    In a comparison, every seed of one side meets every seed of the other, so only ranges that lie apart can
    make it hold. A value that is NaN, as from a run that diverged, loses.
    """

    statement: str
    quantity: str
    style: str = ".3g"  # a format specification

    def higher(self, ours: ArrayLike, theirs: ArrayLike) -> Finding:
        return self._compared(np.greater.outer(_or_worst(ours, -np.inf), _or_worst(theirs, -np.inf)), ours, theirs)

    def lower(self, ours: ArrayLike, theirs: ArrayLike) -> Finding:
        return self._compared(np.less.outer(_or_worst(ours, np.inf), _or_worst(theirs, np.inf)), ours, theirs)

    def within(self, values: ArrayLike, low: float = -np.inf, high: float = np.inf) -> Finding:
        array = np.asarray(values)
        bounds = {"at least": low, "at most": high}
        needed = " and ".join(f"{words} {bound:{self.style}}" for words, bound in bounds.items() if np.isfinite(bound))
        evidence = f"{self._range(values)} (needed: {needed})"
        return self._finding((low <= array) & (array <= high), evidence)

    def _compared(self, support: NDArray[np.bool_], ours: ArrayLike, theirs: ArrayLike) -> Finding:
        return self._finding(support, f"{self._range(ours)} against {self._range(theirs)}")

    def _finding(self, support: NDArray[np.bool_], evidence: str) -> Finding:
        verdict = Verdict.HOLDS if support.all() else Verdict.UNCLEAR if support.any() else Verdict.FAILS
        return Finding(self.statement, verdict, f"{self.quantity} was {evidence}")

    def _range(self, values: ArrayLike) -> str:
        """From the lowest seed to the highest."""
        ordered = np.sort(np.ravel(values))
        ends = [f"{end:{self.style}}" if np.isfinite(end) else "not finite" for end in ordered[[0, -1]]]
        return " to ".join(dict.fromkeys(ends))


def sentences(findings: Sequence[Finding]) -> list[str]:
    """The claim, and what this run measured. The parts of both are numbered alike."""
    labels = [f"({number}) " for number in range(1, len(findings) + 1)] if len(findings) > 1 else [""]
    parts = list(zip(labels, findings, strict=True))
    claims = (f"{label}{finding.claim}" for label, finding in parts)
    results = (f"{label or 'it '}{finding.verdict}: {finding.evidence}" for label, finding in parts)
    return [f"The claim is that {'; '.join(claims)}.", f"In this run {'; '.join(results)}."]


def _or_worst(values: ArrayLike, worst: float) -> NDArray[np.float64]:
    array = np.asarray(values, dtype=float)
    return np.where(np.isnan(array), worst, array)
