"""How long to train."""

import math
from dataclasses import dataclass

from dragoman.errors import DragomanError

_LIMITS = {"minutes": 1_000_000, "steps": 1_000_000_000, "epochs": 1_000_000}


@dataclass(frozen=True)
class Budget:
    """An amount of minutes, steps or epochs. Minutes cover the whole command."""

    amount: float
    unit: str

    @classmethod
    def of(cls, minutes: float | None, steps: int | None, epochs: int | None) -> "Budget | None":
        amounts = zip(_LIMITS, (minutes, steps, epochs), strict=True)
        given = [cls(amount, unit) for unit, amount in amounts if amount is not None]
        if len(given) > 1:
            raise DragomanError(f"Give one budget, not both --{given[0].unit} and --{given[1].unit}.")
        return given[0] if given else None

    def __post_init__(self) -> None:
        kinds = (int, float) if self.unit == "minutes" else (int,)
        number = isinstance(self.amount, kinds) and not isinstance(self.amount, bool)
        if not (number and 0 < self.amount <= _LIMITS[self.unit]):
            raise DragomanError(
                f"--{self.unit} takes a {'' if float in kinds else 'whole '}number above 0 and up to "
                f"{_LIMITS[self.unit]:,}, not {self.amount!r}."
            )

    @property
    def seconds(self) -> float:
        return self.amount * 60 if self.unit == "minutes" else math.inf

    def __str__(self) -> str:
        return f"{self.amount:,.10g} {self.unit[:-1] if self.amount == 1 else self.unit}"
