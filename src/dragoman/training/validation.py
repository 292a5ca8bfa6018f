"""Scoring the model on the dev set while it trains."""

import math
from dataclasses import dataclass

import numpy as np
import torch

from dragoman import metrics
from dragoman.data.batches import batches_per_epoch, cut, make_batch
from dragoman.data.examples import encode_corpus
from dragoman.engines.torch_engine import TorchEngine
from dragoman.folder import ModelConfig
from dragoman.formats import Corpus
from dragoman.nn.seq2seq import Seq2Seq
from dragoman.text.vocabulary import Vocabulary
from dragoman.translator import Translator

FEWEST_TO_CHOOSE = 20
"""On fewer dev pairs a score is mostly luck, so the last model is kept and not the one that scored best."""


@dataclass(frozen=True)
class Sample:
    source: str
    translation: str
    reference: str


class Validator:
    """Translates the dev pairs greedily and verbatim, so that the score is the model's own."""

    def __init__(self, dev: Corpus, model: Seq2Seq, tokenizer: Vocabulary, config: ModelConfig) -> None:
        self._dev, self._model, self._task = dev, model, config.task
        self._language = config.langs[1] if config.langs else None
        self._translator = Translator(TorchEngine(model), tokenizer, config)
        self._examples = encode_corpus(dev, tokenizer, 2**31, config.model.sample_rate)
        # A target with a token that training never shows has no finite loss.
        allowed = model.generator.allowed.cpu().numpy()
        self._possible = np.flatnonzero([allowed[self._examples.targets[i]].all() for i in range(len(dev))])

    def __len__(self) -> int:
        return len(self._dev)

    def measure(self, turn: int) -> tuple[dict[str, float], Sample | None]:
        """The scores, and a different pair's translation for each turn. Neither, if the model's numbers overflow."""
        scores = {"dev_loss": round(self._loss(), 4)} if len(self._possible) else {}
        if not len(self) or not math.isfinite(scores.get("dev_loss", 0)):
            return {}, None
        sources, references = self._dev.sources, self._dev.targets
        translations = self._translator.translate(sources, beam=1, verbatim=True)
        scores["dev_bleu"] = round(metrics.bleu(translations, references, self._language), 2)
        scores["dev_chrf"] = round(metrics.chrf(translations, references, every_order=True), 2)
        if self._task == "other":
            scores["dev_wer"] = round(metrics.word_error_rate(translations, references), 2)
        shown = turn % len(self)
        return scores, Sample(sources[shown], translations[shown], references[shown])

    @torch.no_grad()
    def _loss(self) -> float:
        total = tokens = 0.0
        count = min(len(self._possible), batches_per_epoch(self._examples, 2000))
        self._model.eval()
        for indices in cut(self._examples, self._possible, count):
            batch = make_batch(self._examples, indices, self._model.generator.bias.device)
            total += self._model.loss(batch.source, batch.inputs, batch.labels).item() * len(batch.labels)
            tokens += len(batch.labels)
        self._model.train()
        return total / tokens
