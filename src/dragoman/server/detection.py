"""Language detection among the served languages: py3langid, and unigram models for those that it does not know."""

import math
import threading
from collections.abc import Iterable
from typing import NamedTuple

from dragoman.formats import File, open_document
from dragoman.server.errors import RequestError
from dragoman.server.models import Models, ServedModel
from dragoman.text.passage import plain
from dragoman.text.tokenizer import UNK
from dragoman.text.words import has_letters

_SAMPLE_LENGTH = 500  # characters; more would hardly ever change the answer
_HIGH_CONFIDENCE = 90
_MIN_CONFIDENCE = 1  # of a runner-up that is listed
_UNKNOWN_SHARE = 0.05  # of the library's other guesses, which stands for a language that it does not know
# Where py3langid spells a language otherwise, or tells apart what one model translates.
_LANGID_LABELS = {
    "ar": ("ar", "ary", "arz"),
    "fil": ("tl",),
    "gn": ("gug",),
    "ki": ("kik",),
    "kok": ("gom",),
    "nb": ("no",),
    "no": ("no", "nn"),
    "zh": ("zh", "wuu", "yue"),
}
_CHINESE = {"zh-Hans": "gb2312", "zh-Hant": "big5"}

_NEVER_WRITTEN = 0.001  # the weight, on the target's side, of a piece that no training target had
_ALSO_WRITTEN = 0.2  # the weight, on the source's side, of a piece that some target had
_BYTE = 1 / 30_000  # the probability of a piece that spells a character which the model has not seen


class Detection(NamedTuple):
    confidence: float  # from 0 to 100
    language: str


class Detector:
    def __init__(self, models: Models) -> None:
        self._models, self._lock, self._loaded = models, threading.Lock(), False
        sources = [model.source for model in models.all]
        self._codes = list(dict.fromkeys([*sources, *models.codes]))  # a tie goes to the first model's source

    def rankings(self, samples: list[str]) -> list[list[Detection]]:
        """The likeliest first. A sample without letters gets none."""
        with self._lock:
            if not self._loaded:
                self._load()
        return [self._ranking(sample) if has_letters(sample) and self._labels else [] for sample in samples]

    def choose_source(self, ranking: list[Detection], target: str) -> Detection:
        """The likeliest language that leads to the target, unless the text is surely in one that does not."""
        for detection in ranking:
            if target in self._models.routes(detection.language):
                return detection
            if detection.confidence >= _HIGH_CONFIDENCE:
                raise RequestError(
                    f"The text seems to be in {detection.language}, and no model here leads from that to {target}.",
                    "If it is not, name the source.",
                )
        return self.fallback(target)

    def fallback(self, target: str | None = None) -> Detection:
        """English, as in LibreTranslate, unless that would not lead to the target."""
        for code in ("en", *self._codes):
            if code in self._codes and (not target or self._models.translates(code, target)):
                return Detection(0.0, code)
        return Detection(0.0, str(target))

    def _load(self) -> None:
        """On first use, since the library takes 90 MB."""
        from py3langid.langid import MODEL_FILE, LanguageIdentifier

        self._langid = LanguageIdentifier.from_model_file(MODEL_FILE, norm_probs=True)
        known = set(self._langid.labels)
        languages = {code: code.partition("-")[0] for code in self._codes}
        self._labels = {code: known.intersection(_LANGID_LABELS.get(name, [name])) for code, name in languages.items()}
        self._leave_out_what_cannot_be_told()
        label_sets = list(self._labels.values())
        if all(labels and label_sets.count(labels) == 1 for labels in label_sets):  # it can tell them all apart
            self._langid.set_languages(set().union(*label_sets) or None)
            self._unigrams = []
        else:
            self._unigrams = [_UnigramModel(model) for model in self._models.all]
        self._loaded = True

    def _leave_out_what_cannot_be_told(self) -> None:
        """A multilingual model's vocabulary says nothing of any one language, so only the library can find those."""
        own = {code for model in self._models.all for code in (model.source, model.target)}
        taken: set[str] = set().union(*(self._labels[code] for code in own))
        for code in sorted(self._labels.keys() - own, key=lambda code: (-len(self._labels[code]), code)):
            if self._labels[code] and taken.isdisjoint(self._labels[code]):
                taken |= self._labels[code]
            else:
                del self._labels[code]

    def _in_its_script(self, code: str, sample: str) -> str:
        """Chinese is one language to the library. Each script's legacy encoding lacks the other's characters."""
        if code not in _CHINESE or any(
            each in self._labels or each not in self._codes for each in _CHINESE.keys() - {code}
        ):
            return code
        return min(_CHINESE, key=lambda each: sample.encode(_CHINESE[each], "replace").count(b"?"))

    def _ranking(self, sample: str) -> list[Detection]:
        by_label = dict(self._langid.rank(sample))
        weights = {code: sum(by_label[label] for label in labels) for code, labels in self._labels.items()}
        if self._unigrams:
            weights = self._posterior(sample, weights)
        total = sum(weights.values())
        detections = [
            Detection(round(100 * weight / total, 1), self._in_its_script(code, sample))
            for code, weight in weights.items()
        ]
        best, *others = sorted(detections, key=lambda detection: -detection.confidence)
        return [best, *(other for other in others if other.confidence >= _MIN_CONFIDENCE)]

    def _posterior(self, sample: str, prior: dict[str, float]) -> dict[str, float]:
        """Bayes's rule, unnormalised: the library gives the prior, and the unigram models the likelihood.

        What the library gives to languages that are not served may belong to one that it does not know.
        """
        scores = dict.fromkeys(prior, -math.inf)
        for unigram in self._unigrams:
            for code, score in unigram.log_probabilities(sample.lower() if sample.isupper() else sample).items():
                scores[code] = max(scores[code], score)
        unserved = max(1 - sum(prior.values()), 1e-4)
        # Between two known languages the library is the better judge, so all start from the best score among them.
        scored = [code for code in scores if scores[code] > -math.inf]  # which leaves out a multilingual model's
        best_known = max([scores[code] for code in scored if self._labels[code]] or scores.values())
        # A text's pieces are far from independent, so their evidence is tempered as the library tempers its own.
        temperature, logits = math.sqrt(len(sample)) / 2, {}
        for code, labels in self._labels.items():
            if labels:
                best_variety = max(scores[other] for other in scores if self._labels[other] == labels)  # zh has two
                behind = best_variety - scores[code] if code in scored else 0
                logits[code] = math.log(prior[code] + 1e-30) + (best_known - behind) / temperature
            else:
                logits[code] = math.log(unserved * _UNKNOWN_SHARE) + scores[code] / temperature
        return {code: math.exp(logit - max(logits.values())) for code, logit in logits.items()}


class _UnigramModel:
    """A unigram language model of each of a model's two languages, from its vocabulary alone.

    Pieces are numbered roughly from the commonest, so Zipf's law gives their probabilities. Those that the model may
    not write came from its sources. Text in a third language breaks into many small pieces, and is unlikely in both.
    """

    def __init__(self, model: ServedModel) -> None:
        import numpy as np  # which the server otherwise starts without

        self._model, tokenizer = model, model.translator.tokenizer
        ids = range(len(tokenizer))
        pieces = tokenizer.pieces(ids)
        ordinary = np.array([not (piece.startswith("<") and piece.endswith(">")) for piece in pieces])
        letter = np.array([len(piece) == 1 for piece in pieces])
        written = np.array([token in model.translator.output_tokens for token in ids])
        # Single letters come last in our own vocabularies, so they are ranked among themselves.
        rank = np.where(letter, letter.cumsum(), (ordinary & ~letter).cumsum())
        zipf = np.where(ordinary, 1 / (rank + 50), 0)
        self._tables = {}
        for code, weights in (
            (model.source, zipf * np.where(written, _ALSO_WRITTEN, 1)),
            (model.target, zipf * np.where(written, 1, _NEVER_WRITTEN)),
        ):
            probabilities = np.where(ordinary, weights / max(weights.sum(), 1e-9), _BYTE)
            probabilities[UNK] = _BYTE**3
            self._tables[code] = np.log(probabilities)

    def log_probabilities(self, text: str) -> dict[str, float]:
        tokenizer = self._model.translator.tokenizer
        # An imported model's prefix goes before each source, and is no part of the text.
        prefix, as_source = tokenizer.encode(["", text])
        [as_target] = tokenizer.encode_targets([text])
        encoded = {self._model.source: as_source[len(prefix) :], self._model.target: as_target}
        return {code: float(self._tables[code][ids].sum()) for code, ids in encoded.items()}


def sample_of(texts: Iterable[str]) -> str:
    """The first words, without addresses."""
    sample = ""
    for text in texts:
        words = [word for word in text[: 4 * _SAMPLE_LENGTH].split() if "://" not in word and "@" not in word]
        sample = f"{sample}{' '.join(words)} ".lstrip()
        if len(sample) > _SAMPLE_LENGTH:
            break
    return sample[:_SAMPLE_LENGTH].rstrip()


def sample_of_files(files: Iterable[File], format: str) -> str:
    """The longest passages of each, since a page opens with its menus."""
    documents = (map(plain, open_document(file, format).passages) for file in files)
    return sample_of(text for passages in documents for text in sorted(passages, key=len, reverse=True))
