"""The memory footprint of training: an estimate, and keeping within what the machine or its container allows."""

import dataclasses
import math

import psutil

from dragoman.corpus import Corpus
from dragoman.errors import DragomanError
from dragoman.kernels.control_groups import memory_limits
from dragoman.training.cost import activations_per_token, weights_by_use
from dragoman.training.modality import modality_of
from dragoman.training.plan import Plan

_LIBRARIES = 250e6  # bytes that Python and PyTorch take for themselves
_ROOM = 0.6  # the share of the memory that an estimate may fill, since it errs on the low side
_LEAST_SAVING = 20e6  # bytes, for which more micro-batches are worth their time


def memory_needed(plan: Plan, corpus: Corpus, processes: int) -> float:
    """The bytes that one of our own models takes in training. The estimate errs on the low side."""
    m = plan.model
    trained, *frozen = weights_by_use(m, vars(plan.training))
    micro_batch = plan.training.batch_tokens / max(plan.training.accumulation, processes)
    return sum(frozen) + 4 * (10 * trained + activations_per_token(m) * min(micro_batch, modality_of(corpus).tokens()))


def within_memory(plan: Plan, corpus: Corpus, processes: int) -> Plan:
    """With as much gradient accumulation as its activations need to fit. The batch, and so the recipe, stays."""
    room = _ROOM * _allowed()[0] - _LIBRARIES
    while (needed := memory_needed(plan, corpus, processes)) > room:
        training = dataclasses.replace(plan.training, accumulation=2 * max(plan.training.accumulation, processes))
        halved = dataclasses.replace(plan, training=training)
        if needed - memory_needed(halved, corpus, processes) < _LEAST_SAVING:
            break
        plan = halved
    return plan


def check_memory(needed: float) -> None:
    """Refuse settings that would have the system end the process."""
    allowed, whose = _allowed()
    if needed + _LIBRARIES > allowed:
        raise DragomanError(
            f"These settings need at least {(needed + _LIBRARIES) / 1e9:,.1f} GB of memory, and {whose} "
            f"{allowed / 1e9:,.1f} GB.",
            "Lower d_model, d_ff, the layers or batch_tokens.",
        )


def _allowed() -> tuple[float, str]:
    """The bytes, and the words that lead up to them."""
    machine = psutil.virtual_memory().total
    container = min(memory_limits(), default=math.inf)
    return (container, "this container may use") if container < machine else (machine, "this machine has")
