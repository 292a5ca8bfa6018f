"""Validation: scoring the model on the dev set while it trains, and choosing the best."""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from statistics import fmean

import numpy as np
import torch

from dragoman.corpus import Corpus
from dragoman.engines.engine import Engine
from dragoman.engines.torch_engine import TorchEngine
from dragoman.evaluation import metrics
from dragoman.evaluation.answers import score_answers
from dragoman.evaluation.transcripts import normalize
from dragoman.kernels.accelerate import Accelerated
from dragoman.storage.folder import ModelConfig
from dragoman.training import criterion
from dragoman.training.batches import batches_per_epoch, make_batch, split_evenly
from dragoman.training.checkpoint import Checkpoint, Record
from dragoman.training.corpora import DEV_PAIRS, random_part
from dragoman.training.dataset import encode_corpus
from dragoman.training.display import Sample
from dragoman.training.fine_tuning import whisper
from dragoman.training.modality import modality_of
from dragoman.training.model import evaluating
from dragoman.training.snapshot import Mask, Snapshots
from dragoman.translator import Translator

FEWEST_TO_CHOOSE = 20
"""On fewer dev pairs a score is mostly luck, so the last model is kept and not the one that scored best."""

_CHRF_TOLERANCE = {
    "translation": 0.5,
    "other": 1.0,
}  # chrF. A later model that is no further behind is likely the better
_BATCH_TOKENS = 2000


def choose_dev_pairs(dev: Corpus, checkpoint: Checkpoint, fewest: int) -> tuple[Corpus, int]:
    """Random ones, always the same: about the plan's tokens a side, or the `fewest`; and how many were too long."""
    dev, plan = random_part(dev, 4 * DEV_PAIRS, seed=0), checkpoint.plan
    examples = encode_corpus(dev, checkpoint.tokenizer, plan.longest, checkpoint.source_kind)
    order = np.random.default_rng(0).permutation(len(examples))[:DEV_PAIRS]
    sizes = examples.sizes[order] / 2
    count = max(fewest, int(np.count_nonzero(sizes.cumsum() - sizes < plan.dev_tokens)))
    return dev.part(examples.kept[order[:count]]), examples.too_long


class Validator:
    """Translates the dev pairs greedily and verbatim, so that the score is the model's own."""

    def __init__(
        self, dev: Corpus, model: Accelerated, config: ModelConfig, checkpoint: Checkpoint, snapshots: Snapshots
    ) -> None:
        self.dev, self.can_choose = dev, len(dev) >= FEWEST_TO_CHOOSE
        self._model, self._task = model, config.task
        self._progress, self._inherited = checkpoint.progress, checkpoint.inherited
        self._language = config.langs[1] if config.langs else None
        self._snapshots, self._config, self._tokenizer = snapshots, config, checkpoint.tokenizer
        self._translations: list[str] = []  # the latest
        self.pair_likelihoods: list[float] = []  # the latest: each target's mean log-probability
        self._packing = whisper.packing(checkpoint, varies=False)
        self._examples = encode_corpus(dev, checkpoint.tokenizer, checkpoint.plan.longest, checkpoint.source_kind)
        encoded = checkpoint.source_kind.encode(dev.sources, checkpoint.tokenizer, config.model.longest_source)
        self._sources = [source for source in encoded if source is not None]  # all, as only pairs that fit were chosen
        # A target with a token that training never shows has no finite loss.
        allowed = model.generator.allowed.cpu().numpy()
        self._possible = np.flatnonzero([allowed[self._examples.targets[i]].all() for i in range(len(dev))])

    def evaluate(self, output_mask: Mask | None = None) -> tuple[Record, Sample | None]:
        """The scores, and a different pair's translation each time. Neither, if the model's numbers overflow."""
        scores: Record = {}
        if len(self._possible):
            scores["dev_loss"] = round(self._loss_by_pair(output_mask) if self._inherited else self._loss(), 4)
        if not len(self.dev) or not math.isfinite(scores.get("dev_loss", 0)):
            return {}, None
        sources, references = self.dev.sources, self.dev.targets
        self._translations = translations = self._translate(output_mask)
        scores["dev_bleu"] = round(metrics.bleu(translations, references, self._language), 2)
        scores["dev_chrf"] = round(metrics.chrf(translations, references, eps_smoothing=True), 2)
        if self._task == "other":
            scores["dev_wer"] = round(metrics.word_error_rate(*self._compared()), 2)
        if self.dev.questions:
            scores["dev_f1"] = round(fmean(self.pair_scores()), 2)
        if self._progress.start_scores:
            scores["clear_gain"] = is_clear_gain(self._progress.start_scores, self.pair_scores())
        shown = sum("dev_chrf" in record for record in self._progress.history) % len(self.dev)
        source = self.dev.questions[shown].question if self.dev.questions else sources[shown]
        return scores, Sample(source, translations[shown], references[shown])

    def pair_scores(self) -> list[float]:
        """How good each of the latest translations was: its chrF, an answer's F1, or else minus its word error."""
        if self.dev.questions:
            return [score.f1 for score in score_answers(self._translations, self.dev.questions)]
        pairs = zip(*self._compared(), strict=True)
        if self._task == "other":
            return [-metrics.word_error_rate([output], [reference]) for output, reference in pairs]
        return [metrics.chrf([output], [reference]) for output, reference in pairs]

    def is_best(self, record: Record) -> bool:
        """By chrF, since BLEU is 0 for perfect lines of under four words. A near tie goes to the later model.

        Fine-tuning goes by the loss: its dev set is small, so a few words' luck would decide. The model must also
        write no worse than its base, if that did the same job.
        """
        best, history, inherited = self._progress.best, self._progress.history, self._inherited
        if best is None or not self.can_choose:
            return True
        if inherited and inherited.same_job and not _is_no_worse(record, history[0]):
            return False
        if inherited and inherited.anchored and not self._has_learnt(record):
            return False  # any change may cost a little of what it knew
        if inherited or modality_of(self.dev).selects_by_loss:
            return record.get("dev_loss", math.inf) <= best.get("dev_loss", math.inf)
        score = "dev_f1" if self.dev.questions else "dev_chrf"
        peak = max(earlier.get(score, -1) for earlier in history)
        return record.get(score, -1) >= peak - _CHRF_TOLERANCE[self._task]

    def _has_learnt(self, record: Record) -> bool:
        """Beyond luck. On so few pairs the losses show a gain far sooner than the outputs, most of which stay."""
        return record.get("clear_gain") or is_clear_gain(self._progress.start_likelihoods, self.pair_likelihoods)

    def _compared(self) -> tuple[Sequence[str], Sequence[str]]:
        """The latest translations and the references. Whisper's are normalised, as in `evaluate`."""
        if self._packing:
            return normalize(self._translations, self._language), normalize(self.dev.targets, self._language)
        return self._translations, self.dev.targets

    @contextmanager
    def _engine(self, output_mask: Mask | None) -> Iterator[Engine]:
        with self._model.output_mask(None if output_mask is None else torch.from_numpy(output_mask)):
            yield self._snapshots.engine(output_mask) if self._snapshots.is_native else TorchEngine(self._model)

    def _translate(self, output_mask: Mask | None) -> list[str]:
        with self._engine(output_mask) as engine:
            return Translator(engine, self._tokenizer, self._config).translate(self.dev.sources, beam=1, verbatim=True)

    def _loss_by_pair(self, output_mask: Mask | None) -> float:
        """Fine-tuning's. It notes the `pair_likelihoods`."""
        sources = [self._sources[index] for index in self._possible]
        targets = [self._examples.targets[index].tolist() for index in self._possible.tolist()]
        targets = list(map(self._packing.alone, targets)) if self._packing else targets
        # Another mask means another file and engine, which only a target that this one forbids is worth.
        if output_mask is not None and not all(output_mask[target].all() for target in targets):
            output_mask = None
        with self._engine(output_mask) as engine:
            totals = engine.score(sources, targets)
        self.pair_likelihoods = [total / len(target) for total, target in zip(totals, targets, strict=True)]
        return -sum(totals) / sum(map(len, targets))

    def _loss(self) -> float:
        total = tokens = 0.0
        count = min(len(self._possible), batches_per_epoch(self._examples, _BATCH_TOKENS))
        with evaluating(self._model):
            for indices in split_evenly(self._examples, self._possible, count):
                batch = make_batch(self._examples, indices, self._model.generator.bias.device)
                loss = criterion.loss(self._model, batch.source, batch.inputs, batch.labels)
                total += loss.item() * len(batch.labels)
                tokens += len(batch.labels)
        return total / tokens


def is_clear_gain(before: list[float], after: list[float]) -> bool:
    """A paired t-test on the scores of the dev pairs: whether the mean gain is over twice its standard error."""
    if len(before) < FEWEST_TO_CHOOSE:
        return False
    gains = np.subtract(after, before)
    return bool(gains.mean() > 2 * gains.std(ddof=1) / math.sqrt(len(gains)))


def _is_no_worse(scores: Record, start: Record) -> bool:
    """By chrF. It favours long outputs, which a summary need not be, so another task may show it by its word error."""
    if "dev_f1" in start:  # answers have a measure of their own
        return bool(scores.get("dev_f1", -1) >= start["dev_f1"])
    fewer_errors = scores.get("dev_wer", math.inf) < start.get("dev_wer", 0)
    return fewer_errors or scores.get("dev_chrf", -1) >= start.get("dev_chrf", 0)
