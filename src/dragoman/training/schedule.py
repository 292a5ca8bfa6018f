"""How the learning rates rise and fall."""

import math

from dragoman.settings import TrainingSettings


def rate_at(settings: TrainingSettings, step: int, progress: float) -> float:
    """The share of the peak rates for a step, counted from 1, when `progress` of the budget is spent."""
    warmup = max(1, settings.warmup_steps)
    if settings.schedule == "paper":
        return min(step / warmup, math.sqrt(warmup / step))
    # Tied to the budget and not to the step, so it ends at zero however fast the machine turns out to be.
    return min(1, step / warmup) * min(1, (1 - progress) / max(settings.decay_share, 1e-9))


def paper_peak(d_model: int, warmup_steps: int) -> float:
    """With this peak the paper's schedule is its equation 3: d_model^-0.5 min(step^-0.5, step warmup^-1.5)."""
    return 1 / math.sqrt(d_model * max(1, warmup_steps))
