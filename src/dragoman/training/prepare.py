"""Preparing a run: from a job and its corpora to a plan, a vocabulary, examples, a model and its trainer."""

import dataclasses
import math
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

import torch

from dragoman import edits
from dragoman.audio.whisper_features import POSITIONS_A_SECOND
from dragoman.config.generation import GenerationConfig
from dragoman.config.settings import MAX_TOKENS, ModelSettings, Task
from dragoman.corpus import Corpus
from dragoman.engines.torch_weights import restore_model
from dragoman.errors import DragomanError
from dragoman.kernels import builds
from dragoman.kernels.devices import hold_shares
from dragoman.nn.seq2seq import Seq2Seq
from dragoman.storage.folder import ModelConfig, read_config
from dragoman.storage.mapped import MappedWeights
from dragoman.storage.weights import has_fingerprint, read_weights
from dragoman.text.bpe import BpeTokenizer, sample_characters
from dragoman.text.multilingual import Multilingual
from dragoman.text.tokenizer import Tokenizer
from dragoman.text.wording import counted
from dragoman.training import layout
from dragoman.training.back_translation import BackTranslator
from dragoman.training.batches import CPU, BatchBuilder
from dragoman.training.budget import Budget, BudgetClock, stopwatch
from dragoman.training.checkpoint import Checkpoint, Inheritance, damaged_checkpoint
from dragoman.training.corpora import Corpora, corpus_hash, has_hash, random_part, random_rows, rows_within
from dragoman.training.custom_model import dry_run
from dragoman.training.dataset import Examples, encode_sentences, length_ratio, training_examples
from dragoman.training.display import Display, format_time
from dragoman.training.distributed import World
from dragoman.training.fine_tuning import plan as fine_tuning
from dragoman.training.fine_tuning import start, whisper
from dragoman.training.fine_tuning.base_model import Base, fit_new_letters, path_to, reopen_base
from dragoman.training.fine_tuning.freezing import freeze
from dragoman.training.fine_tuning.replay import replays
from dragoman.training.footprint import check_memory, memory_needed, within_memory
from dragoman.training.lexicon import lexicon_of_run
from dragoman.training.log import Log
from dragoman.training.modality import modality_of
from dragoman.training.model import initialise_output, new_model, reseed
from dragoman.training.plan import (
    FOR_OTHER_TASKS,
    ROUNDS,
    Plan,
    default_budget,
    make_plan,
)
from dragoman.training.sampled_softmax import proposal_for
from dragoman.training.selection import find_noise, select_pairs, split, without_noise
from dragoman.training.snapshot import Snapshots
from dragoman.training.spelling import spelling_groups
from dragoman.training.trainer import Run, Trainer
from dragoman.training.validation import FEWEST_TO_CHOOSE, Validator, choose_dev_pairs
from dragoman.translator import answering

if TYPE_CHECKING:
    from dragoman.training.train import Job

DEFAULT_SEED = 1

_Start = tuple[Checkpoint, Seq2Seq, MappedWeights | None]  # the last holds the model's frozen weights, if it has any


def prepare(
    job: "Job", corpora: Corpora, earlier: Checkpoint | None, world: World, display: Display
) -> tuple[Trainer, Run]:
    """A new run, or the `earlier` one where it stopped. Nothing is written yet but the token cache."""
    if earlier:
        seed, fewest = earlier.seed, earlier.inherited.fewest_dev_pairs if earlier.inherited else 0
    else:
        seed = DEFAULT_SEED if job.seed is None else job.seed
        fewest = fine_tuning.fewest_dev_pairs(job)
    task = earlier.task if earlier else _task(job, corpora.pairs)
    translates = not earlier and task == "translation"  # an earlier run has chosen its pairs
    selection = earlier.selection if earlier else None
    selection = selection or select_pairs(corpora, seed, fewest, display.say, translates=translates, clean=job.clean)
    corpus, dev = split(corpora, selection, fewest)
    texts = corpus, dev, Corpus(corpora.monolingual, corpora.monolingual)
    if earlier:
        checkpoint, model, frozen = _take_up(earlier, job, corpus, texts)
        checkpoint = _extended(checkpoint, job.budget or earlier.budget, corpus, corpora.monolingual)
    else:
        checkpoint, model, frozen = _begin(job, corpora, corpus, corpus_hash(*texts), task, seed, world, display)
    checkpoint = dataclasses.replace(checkpoint, selection=selection)
    checkpoint.progress.launch = world.launch.name
    plan, tokenizer = checkpoint.plan, checkpoint.tokenizer

    used, examples = _encode(corpus, checkpoint, job.out, display)
    has_new_pairs = not earlier or plan.pairs > earlier.plan.pairs
    if has_new_pairs and task == "translation" and (plan.training.clean if earlier else job.clean):
        noted = find_noise(corpora, used, examples, checkpoint, display.say)
        checkpoint = dataclasses.replace(checkpoint, selection=noted)
    examples, dev = without_noise(corpora, examples, dev, checkpoint)
    dev = _dev_pairs(dev, fewest, checkpoint, display)
    monolingual = encode_sentences(corpora.monolingual[: len(ROUNDS) * plan.back_translated], tokenizer, plan.longest)
    packing = whisper.packing(checkpoint, varies=True)
    batches = BatchBuilder(examples, plan.model, plan.training, seed, tokenizer, monolingual, packing, plan.steps)
    replay = None
    if replays(checkpoint, is_resumed=earlier is not None, forget=job.forget):
        replay = start.replay_for(job, batches, checkpoint, world, display)

    trainer = new_trainer(model, batches, tokenizer, seed, world, checkpoint.inherited)
    if earlier and not trainer.restore(earlier.arrays):
        raise _another_model(job.out) if earlier.custom else damaged_checkpoint(job.out)
    world.replicate(trainer)
    if world.contention and checkpoint.budget.unit != "minutes":
        _keep_repeatable(checkpoint, trainer, world)

    data: dict[str, object] = {
        "corpus": job.corpus_name,
        "pairs": len(examples),
        "monolingual": len(monolingual),
        "dev_pairs": len(dev),
    }
    config = _model_config(checkpoint, corpus, examples, trainer, data)
    back_translator = None
    if corpora.monolingual:
        back_translator = BackTranslator(batches, config, checkpoint, job.out, world, job.build)
    bound = start.bound_for(checkpoint, trainer, dev)
    checkpoint.arrays.clear()  # they have all been taken up
    last_step = plan.last_step(checkpoint.budget, batches.per_epoch)
    clock = BudgetClock(checkpoint.budget, last_step, checkpoint.progress, job.started)
    log = Log(job.out, checkpoint.progress, clock, display)
    snapshots = Snapshots(job.out, trainer.model, checkpoint, frozen, world.threads)
    validator = Validator(dev, trainer.model, config, checkpoint, snapshots)
    _announce(checkpoint, trainer, display, is_resumed=earlier is not None)
    return trainer, Run(
        job.out, checkpoint, config, batches, clock, log, snapshots, validator, back_translator, bound, replay
    )


def new_trainer(
    model: Seq2Seq,
    batches: BatchBuilder,
    tokenizer: Tokenizer,
    seed: int,
    world: World | None = None,
    inherited: Inheritance | None = None,
) -> Trainer:
    """With the output layer and the sampled softmax fitted to what the batches will ask for."""
    settings, counts = batches.settings, batches.label_counts()
    initialise_output(model, counts, inherited.output_mask if inherited else None)
    proposal = None
    if not inherited:  # a base likes other tokens than those that the new corpus has, so it draws them evenly
        proposal = proposal_for(counts + batches.reversed_counts() if settings.both_ways else counts)
    spelling = spelling_groups(tokenizer) if settings.shared_spelling else None
    trainer = Trainer(model, settings, seed, world, proposal, spelling)
    trainer.hard_negatives.pieces.copy_(torch.from_numpy(counts > 0))
    return trainer


def _keep_repeatable(checkpoint: Checkpoint, trainer: Trainer, world: World) -> None:
    """PyTorch rounds otherwise on another number of threads. So only a step that is all the kernels' may give way."""
    model = checkpoint.plan.model
    has_plain_parts = model.attention_dropout or trainer.settings.scheduled_sampling or trainer.model.notice()
    if layout.is_t5(model) and not (has_plain_parts or checkpoint.inherited) and builds.path() != builds.PYTORCH:
        hold_shares(world.threads)
    else:
        world.contention = None


def _task(job: "Job", corpus: Corpus) -> Task:
    return modality_of(corpus).task or job.task or (read_config(job.base).task if job.base else "translation")


def _take_up(earlier: Checkpoint, job: "Job", corpus: Corpus, texts: tuple[Corpus, ...]) -> _Start:
    """The earlier run, and a model for the trainer to restore."""
    if not has_hash(earlier.fingerprint, *texts):
        raise DragomanError(
            f"The run in {job.out} began on other text.",
            "Resume it with the same corpus, --dev, --columns and --monolingual, or choose another --out.",
        )
    if not earlier.custom and has_fingerprint(job.out):  # edited code began it, and must go on with it
        restore_model(job.out, earlier.plan.model, read_weights(job.out))
    if not _has_directions(earlier.plan.model, earlier.multilingual):
        earlier = dataclasses.replace(earlier, langs=corpus.langs or earlier.langs)
    plan = earlier.plan
    if not earlier.frozen:  # not an empty model, since `accelerate` runs it
        return earlier, new_model(plan.model, earlier.seed, job.build), None
    mapped = reopen_base(job.out, earlier.frozen, job.base, plan.model.vocab_size)
    model = restore_model(mapped.folder, plan.model, mapped.arrays)
    freeze(model, plan.training, earlier.frozen.new_pieces)
    frozen = dataclasses.replace(earlier.frozen, path=path_to(mapped.folder, job.out))
    return dataclasses.replace(earlier, frozen=frozen), model, mapped


def _extended(earlier: Checkpoint, budget: Budget, corpus: Corpus, monolingual: list[str]) -> Checkpoint:
    """The run under this budget. If it had no time for some pairs, it gets more in proportion."""
    plan, growth = earlier.plan, budget.amount / earlier.budget.amount
    if growth <= 1:
        return dataclasses.replace(earlier, budget=budget)
    pairs, steps = max(plan.pairs, min(len(corpus), math.ceil(growth * plan.pairs))), math.ceil(growth * plan.steps)
    lexicon = earlier.lexicon
    if lexicon and not earlier.inherited and pairs > plan.pairs:
        lexicon = lexicon_of_run(corpus, monolingual, pairs, earlier.seed, None)
    plan = dataclasses.replace(plan, pairs=pairs, steps=steps)
    return dataclasses.replace(earlier, budget=budget, plan=plan, lexicon=lexicon)


def _another_model(out: Path) -> DragomanError:
    return DragomanError(
        f"The function given as model= builds another model than the one that the run in {out} began with.",
        "Resume with that function, or choose another --out.",
    )


def _begin(
    job: "Job", corpora: Corpora, corpus: Corpus, text_hash: str, task: Task, seed: int, world: World, display: Display
) -> _Start:
    """A new run, and its model. `corpus` is the pairs less those that were held out."""
    base = start.base_for(job.base, corpus, seed, job.out, display) if job.base else None
    monolingual = corpora.monolingual
    budget = job.budget or _default_budget(corpus, len(monolingual), base, display)
    operations = None
    if budget.unit == "minutes":
        seconds = budget.seconds - (stopwatch.now() - job.started)
        operations = world.operations_per_second() * max(seconds, 1)
        if world.contention and (free := torch.get_num_threads()) < world.threads:
            display.say(f"Other programs are busy, so the model is planned for {free} of the {world.threads} threads.")
    overrides = {**(FOR_OTHER_TASKS if task == "other" else {}), **job.overrides}

    if base:
        inherited, plan = start.plan_for(base, job, corpora.pairs, corpus, seed, budget, operations, overrides)
        display.say(fine_tuning.describe_freedom(inherited, base, corpus))
        plan = _checked(base.model, job, plan, corpus, world)
        tokenizer, model = base.tokenizer, base.model(plan.model, seed, job.build)
        reseed(CPU, seed, step=0)
        freeze(model, plan.training, base.new_pieces)
        fit_new_letters(model, base, corpus, plan.steps * plan.training.batch_tokens, plan.training.precision)
    else:
        if (job.build is not None or edits.edited_names()) and layout.is_open(overrides):
            overrides = layout.PAPER | overrides  # as such code is written for the paper's parts
            if task == "translation":
                display.say("Your own code gets the paper's layout, as a run with positions=sinusoidal does.")
        inherited, plan = None, make_plan(corpus, budget, operations, overrides, task, len(monolingual))
        plan = _checked(new_model, job, plan, corpus, world)
        tokenizer = _learn_vocabulary(corpus, monolingual, plan, seed)
        plan = dataclasses.replace(plan, model=dataclasses.replace(plan.model, vocab_size=len(tokenizer)))
        model = new_model(plan.model, seed, job.build)

    if plan.training.accumulation > 1 and not base and "accumulation" not in overrides:
        display.say(f"Memory is short, so each batch is learnt in {plan.training.accumulation} parts.")

    lexicon = None
    if task == "translation":
        lexicon = lexicon_of_run(corpus, monolingual, plan.pairs, seed, base.config if base else None)
    known, multilingual = (base.config.langs, base.config.multilingual) if base else (None, None)
    langs = known if _has_directions(plan.model, multilingual) else corpus.langs or known
    checkpoint = Checkpoint(
        plan,
        budget,
        seed,
        text_hash,
        langs,
        tokenizer,
        task,
        inherited,
        lexicon,
        custom=job.build is not None,
        multilingual=multilingual,
    )
    if base and plan.training.freezes:
        return dataclasses.replace(checkpoint, frozen=base.frozen(job.out)), model, base.mapped
    return checkpoint, model, None


def _has_directions(model: ModelSettings, multilingual: Multilingual | None) -> bool:
    """Such a model has its own names for the languages, which those of a corpus must not replace."""
    return multilingual is not None or model.front_end == "whisper"


def _default_budget(corpus: Corpus, monolingual: int, base: Base | None, display: Display) -> Budget:
    budget = fine_tuning.default_budget(corpus, base) if base else default_budget(corpus, monolingual)
    display.say(f"No budget was given, so training takes up to {budget}. Change that with --minutes.")
    return budget


def _checked(make_model: Callable[..., Seq2Seq], job: "Job", plan: Plan, corpus: Corpus, world: World) -> Plan:
    """The plan, once it is known that its model can be trained here."""
    if job.build is not None:
        dry_run(lambda: make_model(plan.model, DEFAULT_SEED, job.build), job.build, plan, world.device)
    elif world.device == CPU:
        if "accumulation" not in job.overrides:
            plan = within_memory(plan, corpus, world.size)
        check_memory(memory_needed(plan, corpus, world.size))
    return plan


def _learn_vocabulary(corpus: Corpus, monolingual: list[str], plan: Plan, seed: int) -> BpeTokenizer:
    rows = random_rows(len(corpus), plan.pairs, seed)
    text = "".join(modality_of(corpus).texts(corpus.stride))
    size = sample_characters(plan.model.vocab_size) * len(text.encode(errors="replace")) // max(len(text), 1)
    sample = corpus.part(rows_within(corpus, rows, size, seed=0))
    texts = modality_of(sample).texts() + monolingual[: min(plan.back_translated, 2 * len(sample))]
    return BpeTokenizer.learn(texts, plan.model.vocab_size)


def _encode(corpus: Corpus, checkpoint: Checkpoint, out: Path, display: Display) -> tuple[Corpus, Examples]:
    """The pairs that there is time for, and their examples."""
    plan = checkpoint.plan
    if plan.pairs < len(corpus):
        display.say(f"The time is too short to see every pair, so a random {plan.pairs:,} are used.")
    used = random_part(corpus, plan.pairs, checkpoint.seed)
    examples = training_examples(used, checkpoint.tokenizer, plan.longest, out, checkpoint.source_kind)
    most, advice, hint = _length_limit(plan)
    if not len(examples):
        raise DragomanError(f"Every pair in {corpus.name} has more than {most}.", advice)
    if examples.too_long:
        display.say(f"Skipped {counted(examples.too_long, 'pair')} of more than {most}{hint}.")
    return used, examples


def _dev_pairs(dev: Corpus, fewest: int, checkpoint: Checkpoint, display: Display) -> Corpus:
    """Those to score."""
    dev, too_long = choose_dev_pairs(dev, checkpoint, fewest)
    most, advice, hint = _length_limit(checkpoint.plan)
    if fewest and len(dev) < FEWEST_TO_CHOOSE:
        raise DragomanError(
            f"Most dev pairs have more than {most}, which leaves too few to judge fine-tuning by.",
            advice,
        )
    if too_long:
        display.say(f"Skipped {counted(too_long, 'dev pair')} of more than {most}{hint}.")
    if not len(dev):
        display.say("There are no dev pairs to score, so the last model will be kept.")
    return dev


def _length_limit(plan: Plan) -> tuple[str, str, str]:
    """In words: the limit, what to do about pairs that are over it, and a hint at its setting."""
    limit, advice, hint = plan.longest, "Put one sentence on each line.", ""
    if limit < plan.model.max_positions:
        advice = "Put one sentence on each line, or raise the limit with --set max_length=N."
        hint = " (--set max_length=N)"
    if plan.model.source_positions:
        most = f"{plan.model.source_positions / POSITIONS_A_SECOND:g} seconds or {limit} tokens"
        return most, "Cut the recordings at their pauses.", hint
    return f"{limit} tokens a side", advice, hint


def _model_config(
    checkpoint: Checkpoint, corpus: Corpus, examples: Examples, trainer: Trainer, data: dict[str, object]
) -> ModelConfig:
    record = {
        **data,
        "budget": str(checkpoint.budget),
        "seed": checkpoint.seed,
        "computed_on": str(trainer.world),
        "precision": trainer.precision,
        "settings": dataclasses.asdict(checkpoint.plan.training),
    }
    ratio, prefix, search = length_ratio(examples.sources, examples.targets), "", GenerationConfig()
    if inherited := checkpoint.inherited:
        record["started_from"] = inherited.record
        ratio, prefix, search = max(ratio, inherited.length_ratio), inherited.prefix, inherited.search
    if checkpoint.task == "other" and not modality_of(corpus).output_follows_source:
        longest = int(examples.targets.lengths.max())  # a long story is no reason to allow a long answer
        search = dataclasses.replace(search, max_tokens=min(2 * longest + 10, MAX_TOKENS - 1))
    if corpus.questions:
        search = dataclasses.replace(search, beam=answering.BEAM)
    return ModelConfig(
        model=checkpoint.plan.model,
        langs=checkpoint.langs,
        length_ratio=ratio,
        training=record,
        task=checkpoint.task,
        prefix=prefix,
        search=search,
        lexicon=checkpoint.lexicon,
        custom=checkpoint.custom,
        multilingual=checkpoint.multilingual,
    )


def _announce(checkpoint: Checkpoint, trainer: Trainer, display: Display, is_resumed: bool) -> None:
    plan, recipe, progress = checkpoint.plan, checkpoint.plan.training, checkpoint.progress
    trained = trainer.optimizer.weights.numel()
    frozen = sum(weight.numel() for weight in trainer.model.parameters() if not weight.requires_grad)
    shape = f"your own {type(trainer.model.plain).__name__}" if checkpoint.custom else plan.describe_shape()
    size = f"{trained:,} parameters to train and {frozen:,} frozen" if frozen else f"{trained:,} parameters"
    display.say(f"Model: {shape}, {plan.model.vocab_size:,} pieces, {size}.")
    if notice := trainer.model.notice():
        display.say(notice)
    display.say(
        f"Recipe: {recipe.optimizer.title()}, {recipe.batch_tokens:,} tokens a step, dropout {plan.model.dropout:g}."
    )
    if not is_resumed and recipe.warmup_steps > max(plan.steps, 100):
        display.say(
            f"The warm-up takes {recipe.warmup_steps:,} steps, and this budget has room for about {plan.steps:,}, "
            "so little will be learnt. Give it more, or --set warmup_steps=N."
        )
    resumed = f", from step {progress.step:,} at {format_time(progress.seconds)}" if is_resumed else ""
    display.say(f"Training for {checkpoint.budget} on {trainer.world}{resumed}.")
