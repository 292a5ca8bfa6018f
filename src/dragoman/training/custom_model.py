"""A dry run of the user's own model, so that a wrong `model=` fails before the long work and not after it."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

import numpy as np
import torch
from torch import nn
from torch.nn.modules.module import register_module_parameter_registration_hook

from dragoman.config.settings import ModelSettings
from dragoman.errors import DragomanError
from dragoman.kernels.parity import fingerprint, matches_fingerprint
from dragoman.nn.models import Build, empty_model
from dragoman.nn.seq2seq import Seq2Seq
from dragoman.sources import source_kind
from dragoman.training.batches import CPU, Batch, teacher_forced
from dragoman.training.dataset import Sequences
from dragoman.training.distributed import World
from dragoman.training.footprint import check_memory
from dragoman.training.plan import Plan
from dragoman.training.trainer import Trainer

_STORABLE = {torch.float32, torch.int64, torch.bool}
_BYTES_A_WEIGHT = 8  # in the two models of the dry run
_BYTES_TO_TRAIN = 12  # more, for its gradient, its momentum and its average


def dry_run(make_model: Callable[[], Seq2Seq], build: Build, plan: Plan, device: torch.device) -> None:
    """Build the model, take a step, and open the result as `dragoman.load` will. The user's own errors pass through."""
    with _within_memory():
        model = make_model()
    if not (trained := sum(weight.numel() for weight in model.parameters() if weight.requires_grad)):
        raise DragomanError("All the weights of the model are frozen.", "Leave some with requires_grad.")
    if device == CPU:
        check_memory((_BYTES_A_WEIGHT + _BYTES_TO_TRAIN) * trained)
    reopened = empty_model(plan.model, build)
    if set(model.parameters()) & set(reopened.parameters()):
        raise DragomanError(
            "The function given as model= returned the same weights twice.",
            "It is called several times, so make every module within it.",
        )
    for name, tensor in model.tensors().items():
        if tensor.dtype not in _STORABLE:
            raise DragomanError(
                f"The model's buffer {name} holds {tensor.dtype}, which a model folder cannot store.",
                "Use float32, int64 or bool, or register it with persistent=False.",
            )
    trainer = Trainer(model, plan.training, seed=0, world=World(device))
    trainer.step(plan.training.warmup_steps + 1, _sample_batch(plan.model), 0.0)
    reopened.to(device).load_state_dict(model.state_dict())
    if not matches_fingerprint(reopened, fingerprint(model)):
        raise DragomanError(
            "The function given as model= builds another model each time, even with the same weights, so the "
            "trained one could never be opened.",
            "Keep what it draws at random in a parameter or a persistent buffer.",
        )


@contextmanager
def _within_memory() -> Iterator[None]:
    """The settings need not give the model's size. So each weight is counted as it is made, before it is filled."""
    weights: set[nn.Parameter] = set()

    def count(module: nn.Module, name: str, weight: nn.Parameter) -> None:
        weights.add(weight)
        check_memory(_BYTES_A_WEIGHT * sum(each.numel() for each in weights))

    with register_module_parameter_registration_hook(count):
        yield


def _sample_batch(settings: ModelSettings) -> Batch:
    lengths, indices = [4, 2], np.arange(2)
    nothing = source_kind(settings).concatenate([])  # which has the shape of a position: an id, or frames
    source = Sequences.of(np.ones((sum(lengths), *nothing.shape[1:]), nothing.dtype), lengths)
    target = Sequences.of(3 + np.arange(sum(lengths)), lengths[::-1])
    return teacher_forced(source.gather(indices), target.gather(indices))
