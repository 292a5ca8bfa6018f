"""Parameter-efficient fine-tuning: freezing parts of a model, giving it adapters, and merging those to save it."""

import math
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from dragoman.config.settings import TrainingSettings
from dragoman.nn.adapters import AdaptedEmbedding, AdaptedGenerator, LoRA, TrainedRows
from dragoman.nn.seq2seq import Seq2Seq
from dragoman.nn.transformer import Embedding, Transformer
from dragoman.nn.variants import RelativePositions
from dragoman.storage.arrays import Blocks

_BLOCK = 1 << 19  # weights that are merged at once


def freeze(model: Seq2Seq, settings: TrainingSettings, new_pieces: Sequence[int] = ()) -> None:
    """Change the model in place, as the settings ask. It computes what it did. The rows of `new_pieces` still learn."""
    if not settings.freezes:
        return
    assert isinstance(model, Transformer)
    encoder = model.encoder.layers
    frozen = encoder[: settings.frozen_layers].requires_grad_(False)  # with the position bias, which all layers share
    if len(frozen) == len(encoder):
        model.encoder.requires_grad_(False)
    if settings.freeze_embeddings:
        _freeze_embeddings(model, new_pieces, source_learns=not frozen)
    if settings.lora_rank:
        for layer in (*encoder[len(frozen) :], *model.decoder.layers):
            _add_adapters(layer, settings.lora_rank)
        scale_adapters(model, settings)


def scale_adapters(model: Seq2Seq, settings: TrainingSettings) -> None:
    """For Muon in proportion to each matrix, so that one rate suits all. T5's values are twenty times its queries.

    Adam has one rate for the adapters and the norms. So a step of theirs moves a weight as far as its own would.
    """
    for module in model.modules() if settings.lora_rank else ():
        if isinstance(module, LoRA) and settings.optimizer == "adam":
            module.scale = settings.lora_scale * math.sqrt(module.in_features / settings.lora_rank)
        elif isinstance(module, LoRA):
            module.scale = settings.lora_scale * typical_size(module.weight.detach()[:64].cpu().numpy())


def typical_size(weights: NDArray[Any]) -> float:
    """Their root mean square to two digits, on which every machine agrees. Zeros must be able to move too."""
    return float(f"{np.sqrt(np.square(weights, dtype=np.float64).mean()):.2g}") or 0.01


def _freeze_embeddings(model: Transformer, new_pieces: Sequence[int], source_learns: bool) -> None:
    """Beneath frozen layers the source's rows take no gradient, or it would have to pass through all of those."""
    embeddings = model.source_embedding, model.target_embedding, model.positions, model.target_positions
    for module in (*embeddings, model.generator):
        module.requires_grad_(False)
    if not new_pieces:
        return
    source, target, generator = model.source_embedding, model.target_embedding, model.generator
    rows: dict[Tensor, TrainedRows] = {t: TrainedRows(t, new_pieces) for t in (target.weight, generator.weight)}
    if isinstance(source, Embedding) and (source_learns or source.weight in rows):
        own = rows.get(source.weight) or TrainedRows(source.weight, new_pieces)
        model.source_embedding = AdaptedEmbedding(source, own, source_learns)
    model.target_embedding = AdaptedEmbedding(target, rows[target.weight])
    model.generator = AdaptedGenerator(generator, rows[generator.weight])


def _add_adapters(layer: nn.Module, rank: int) -> None:
    """To every matrix, which does better than a higher rank on a few (Dettmers et al. 2023). Norms and biases learn."""
    for module in list(layer.modules()):
        if isinstance(module, RelativePositions):
            module.requires_grad_(False)
        for name, child in module.named_children():
            if type(child) is nn.Linear:
                setattr(module, name, LoRA(child, rank))


def trained_rows(model: Seq2Seq) -> list[int]:
    """The pieces whose rows learn in a frozen table."""
    return model.generator.rows.tokens.tolist() if isinstance(model.generator, AdaptedGenerator) else []


def merged_weights(model: Seq2Seq, after_block: Callable[[], None] = lambda: None) -> dict[str, Blocks]:
    """The weights of the plain model that computes what this one does. No more than a block exists at a time."""
    merges: dict[Tensor, Callable[[slice], Tensor]] = {}
    merged_away: set[Tensor] = set()
    for module in model.modules():
        if isinstance(module, LoRA | AdaptedEmbedding | AdaptedGenerator):
            merges[module.weight] = module.merged
            merged_away |= {module.down, module.up} if isinstance(module, LoRA) else {module.rows.change}

    def blocks(tensor: Tensor) -> Iterator[NDArray[Any]]:
        rows, count = merges.get(tensor, tensor.__getitem__), max(1, _BLOCK // tensor[0].numel())
        for start in range(0, len(tensor), count):
            with torch.no_grad():
                block = rows(slice(start, start + count)).detach()
            yield block.cpu().numpy()
            after_block()

    tensors = model.state_dict(keep_vars=True)
    return {
        name: Blocks(np.dtype(str(t.dtype).removeprefix("torch.")), tuple(t.shape), partial(blocks, t))
        for name in model.tensors()
        if (t := tensors[name]) not in merged_away
    }
