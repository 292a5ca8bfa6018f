"""The trainer: one step of training, and the loop that spends a budget on steps, validation and checkpoints."""

import dataclasses
import math
from contextlib import nullcontext
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import torch
from torch import Tensor

from dragoman.config.schedule import rate_at
from dragoman.config.settings import TrainingSettings
from dragoman.engines.torch_weights import trained_weights
from dragoman.errors import DragomanError
from dragoman.kernels import builds, native
from dragoman.kernels.accelerate import accelerate
from dragoman.kernels.devices import has_bf16, return_tape_memory
from dragoman.kernels.parity import fingerprint, matches_fingerprint
from dragoman.nn import RNN, Seq2Seq
from dragoman.storage.folder import CONFIG, FINGERPRINT, ModelConfig, Weights
from dragoman.storage.provenance import today
from dragoman.training import criterion
from dragoman.training.augmentation import scheduled_sampling, word_dropout
from dragoman.training.batches import Batch, BatchBuilder, make_batch, micro_batches
from dragoman.training.budget import BudgetClock, stopwatch
from dragoman.training.channel import PeerLostError
from dragoman.training.checkpoint import Checkpoint, Progress, Record, save_checkpoint
from dragoman.training.display import describe_scores
from dragoman.training.distributed import World
from dragoman.training.log import Log
from dragoman.training.model import evaluating, reseed, untrained_tensors
from dragoman.training.optimizer import Optimizer
from dragoman.training.output import discard_token_cache
from dragoman.training.sampled_softmax import HardNegatives
from dragoman.training.snapshot import Mask, Snapshots

if TYPE_CHECKING:
    from dragoman.training.back_translation import BackTranslator
    from dragoman.training.fine_tuning.forgetting import Interpolation
    from dragoman.training.fine_tuning.replay import Replay
    from dragoman.training.validation import Validator

MOST_FAILURES = 10
"""So many steps in a row without a finite loss end the run."""

_RECORDS = 200  # lines of metrics.jsonl in a whole run
_CHECKPOINT_SECONDS = 60
_CHECKPOINT_SHARE = 0.02  # of the time at most, which makes a large model's rarer
_VALIDATION_SHARE = 0.1
_UNTRAINED = "untrained "  # before the names of those tensors in a checkpoint


@dataclass(frozen=True)
class Run:
    """All that surrounds the steps of a run in a folder. prepare.py assembles it."""

    folder: Path
    checkpoint: Checkpoint  # without its arrays
    config: ModelConfig
    batches: BatchBuilder
    clock: BudgetClock
    log: Log
    snapshots: Snapshots
    validator: "Validator"
    back_translator: "BackTranslator | None"
    bound: "Interpolation | None"
    replay: "Replay | None" = None

    @property
    def progress(self) -> Progress:
        return self.checkpoint.progress


class Trainer:
    """A model and its optimizer, in one process of a data-parallel job. By default that process is the only one.

    `fit` sees a run through. The lab, and every process but the first, call `step` alone.
    """

    def __init__(
        self,
        model: Seq2Seq,
        settings: TrainingSettings,
        seed: int,
        world: World | None = None,
        proposal: Tensor | None = None,
        spelling: Tensor | None = None,
    ) -> None:
        """`proposal` is the sampled softmax's, and `spelling` has the groups of pieces that share their updates."""
        self.settings, self.seed, self.world = settings, seed, world or World()
        self.proposal, self.spelling = None if proposal is None else proposal.to(self.world.device), spelling
        self.model = accelerate(model.train(), settings.precision, quiet=True).to(self.world.device)
        self.optimizer = Optimizer(self.model, settings, self.world.size == 1, spelling)
        self.hard_negatives = HardNegatives(self.model.generator, settings.softmax_rivals)
        self._autocast = has_bf16(self.world.device) and not isinstance(model, RNN)  # whose state rounding would spoil
        self._unread_losses: list[Tensor] = []  # of the latest steps, on the device
        self._failures = 0  # steps in a row
        self._saving_seconds = 0.0  # that the last checkpoint took

    # One step

    def step(self, number: int, batch: Batch, spent: float) -> Tensor:
        """Learn from a batch, in a step counted from 1, when the share `spent` of the budget is gone.

        Returns the mean loss of its tokens, or NaN if the step had to be skipped. That stays on the device: nothing
        here waits for a GPU.
        """
        world = self.world
        with world.step(number, batch, spent):
            # Gradient accumulation. The processes take the micro-batches in turn. One that is left without any must
            # still join in the all-reduce, so it learns one that counts for nothing.
            parts = micro_batches(batch, max(self.settings.accumulation, world.size))
            shares = [len(part.labels) / len(batch.labels) for part in parts]
            own = list(enumerate(shares))[world.rank :: world.size] or [(0, 0.0)]
            total = torch.zeros((), device=world.device)
            for index, share in own:
                reseed(world.device, self.seed, number, index)
                with world.gradient_sync(enabled=index == own[-1][0]):
                    loss = world.forward(partial(self._loss, parts[index], spent))
                    value = loss.detach()
                    # The processes' gradients are averaged. A loss that is not finite spoils them, through 0 × loss.
                    # As an argument of `backward`, the factor would have PyTorch import SymPy.
                    (loss * (share * world.size + 0 * value)).backward()
                total += share * value
            total = world.sum(total)

        # The learning rate schedule, then gradient clipping and the update, unless the gradient is not finite.
        is_finite = self.optimizer.step(rate_at(self.settings, number, spent))
        return total.where(is_finite, math.nan)

    def _loss(self, batch: Batch, spent: float) -> Tensor:
        settings, device = self.settings, self.world.device
        batch = batch.to(device)
        with self.model.output_mask(batch.output_mask):
            inputs = scheduled_sampling(self.model, batch.source, batch.inputs, settings.scheduled_sampling * spent)
            source = word_dropout(batch.source, settings.word_dropout)
            inputs = word_dropout(inputs, settings.word_dropout)
            # Mixed precision. On a CPU the kernels round their own operands, as `accelerate` was told.
            with torch.autocast(device.type, torch.bfloat16) if self._autocast else nullcontext():
                rivals = self.hard_negatives if settings.softmax_rivals else None
                sampling = settings.softmax_samples, rivals, self.proposal
                return criterion.loss(self.model, source, inputs, batch.labels, settings.label_smoothing, *sampling)

    @property
    def precision(self) -> str:
        """The narrowest numbers that the model's matrix products really take: int8, 16bit, bf16 or float32."""
        if self.world.device.type != "cpu":
            return "bf16" if self._autocast else "float32"
        if builds.path() == builds.PYTORCH or not self.model.parts:
            return "float32"
        width = self.model.generator.weight.shape[1]
        return builds.kernels().precision(native.uses_int8(self.settings.precision, width))

    # The training loop

    def fit(self, run: Run) -> None:
        """Take steps until the budget is spent. After Ctrl-C or SIGTERM, finish the step and save the run."""
        progress, display = run.progress, run.log.display
        with self.world.deferred_stop() as stop, display.running():
            self._begin(run)
            while progress.spent < 1 and not stop and self._back_translate(run):
                before = progress.spent
                self._take_step(run)
                if run.snapshots.is_large:
                    run.snapshots.release()  # the rows of the table that the step read
                validation_is_due = self._validation_is_due(run, before)
                record_is_due = progress.step == 1 or _crosses(before, progress.spent, _RECORDS)
                display_is_due = run.log.display_is_due()
                if not (validation_is_due or record_is_due or display_is_due or self._unread_losses[-1].is_cpu):
                    continue  # a GPU is left to run ahead
                self._read_losses(run)
                if validation_is_due:
                    self._validate(run)
                elif record_is_due:
                    run.log.show(run.log.append())
                elif display_is_due:
                    run.log.show(run.log.current())
                if self._checkpoint_is_due(run):
                    self._save_checkpoint(run)
            self._read_losses(run)
            if progress.spent < 1:
                self._stop(run)
                display.say(f"Stopped after step {progress.step:,}. To go on, run this again with --resume.")
            elif progress.ended_early:
                display.say("Ended early: more passes over so little text would teach the model nothing.")

    def _begin(self, run: Run) -> None:
        progress = run.progress
        self._save_checkpoint(run)  # first of all, since it marks the folder's files as this run's
        run.log.rewrite()
        if run.checkpoint.inherited and not progress.history:
            self._validate_base(run, run.checkpoint.inherited.output_mask)
        if run.checkpoint.frozen and self.world.size == 1:
            self._pack_frozen_weights(run)
        if not progress.step:
            progress.setup_seconds = run.clock.seconds()
        progress.spent = min(run.clock.spent(), 1 - 1e-7)  # so that a step and a validation are still to come
        if run.back_translator:  # under a larger budget, rounds are due again
            progress.rounds = min(progress.rounds, run.back_translator.rounds_due(progress.spent))

    def _pack_frozen_weights(self, run: Run) -> None:
        """One short example and a gradient of zero, so the originals are gone before a whole batch takes memory."""
        examples = run.batches.examples
        batch = make_batch(examples, np.array([examples.sizes.argmin()]), self.world.device)
        states = self.model.hidden_states(batch.source, batch.inputs)
        states.backward(torch.zeros_like(states))
        run.snapshots.release()
        if self.settings.softmax_rivals:  # whose search reads the whole table
            self.hard_negatives.hardness(states, self.model.precision)
            run.snapshots.release()

    def _back_translate(self, run: Run) -> bool:
        """If a round is due. Returns False if it was stopped."""
        progress, back_translator = run.progress, run.back_translator
        if not back_translator or (due := back_translator.rounds_due(progress.spent)) <= progress.rounds:
            return True
        with self.optimizer.averaged():
            weights = trained_weights(self.model.plain, run.checkpoint.custom)
            if self._is_finite(run) and not back_translator.translate(due, weights):
                return False
        progress.rounds = due
        run.log.display.say(back_translator.summary(due))
        return True

    def _take_step(self, run: Run) -> None:
        progress, start = run.progress, stopwatch.now()
        self.world.give_way()
        batch = run.batches.batch(progress.step + 1, progress.spent)
        try:
            self._unread_losses.append(self.step(progress.step + 1, batch, progress.spent))
        except PeerLostError:
            if self.optimizer.weights.is_cpu:  # they are those of the last step. A GPU may never answer
                self._save_checkpoint(run)
            raise
        progress.step += 1
        progress.tokens += len(batch.labels)
        progress.train_seconds += stopwatch.now() - start
        progress.spent = max(progress.spent, run.clock.spent())
        progress.ended_early = run.clock.has_ended_early()

    def _read_losses(self, run: Run) -> None:
        """This waits for a GPU to catch up, which is time spent on the steps."""
        progress, start = run.progress, stopwatch.now()
        losses = [loss.item() for loss in self._unread_losses]
        self._unread_losses.clear()
        progress.train_seconds += stopwatch.now() - start
        for step, loss in enumerate(losses, progress.step - len(losses) + 1):
            if math.isfinite(loss):
                self._failures = 0
                run.log.losses.append(loss)
                continue
            self._failures += 1
            progress.skipped += 1
            if progress.skipped <= MOST_FAILURES:
                run.log.display.say(f"Skipped step {step:,}: its loss or gradient is not finite.")
            if self._failures == MOST_FAILURES:
                _discard_text(run)
                self._stop(run)
                raise _diverged(run)

    def _stop(self, run: Run) -> None:
        """End before the budget does. A model saved here does not count as the best, so resuming stays exact."""
        self._save_checkpoint(run)
        if not run.progress.best:
            with self.optimizer.averaged(), run.snapshots.held():
                if self._is_finite(run):
                    self._save_model(run, run.log.current())
        run.log.draw(last=True)

    # Validation

    def _validation_is_due(self, run: Run, before: float) -> bool:
        """Fine-tuning against the clock leaves out those before the last that would take too much of the time."""
        progress, clock = run.progress, run.clock
        if not _crosses(before, progress.spent, self.settings.validations):
            return False
        if progress.spent == 1 or not run.checkpoint.inherited or clock.budget.unit != "minutes":
            return True
        latest = max((record["seconds"] for record in progress.history if "dev_chrf" in record), default=0)
        return bool(clock.reserve <= _VALIDATION_SHARE * (clock.seconds() - latest))

    def _validate(self, run: Run) -> None:
        """Score the averaged weights, within any bound on forgetting, and keep them if they are the best so far."""
        progress, start, is_last = run.progress, stopwatch.now(), run.progress.spent == 1
        self.world.take_all_threads()  # so that the scores do not depend on other programs
        bounded = run.bound.applied() if run.bound else nullcontext()
        with self.optimizer.averaged(), bounded as change_kept, run.snapshots.held():
            is_finite = self._is_finite(run)
            scores, sample = run.validator.evaluate() if is_finite else ({}, None)
            if change_kept is not None:
                scores["change_kept"] = round(change_kept, 3)
            record = run.log.append(scores)
            if is_finite and run.validator.is_best(record):
                progress.best = record
                self._save_model(run, record)
        if is_last:
            _discard_text(run)
        self._save_checkpoint(run)
        run.clock.reserve = stopwatch.now() - start + 0.2
        run.log.show(record, sample)
        run.log.draw(is_last)
        if is_last and not progress.best:
            raise _diverged(run)

    def _validate_base(self, run: Run, output_mask: Mask) -> None:
        """Score the model that is about to be fine-tuned. It is the best so far, and the one to beat."""
        start, validator = stopwatch.now(), run.validator
        with run.snapshots.held():
            record = run.log.append(validator.evaluate(output_mask)[0])
            if "dev_chrf" in record and validator.can_choose:
                run.log.display.say(f"Before fine-tuning: {describe_scores(record)}, on {len(validator.dev):,} pairs.")
                run.progress.start_scores, run.progress.best = validator.pair_scores(), record
                run.progress.start_likelihoods = validator.pair_likelihoods
                self._save_model(run, record, output_mask)
        run.clock.reserve = stopwatch.now() - start + self._saving_seconds + 0.2

    def _is_finite(self, run: Run) -> bool:
        """Whether the weights are, and the loss of one example."""
        if run.checkpoint.frozen and run.validator.can_choose:  # the dev loss tells, without reading frozen weights in
            return bool(self.optimizer.weights.isfinite().all())
        batch = make_batch(run.batches.examples, np.array([0]), self.world.device)
        with evaluating(self.model):
            loss = criterion.loss(self.model, batch.source, batch.inputs, batch.labels)
        return bool(loss.isfinite() and self.optimizer.weights.isfinite().all())

    # Checkpointing

    def state(self) -> dict[str, Tensor]:
        """All that a step may change. These are the tensors themselves, not copies."""
        untrained = untrained_tensors(self.model.plain)
        return self.optimizer.state() | {_UNTRAINED + name: tensor for name, tensor in untrained.items()}

    def restore(self, arrays: Weights) -> bool:
        """Take up a checkpoint's arrays. Returns whether they fit, and give a custom model's fingerprint again."""
        for name, tensor in self.state().items():
            if name in arrays and arrays[name].shape == tensor.shape:
                tensor.copy_(torch.from_numpy(arrays[name]))
            elif name in arrays or not name.startswith(_UNTRAINED):  # earlier releases did not save those
                return False
        if FINGERPRINT not in arrays:
            return True
        return matches_fingerprint(self.model.plain, torch.from_numpy(arrays[FINGERPRINT]).to(self.world.device))

    def _checkpoint_is_due(self, run: Run) -> bool:
        interval = max(_CHECKPOINT_SECONDS, self._saving_seconds / _CHECKPOINT_SHARE)
        return run.clock.seconds() - run.progress.seconds > interval

    def _save_checkpoint(self, run: Run) -> None:
        run.progress.seconds = run.clock.seconds()
        run.snapshots.check_base()
        if run.snapshots.is_large:  # otherwise faulting the pages in again costs more than they are worth
            return_tape_memory()
        tensors = self.optimizer.state() if run.checkpoint.frozen else self.state()
        if run.checkpoint.custom:
            tensors[FINGERPRINT] = fingerprint(self.model.plain)
        arrays = {name: tensor.cpu().numpy() for name, tensor in tensors.items()}
        for part in (run.back_translator, run.bound, run.replay):
            if part:
                arrays |= part.state()
        save_checkpoint(run.folder, dataclasses.replace(run.checkpoint, arrays=arrays))
        self._saving_seconds = run.clock.seconds() - run.progress.seconds

    def _save_model(self, run: Run, record: Record, output_mask: Mask | None = None) -> None:
        before = {"before": run.progress.history[0]} if run.checkpoint.inherited else {}
        training = run.config.training | before | {"date": today(), "result": record}
        run.snapshots.save(dataclasses.replace(run.config, training=training), output_mask)


def _crosses(before: float, after: float, times: int) -> bool:
    """Whether something that is due so many `times` in a budget fell due between these two shares of it."""
    return int(after * times + 1e-9) > int(before * times + 1e-9)


def _discard_text(run: Run) -> None:
    """The folder of a run that is over may be handed on, so nothing in it may spell the user's sentences."""
    discard_token_cache(run.folder)
    run.batches.synthetic, run.progress.rounds = None, 0  # a longer run translates back anew
    run.batches.replayed = None


def _diverged(run: Run) -> DragomanError:
    kept = "The last good model is in" if (run.folder / CONFIG).exists() else "No model was fit to keep in"
    return DragomanError(
        f"Training diverged: by step {run.progress.step:,} the loss was no longer finite. {kept} {run.folder}.",
        "Train again with another --out and lower rates (--set learning_rate=... --set muon_rate=...).",
    )
