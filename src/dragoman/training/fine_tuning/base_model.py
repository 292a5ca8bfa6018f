"""The base model of a fine-tuning run: its weights in the new model, and vocabulary extension for new letters."""

import dataclasses
import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from dragoman.config.settings import ModelSettings
from dragoman.corpus import Corpus
from dragoman.engines.torch_weights import restore_model
from dragoman.errors import DragomanError
from dragoman.kernels.accelerate import accelerate
from dragoman.nn.models import Build
from dragoman.nn.seq2seq import Seq2Seq
from dragoman.storage.folder import FINGERPRINT, OUTPUT_MASK, ModelConfig, Weights, read_config, read_tokenizer
from dragoman.storage.weights import read_weights
from dragoman.text.lines import harmless
from dragoman.text.multilingual import Language
from dragoman.text.tokenizer import EOS, UNK, Tokenizer
from dragoman.text.wording import counted
from dragoman.training.batches import make_batch, split_evenly
from dragoman.training.corpora import in_memory, random_part
from dragoman.training.dataset import Examples, Indices, encode_corpus
from dragoman.training.fine_tuning.languages import for_corpus
from dragoman.training.modality import modality_of
from dragoman.training.model import evaluating, new_model

_BY_TOKEN = ("source_embedding.weight", "target_embedding.weight", "generator.weight", "generator.bias", OUTPUT_MASK)

_SEARCHED_PAIRS = 20_000
_PAIRS_A_LETTER = 24
_TOKENS = 8000  # of both sides of all the pairs that are shown
_BATCHES = 8
_PENALTY = 0.01  # on the square of the most that a row's change can add to a logit
_ITERATIONS = 60


@dataclass(frozen=True)
class Base:
    """The model that a run starts from."""

    folder: Path
    config: ModelConfig
    tokenizer: Tokenizer
    weights: Weights
    new_pieces: list[int]  # that it had to be given, for letters and for languages
    new_languages: list[Language] = field(default_factory=list)

    @property
    def new_letters(self) -> list[int]:
        return [token for token in self.new_pieces if token > EOS and token not in self.tokenizer.tag_ids]

    def model(self, settings: ModelSettings, seed: int, build: Build | None = None) -> Seq2Seq:
        """With the base's weights. A custom model may add its own, such as adapters, which keep their first values."""
        if build is None:
            return restore_model(self.folder, settings, self.weights)
        model = new_model(settings, seed, build)
        own, inherited = model.tensors(), self.weights.keys() - {FINGERPRINT}
        for name in sorted(inherited):
            if name not in own or own[name].shape != self.weights[name].shape:
                raise DragomanError(
                    f"The model in {self.folder} has the weights {name}, {list(self.weights[name].shape)}, for which "
                    "the one that model= builds has no place.",
                    "Keep the names and shapes of its weights. New ones may be added.",
                )
        if not self.config.custom:  # its state has a tied table under each of its names, so the new model may untie it
            state = restore_model(self.folder, settings, self.weights).state_dict()
        elif own.keys() == inherited:  # so it must be the same function, which the fingerprint tells
            state = restore_model(self.folder, settings, self.weights, build).state_dict()
        else:
            state = {name: torch.from_numpy(self.weights[name]) for name in inherited}
        model.load_state_dict(state, strict=False)
        return model

    def describe_new_pieces(self) -> str:
        lines = [
            f"Added the language {each.tag}, which the model lacked, as {each.piece}." for each in self.new_languages
        ]
        pieces = self.tokenizer.pieces(self.new_letters)
        shown = " ".join(piece if piece.isprintable() else f"U+{ord(piece[-1]):04X}" for piece in pieces)
        if pieces:
            lines.append(f"Added {counted(len(pieces), 'piece')} for new letters: {harmless(shown, 100)}")
        return "\n".join(lines)


def read_base(folder: Path, corpus: Corpus, seed: int) -> Base:
    """The model with a piece for every letter of the corpus. It writes no UNK, but the letters that UNK stood for."""
    config, old, languages, starts = for_corpus(read_config(folder), read_tokenizer(folder), corpus.langs)
    weights, sample = read_weights(folder), in_memory(corpus)
    tokenizer, new = old.adapted(modality_of(sample).source_texts(), sample.targets)
    pieces = dict(zip(new, tokenizer.pieces(new), strict=True))
    unknown = [token for token in new if _is_unknown(pieces[token], old)]
    if new or starts:
        weights = _with_rows(weights, tokenizer, new, unknown, starts, np.random.default_rng(seed))
    output_mask, written = weights[OUTPUT_MASK].copy(), set("".join(sample.targets))
    output_mask[[UNK, *new]] = False
    output_mask[[token for token in unknown if pieces[token] in written]] = True
    output_mask[[language.token for language in languages]] = True
    config = dataclasses.replace(config, model=dataclasses.replace(config.model, vocab_size=len(tokenizer)))
    return Base(
        folder,
        config,
        tokenizer,
        weights | {OUTPUT_MASK: output_mask},
        [*new, *(starts if languages else ())],
        languages,
    )


def _is_unknown(piece: str, tokenizer: Tokenizer) -> bool:
    """A new piece may instead have been spelt in bytes, or normalised into others."""
    return UNK in tokenizer.encode([piece])[0] or UNK in tokenizer.encode_targets([piece])[0]


def _with_rows(
    weights: Weights,
    tokenizer: Tokenizer,
    new: list[int],
    unknown: list[int],
    starts: dict[int, list[int]],
    random: np.random.Generator,
) -> Weights:
    """A new piece starts as UNK if it was `unknown`, and otherwise as the mean of the known letters.

    It gets half of the letters' spread, to tell it from the others. So does a language's token, which starts as the
    mean of those that `starts` lists for it.
    """
    names = tokenizer.pieces(range(len(tokenizer)))
    known = sorted(
        set(np.flatnonzero(weights[OUTPUT_MASK]).tolist()) - set(new)
    )  # the others may never have been trained
    letters = [token for token in known if len(names[token]) == 1 and names[token].isalpha()] or known
    grown = dict(weights)
    for name in filter(weights.__contains__, _BY_TOKEN):
        old = weights[name]
        grown[name] = rows = np.concatenate([old, np.zeros((len(names) - len(old), *old.shape[1:]), old.dtype)])
        if name != OUTPUT_MASK:
            rows[new] = old[letters].mean(0)
            rows[unknown] = old[UNK]
            rows[new] += random.normal(0, old[letters].std(0) / 2, (len(new), *old.shape[1:]))
            for token, relatives in starts.items():
                rows[token] = random.normal(old[relatives].mean(0), old[relatives].std(0) / 2)
    return grown


def fit_new_letters(model: Seq2Seq, base: Base, corpus: Corpus) -> None:
    """Teach a pretrained model which of its new letters belongs where it used to write UNK.

    The rate of fine-tuning hardly moves a row of a pretrained table. So the new rows are fitted first, by a multinomial
    logistic regression on the decoder's vectors, with the rest of the model frozen.
    """
    letters = [token for token in base.new_letters if base.weights[OUTPUT_MASK][token]]
    if not letters:
        return
    sample = random_part(corpus, _SEARCHED_PAIRS, seed=0)
    wanted = set("".join(base.tokenizer.pieces(letters)))
    showing = sample.part(index for index, target in enumerate(sample.targets) if not wanted.isdisjoint(target))
    examples = encode_corpus(showing, base.tokenizer, base.config.model.max_positions, base.config.source_kind)
    chosen = _shortest_with_each(examples, letters)
    if not len(chosen):
        return
    with evaluating(model):
        vectors, logits, classes = _observe(accelerate(model, quiet=True), examples, chosen, letters)
    # The chosen pairs are rich in rare letters, which must not seem common. So each class counts as in the corpus.
    counts = [modality_of(sample).tokens(), *examples.targets.token_counts(len(base.tokenizer))[letters]]
    importance = torch.tensor(counts, dtype=torch.float32) / classes.bincount(minlength=len(counts)).clamp(min=1)
    length = vectors.norm(dim=1).mean()
    change = _regress(vectors / length, logits, classes, importance / importance[0])
    model.generator.weight.data[letters] += change / length


def _shortest_with_each(examples: Examples, letters: Sequence[int]) -> Indices:
    """Every letter gets one pair before any gets a second."""
    sizes = examples.sizes
    counts, turns = dict.fromkeys(letters, 0), {}
    for index in sizes.argsort(kind="stable").tolist():
        found = counts.keys() & set(examples.targets[index].tolist())
        if found and (turn := min(counts[letter] for letter in found)) < _PAIRS_A_LETTER:
            turns[index] = turn
            for letter in found:
                counts[letter] += 1
    order = np.array(sorted(turns, key=turns.__getitem__), np.int64)
    return order[sizes[order].cumsum() <= _TOKENS]


def _observe(model: Seq2Seq, examples: Examples, chosen: Indices, letters: list[int]) -> tuple[Tensor, Tensor, Tensor]:
    """At each target token: the decoder's vector, the logits of the classes, and the right class.

    Class 0 is all the old tokens together, and the new letters follow.
    """
    class_of = torch.zeros(len(model.generator.allowed), dtype=torch.int64)
    class_of[letters] = torch.arange(1, len(letters) + 1)
    vectors, logits, classes = [], [], []
    for indices in split_evenly(examples, chosen, min(len(chosen), _BATCHES)):
        batch = make_batch(examples, indices)
        vectors.append(model.hidden_states(batch.source, batch.inputs))
        every = model.generator(vectors[-1])
        old = every.masked_fill(class_of > 0, -math.inf).logsumexp(1, keepdim=True)
        logits.append(torch.cat([old, every[:, letters]], 1))
        classes.append(class_of[batch.labels])
    return torch.cat(vectors), torch.cat(logits), torch.cat(classes)


def _regress(vectors: Tensor, logits: Tensor, classes: Tensor, importance: Tensor) -> Tensor:
    """What to add to the row of each class but the first: [letters, d_model]."""
    change = torch.zeros(logits.shape[1] - 1, vectors.shape[1], requires_grad=True)
    optimizer = torch.optim.LBFGS([change], max_iter=_ITERATIONS, history_size=10, line_search_fn="strong_wolfe")

    def loss() -> Tensor:
        optimizer.zero_grad()
        moved = logits + functional.pad(vectors @ change.T, (1, 0))
        value = functional.cross_entropy(moved, classes, importance, reduction="sum") + _PENALTY * change.square().sum()
        value.backward()
        return value

    optimizer.step(loss)
    return change.detach()
