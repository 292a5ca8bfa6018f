"""`dragoman.train`, the entry point. All that can be refused quickly is refused here, before PyTorch is loaded."""

import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from dragoman.config.presets import preset_settings
from dragoman.config.settings import (
    FREEZING,
    ModelSettings,
    Task,
    TrainingSettings,
    check_build_function,
    check_overrides,
    check_relevance,
    check_task,
    read_overrides,
)
from dragoman.config.validation import between, check, checked
from dragoman.corpus.monolingual import read_monolingual
from dragoman.corpus.progress import reporting
from dragoman.corpus.spool import clear_old_tokens
from dragoman.errors import DragomanError
from dragoman.storage.folder import ModelConfig, PathLike, read_config
from dragoman.text.bpe import BpeTokenizer
from dragoman.text.wording import counted
from dragoman.training.budget import Budget, stopwatch
from dragoman.training.checkpoint import Checkpoint, Progress, Record, read_checkpoint
from dragoman.training.corpora import Corpora, Reader, as_paths, corpus_name, read_corpora
from dragoman.training.display import Display
from dragoman.training.fine_tuning.plan import check_base, check_size
from dragoman.training.modality import modality_of
from dragoman.training.output import claim
from dragoman.training.plan import why_not_freezable
from dragoman.training.resuming import resumed
from dragoman.translator.directions import check_direction

if TYPE_CHECKING:
    import torch

    from dragoman.training.distributed import World

_SCORES = ("dev_bleu", "dev_chrf", "dev_wer", "dev_f1")
_WHAT_THE_SCORE_IS = (
    "The dev score is of {} from the training corpus itself. Text from anywhere else will score lower, often far "
    "lower: measure that with dragoman evaluate."
)


@dataclass(frozen=True)
class TrainingResult:
    """The scores are those of the model that was kept, by greedy search, and None without a dev set."""

    folder: Path
    steps: int
    seconds: float
    dev_bleu: float | None
    dev_chrf: float | None
    dev_wer: float | None = None  # for a task other than translation
    dev_bleu_before: float | None = None  # of the model that was fine-tuned, on the same pairs, if they are 20 or more
    dev_chrf_before: float | None = None
    dev_wer_before: float | None = None
    clear_gain: bool | None = None  # whether the dev pairs show it to be better than that one, beyond luck
    kept_start: bool = False  # fine-tuning did not help, so the weights are those that it began with
    dev_f1: float | None = None  # SQuAD's, for a corpus of questions
    dev_f1_before: float | None = None


@checked
def train(
    corpus: PathLike,
    target: PathLike | None = None,
    *,
    out: PathLike,
    minutes: float | None = None,
    steps: int | None = None,
    epochs: int | None = None,
    dev: PathLike | Sequence[PathLike] | None = None,
    langs: Sequence[str] | None = None,
    columns: str | Sequence[int | str] | None = None,
    encoding: str | None = None,
    preset: str | None = None,
    config: PathLike | None = None,
    settings: Mapping[str, Any] | None = None,
    seed: int | None = None,
    threads: int | None = None,
    device: "str | torch.device" = "cpu",
    resume: bool = False,
    quiet: bool = False,
    from_model: PathLike | None = None,
    forget: bool = False,
    task: str | None = None,
    monolingual: PathLike | Sequence[PathLike] | None = None,
    model: Callable[[ModelSettings], Any] | None = None,
) -> TrainingResult:
    """Train a translator on a file of pairs, or on two aligned files, and save it in the folder `out`.

    The arguments are the options of `dragoman train`, with `settings` for --set and `from_model` for --from.
    `model` trains a model of your own: it is a function from ModelSettings to a new module, which `dragoman.load`
    and `resume` then need too. On Ctrl-C the run saves itself, and then KeyboardInterrupt is raised.
    """
    job = Job(
        Path(out),
        Budget.of(minutes, steps, epochs),
        merge_settings(preset, config, settings or {}),
        seed=seed,
        threads=threads,
        device=str(device),
        resume=resume,
        quiet=quiet,
        task=check_task(task),
        base=None if from_model is None else Path(from_model),
        forget=forget,
        monolingual=as_paths(monolingual),
        encoding=encoding,
        build=model,
        corpus_name=corpus_name(corpus, target),
    )
    return run_job(job, partial(read_corpora, corpus, target, dev, langs, columns, encoding))


def merge_settings(preset: str | None, config: PathLike | None, settings: Mapping[str, Any]) -> dict[str, Any]:
    """Each wins over the one before."""
    from_file = read_overrides(Path(config)) if config else {}
    return check_overrides({**preset_settings(preset), **from_file, **settings})


@dataclass(frozen=True)
class Job:
    """What the user asked for. None leaves a choice to the plan or, when resuming, to the checkpoint."""

    out: Path
    budget: Budget | None = None
    overrides: Mapping[str, Any] = field(default_factory=dict)
    seed: int | None = None
    threads: int | None = None
    device: str = "cpu"
    resume: bool = False
    quiet: bool = False
    task: Task | None = None
    base: Path | None = None  # the model to fine-tune
    forget: bool = False  # whether it may lose what it knew
    monolingual: tuple[Path, ...] = ()
    encoding: str | None = None  # of those files
    build: Callable[[ModelSettings], Any] | None = None  # makes a custom model
    corpus_name: str | None = None  # for the model's record
    started: float = field(default_factory=lambda: stopwatch.now())

    def __post_init__(self) -> None:
        check("--seed", self.seed, Annotated[int, between(0, 2**32 - 1)] | None)
        if self.monolingual and self.base:
            raise DragomanError(
                "Fine-tuning learns only one direction, and so cannot translate --monolingual text back.",
                "Leave out --monolingual or --from.",
            )
        if self.monolingual and self.overrides.get("both_ways") == 0:
            raise DragomanError(
                "To translate --monolingual text back, the model must learn both directions, which these settings "
                "turn off.",
                "Add --set both_ways=0.6.",
            )
        check_build_function(self.build)

    @property
    def clean(self) -> bool:
        return bool(self.overrides.get("clean", TrainingSettings.clean))


@contextmanager
def under_torchrun(device: str, threads: int | None, read: Reader) -> Iterator["World | None"]:
    """The job that torchrun started this process in, if it did. Only rank 0 enters the block: the others exit."""
    if "TORCHELASTIC_RUN_ID" not in os.environ:  # other programs set RANK and WORLD_SIZE too
        yield None
        return
    with stopwatch.watching():
        from dragoman.training.distributed import join
        from dragoman.training.trainer import Trainer

        world = join(device, threads, read, Trainer)
    yield world
    world.close()


def run_job(job: Job, read: Reader, world: "World | None" = None) -> TrainingResult:
    display, launch = Display(job.quiet), world.launch.name if world else None
    with stopwatch.watching(), claim(job.out, job.resume or bool(launch)) as has_checkpoint, reporting(display.say):
        from dragoman.training.contention import Contention

        contention = Contention()  # which watches from now on
        clear_old_tokens()
        earlier = resumed(read_checkpoint(job.out), job, launch) if has_checkpoint else None
        base = read_config(job.base) if job.base and not earlier else None
        _check_settings(job, base, earlier)
        corpora = _read(job, read, base, earlier, world, display)
        if job.resume and not earlier:
            display.say(f"There is no checkpoint in {job.out} yet, so the run starts afresh.")
        from dragoman.training.distributed import World
        from dragoman.training.prepare import prepare

        world = world or World.alone(job.device, job.threads)
        if job.threads is None and world.size == 1 and world.device.type == "cpu":
            world.contention = contention
        with world.training():
            trainer, run = prepare(job, corpora, earlier, world, display)
            trainer.fit(run)
    if corpora.dev is None and run.checkpoint.task == "translation" and run.progress.best and len(run.validator.dev):
        display.say(_WHAT_THE_SCORE_IS.format(counted(len(run.validator.dev), "held-out pair")))
    if verdict := _fine_tuning_verdict(run.progress, isinstance(run.checkpoint.tokenizer, BpeTokenizer)):
        display.say(verdict)
    return _result(job.out, run.progress)


def _check_settings(job: Job, base: ModelConfig | None, earlier: Checkpoint | None) -> None:
    if job.base and base:
        check_base(job.base, base, job.overrides, has_build=job.build is not None)
    if job.forget and not (job.base or (earlier and earlier.inherited)):
        raise DragomanError("--forget is for fine-tuning.", "Name a model with --from, or leave it out.")
    _check_freezing(job, base, earlier)
    if not earlier:  # a run that goes on may name some of its settings without the others
        inherited = {"architecture": base.model.architecture} if base else {}
        check_relevance({**inherited, **job.overrides})


def _check_freezing(job: Job, base: ModelConfig | None, earlier: Checkpoint | None) -> None:
    if earlier:
        if earlier.frozen and (reason := why_not_freezable(earlier.plan.model, earlier.custom)):
            raise DragomanError(f"The run in {job.out} has frozen parts, and {reason}.", "Undo the edits to resume it.")
    elif asked := [name for name in FREEZING if job.overrides.get(name)]:
        if not base:
            raise DragomanError(
                f"The setting {asked[0]} is for fine-tuning.", "Name a model with --from, or leave it out."
            )
        if reason := why_not_freezable(base.model, job.build is not None):
            raise DragomanError(f"The setting {asked[0]} cannot be used, as {reason}.", "Leave it out.")


def _read(
    job: Job,
    read: Reader,
    base: ModelConfig | None,
    earlier: Checkpoint | None,
    world: "World | None",
    display: Display,
) -> Corpora:
    langs = base.langs if base else None
    if earlier and earlier.inherited:
        langs = earlier.langs
    clean = earlier.plan.training.clean if earlier else job.clean
    corpus, dev = read(langs, clean)
    modality_of(corpus).check(job)
    if base:
        base.source_kind.check_corpus(corpus.sources, corpus.name)
        if not corpus.langs:
            check_direction(base)
    if world:
        world.check_corpora(corpus, dev, langs, clean)
    display.say(corpus.summary())
    if dev:
        display.say(dev.summary())
    if base and not job.forget:
        check_size(corpus)
    if not job.monolingual:
        return Corpora(corpus, dev, [])
    task = job.task or (earlier.task if earlier else "translation")
    monolingual, summary = read_monolingual(job.monolingual, job.encoding, corpus, dev, task == "translation")
    display.say(summary)
    return Corpora(corpus, dev, monolingual)


def _result(folder: Path, progress: Progress) -> TrainingResult:
    best, before = progress.best or {}, progress.history[0] if progress.start_scores else {}
    scores: Record = {name: best.get(name) for name in _SCORES}
    scores |= {f"{name}_before": before.get(name) for name in _SCORES}
    if before:
        scores |= {"clear_gain": best.get("clear_gain", False), "kept_start": best.get("step") == 0}
    return TrainingResult(folder, progress.step, progress.seconds, **scores)


def _fine_tuning_verdict(progress: Progress, is_own: bool) -> str:
    """What fine-tuning came to, where the scores alone would mislead. Only one's own model has a corpus to add to."""
    if not progress.history or progress.history[0]["step"]:  # only fine-tuning has a record for step 0
        return ""
    if not progress.start_scores:
        return "This run's dev scores cannot show whether fine-tuning helped. Use dragoman evaluate --against."
    lines, best, pairs = [], progress.best or {}, len(progress.start_scores)
    if best.get("step") == 0:
        lines.append(
            f"Fine-tuning did not help, as far as {pairs} dev pairs can show. Try more pairs, or a larger budget."
        )
    elif not best.get("clear_gain"):
        lines.append(f"The {pairs} dev pairs show no gain in the outputs beyond what luck may give.")
    if (kept := progress.history[-1].get("change_kept", 1)) < 1:
        both = " For one that serves both, add these pairs to the original corpus." if is_own else ""
        lines.append(
            f"The model was held back to {kept:.0%} of its change, so as to keep what it knew. For one that serves "
            f"only text like this, add --forget.{both}"
        )
    return "\n".join(lines)
