"""What a run needs besides when it starts from a model: that base, its plan, and the guards against forgetting."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

from dragoman.config.settings import FREEZING, TrainingSettings
from dragoman.corpus import Corpus
from dragoman.storage.folder import CONFIG
from dragoman.text.whisper import WhisperTokenizer
from dragoman.text.wording import counted
from dragoman.training.batches import BatchBuilder
from dragoman.training.budget import Budget
from dragoman.training.checkpoint import Checkpoint, Inheritance
from dragoman.training.corpora import random_part
from dragoman.training.display import Display
from dragoman.training.distributed import World
from dragoman.training.fine_tuning import plan as fine_tuning
from dragoman.training.fine_tuning import whisper
from dragoman.training.fine_tuning.base_model import Base, read_base
from dragoman.training.fine_tuning.forgetting import ForgettingBound, Interpolation
from dragoman.training.fine_tuning.languages import in_directions
from dragoman.training.fine_tuning.replay import Replay
from dragoman.training.modality import modality_of
from dragoman.training.plan import Plan, why_not_freezable
from dragoman.training.trainer import Trainer

if TYPE_CHECKING:
    from dragoman.training.train import Job


def base_for(folder: Path, corpus: Corpus, seed: int, out: Path, display: Display) -> Base:
    base = read_base(folder, corpus, seed, out)
    if added := base.describe_new_pieces():
        display.say(added)
    return whisper.for_corpus(base, corpus, display.say) if isinstance(base.tokenizer, WhisperTokenizer) else base


def plan_for(
    base: Base,
    job: "Job",
    whole: Corpus,
    corpus: Corpus,
    seed: int,
    budget: Budget,
    operations: float | None,
    overrides: dict[str, Any],
) -> tuple[Inheritance, Plan]:
    inherited = fine_tuning.inheritance(base, job, whole, random_part(corpus, 2000, seed))
    if why_not_freezable(base.config.model, job.build is not None):
        overrides = overrides | {name: getattr(TrainingSettings, name) for name in FREEZING}
    if isinstance(base.tokenizer, WhisperTokenizer):
        return whisper.inheritance(inherited, base), whisper.make_plan(base, corpus, budget, operations, overrides)
    return inherited, fine_tuning.make_plan(base, corpus, budget, operations, overrides, inherited)


def bound_for(checkpoint: Checkpoint, trainer: Trainer, dev: Corpus) -> Interpolation | None:
    """What holds a fine-tuned model back from forgetting."""
    inherited, model, weights = checkpoint.inherited, checkpoint.plan.model, trainer.optimizer.weights
    if not inherited or not (inherited.anchored or inherited.tethered):
        return None
    if model.front_end == "whisper":
        return Interpolation(trainer.model, weights, checkpoint.arrays, whisper.KEPT_SHARE)
    sources = modality_of(dev).probes(checkpoint.tokenizer, model)
    probes = in_directions(sources, checkpoint.multilingual, checkpoint.langs, model.max_positions)
    return ForgettingBound(trainer.model, weights, probes, checkpoint.arrays, is_loose=inherited.tethered)


def replay_for(job: "Job", batches: BatchBuilder, checkpoint: Checkpoint, world: World, display: Display) -> Replay:
    """A finished run that goes on has kept no pairs. Without its base, its own model makes them."""
    replay, folder = Replay(batches, checkpoint), job.base or job.out
    if not batches.replayed and (job.base or (folder / CONFIG).exists()):
        replay.translate(folder, world, job.build)
        if batches.replayed:
            count = counted(len(batches.replayed), "translation")
            display.say(f"To keep its other directions, the model also practises {count} of its own in those.")
    return replay
