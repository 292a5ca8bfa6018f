"""The base model of a fine-tuning run: its weights in the new model, and vocabulary extension for new letters."""

import dataclasses
import math
import os
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional

from dragoman.config.settings import ModelSettings, Precision
from dragoman.corpus import Corpus
from dragoman.engines.torch_weights import restore_model
from dragoman.errors import DragomanError
from dragoman.kernels.accelerate import Accelerated, accelerate
from dragoman.nn.models import Build
from dragoman.nn.seq2seq import Seq2Seq
from dragoman.nn.transformer import Generator
from dragoman.storage import shortlist
from dragoman.storage.folder import FINGERPRINT, OUTPUT_MASK, ModelConfig, Weights, read_config, read_tokenizer
from dragoman.storage.mapped import MappedWeights
from dragoman.text.lines import harmless
from dragoman.text.multilingual import Language
from dragoman.text.tokenizer import EOS, UNK, Tokenizer
from dragoman.text.wording import counted
from dragoman.training.batches import make_batch, split_evenly
from dragoman.training.checkpoint import FrozenBase
from dragoman.training.corpora import in_memory, random_part
from dragoman.training.dataset import Examples, Indices, encode_corpus
from dragoman.training.fine_tuning.languages import for_corpus
from dragoman.training.modality import modality_of
from dragoman.training.model import evaluating, new_model
from dragoman.training.plan import clamp

_BY_TOKEN = ("source_embedding.weight", "target_embedding.weight", "generator.weight", "generator.bias", OUTPUT_MASK)

_SEARCHED_PAIRS = 20_000
_PAIRS_A_LETTER = 24
_SHARE, _TOKENS = 0.02, (2000, 8000)  # of the run's tokens, within these bounds: both sides of the pairs that are shown
_BATCH_TOKENS = 600  # of both sides
_COMMONEST = 4000  # pieces, which a vocabulary lists first
_PENALTY = 0.01  # on the square of the most that a row's change can add to a logit
_ITERATIONS = 60


@dataclass(frozen=True)
class Base:
    """The model that a run starts from."""

    folder: Path
    config: ModelConfig
    tokenizer: Tokenizer
    mapped: MappedWeights
    new_pieces: list[int]  # that it had to be given, for letters and for languages
    new_languages: list[Language] = field(default_factory=list)

    @property
    def weights(self) -> Weights:
        return self.mapped.arrays

    @property
    def new_letters(self) -> list[int]:
        return [token for token in self.new_pieces if token > EOS and token not in self.tokenizer.tag_ids]

    def model(self, settings: ModelSettings, seed: int, build: Build | None = None) -> Seq2Seq:
        """With the base's weights. A custom model may add its own, such as adapters, which keep their first values."""
        if build is None:
            return restore_model(self.folder, settings, self.weights)
        model = new_model(settings, seed, build)
        own, inherited = model.tensors(), self.weights.keys() - {FINGERPRINT, *shortlist.ARRAYS}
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

    def frozen(self, out: Path) -> FrozenBase:
        """What the run in `out` must record of it."""
        rows = {name: self.weights[name][self.new_pieces] for name in _by_token(self.weights) if self.new_pieces}
        return FrozenBase(path_to(self.folder, out), self.mapped.checksum, self.new_pieces, rows)

    def describe_new_pieces(self) -> str:
        """What changes in what the model can write."""
        lines = [
            f"Added the language {each.tag}, which the model lacked, as {each.piece}." for each in self.new_languages
        ]
        pieces = self.tokenizer.pieces(self.new_letters)
        shown = " ".join(piece if piece.isprintable() else f"U+{ord(piece[-1]):04X}" for piece in pieces)
        if pieces:
            lines.append(f"Added {counted(len(pieces), 'piece')} for new letters: {harmless(shown, 100)}")
        if shortlist.ARRAYS[0] in self.weights:
            lines.append("The lexical shortlist is dropped, since it would bar the words that the corpus teaches.")
        return "\n".join(lines)


def read_base(folder: Path, corpus: Corpus, seed: int, scratch: Path | None = None) -> Base:
    """The model with a piece for every letter of the corpus. It writes no UNK, but the letters that UNK stood for."""
    config, old, languages, starts = for_corpus(read_config(folder), read_tokenizer(folder), corpus.langs)
    mapped, sample = MappedWeights(folder), in_memory(corpus)
    tokenizer, new = old.adapted(modality_of(sample).source_texts(), sample.targets)
    pieces = dict(zip(new, tokenizer.pieces(new), strict=True))
    unknown = [token for token in new if _is_unknown(pieces[token], old)]
    if new or starts:
        _add_rows(mapped, tokenizer, new, unknown, starts, np.random.default_rng(seed), scratch)
    output_mask, written = mapped.arrays[OUTPUT_MASK], set("".join(sample.targets))
    output_mask[[UNK, *new]] = False
    output_mask[[token for token in unknown if pieces[token] in written]] = True
    output_mask[[language.token for language in languages]] = True
    config = dataclasses.replace(config, model=dataclasses.replace(config.model, vocab_size=len(tokenizer)))
    return Base(folder, config, tokenizer, mapped, [*new, *starts], languages)


def path_to(base: Path, out: Path) -> str:
    """A relative one, where there is any, still holds if both folders are moved."""
    base, out = base.resolve(), out.resolve()
    return os.path.relpath(base, out) if base.drive == out.drive else str(base)


def reopen_base(out: Path, frozen: FrozenBase, given: Path | None, vocab_size: int) -> MappedWeights:
    """The frozen weights of the run in `out`, as they were when it began. `given` is where its base is now."""
    folder = given or Path(os.path.normpath(out.resolve() / frozen.path))
    needs = f"The run in {out} trains only a part of its model, and takes the rest from the model that it began from"
    advice = f"Name that model with --from, wherever it is now. Or start a new run --from {out}, with another --out."
    if not folder.exists():
        raise DragomanError(f"{needs}, but there is no {folder}.", advice)
    mapped = MappedWeights(folder)
    if mapped.checksum != frozen.checksum:
        raise DragomanError(f"{needs}, but {folder} has other weights.", advice)
    for name, rows in frozen.new_rows.items():
        mapped.grow(name, vocab_size, out)[frozen.new_pieces] = rows
    return mapped


def _is_unknown(piece: str, tokenizer: Tokenizer) -> bool:
    """A new piece may instead have been spelt in bytes, or normalised into others."""
    return UNK in tokenizer.encode([piece])[0] or UNK in tokenizer.encode_targets([piece])[0]


def _by_token(weights: Weights) -> list[str]:
    return [name for name in _BY_TOKEN if name in weights]


def _add_rows(
    mapped: MappedWeights,
    tokenizer: Tokenizer,
    new: list[int],
    unknown: list[int],
    starts: dict[int, list[int]],
    random: np.random.Generator,
    scratch: Path | None,
) -> None:
    """A new piece starts as UNK if it was `unknown`, and otherwise as the mean of the known letters.

    It gets half of the letters' spread, to tell it from the others. So does a language's token, which starts as the
    mean of those that `starts` lists for it.
    """
    names = tokenizer.pieces(range(len(tokenizer)))
    # Only what the model may write is sure to have been trained.
    known = sorted(set(np.flatnonzero(mapped.arrays[OUTPUT_MASK]).tolist()) - set(new))
    letters = [token for token in known if len(names[token]) == 1 and names[token].isalpha()] or known
    for name in _by_token(mapped.arrays):
        rows = mapped.grow(name, len(names), scratch)
        if name != OUTPUT_MASK:
            known_rows = rows[letters]
            rows[new] = known_rows.mean(0)
            rows[unknown] = rows[UNK]
            rows[new] += random.normal(0, known_rows.std(0) / 2, (len(new), *rows.shape[1:]))
            for token, relatives in starts.items():
                rows[token] = random.normal(rows[relatives].mean(0), rows[relatives].std(0) / 2)
            mapped.release()


def fit_new_letters(
    model: Seq2Seq, base: Base, corpus: Corpus, run_tokens: float = math.inf, precision: Precision = "auto"
) -> None:
    """Teach a pretrained model which of its new letters belongs where it used to write UNK.

    The rate of fine-tuning hardly moves a row of a pretrained table. So the new rows are fitted first, by a multinomial
    logistic regression on the decoder's vectors, with the rest of the model frozen. A short run spares less for it.
    """
    letters = [token for token in base.new_letters if base.weights[OUTPUT_MASK][token]]
    if not letters:
        return
    sample = random_part(corpus, _SEARCHED_PAIRS, seed=0)
    wanted = set("".join(base.tokenizer.pieces(letters)))
    showing = sample.part(index for index, target in enumerate(sample.targets) if not wanted.isdisjoint(target))
    examples = encode_corpus(showing, base.tokenizer, base.config.model.max_positions, base.config.source_kind)
    chosen = _shortest_with_each(examples, letters, clamp(_SHARE * run_tokens, *_TOKENS))
    if not len(chosen):
        return
    fast = accelerate(model, precision, quiet=True)
    base.mapped.release()  # its parity check has read the whole table
    vectors, labels = _observe(fast, examples, chosen)
    base.mapped.release()
    letter_counts = examples.targets.token_counts(len(base.tokenizer))
    logits, classes = _as_classes(model.generator, vectors, labels, letters, is_used=letter_counts > 0)
    # The chosen pairs are rich in rare letters, which must not seem common. So each class counts as in the corpus.
    counts = [modality_of(sample).tokens(), *letter_counts[letters]]
    importance = torch.tensor(counts, dtype=torch.float32) / classes.bincount(minlength=len(counts)).clamp(min=1)
    length = vectors.norm(dim=1).mean()
    change = _regress(vectors / length, logits, classes, importance / importance[0])
    model.generator.weight.data[letters] += change / length


def _shortest_with_each(examples: Examples, letters: Sequence[int], tokens: int) -> Indices:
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
    return order[sizes[order].cumsum() <= tokens]


def _observe(model: Accelerated, examples: Examples, chosen: Indices) -> tuple[Tensor, Tensor]:
    """The decoder's vector at each target token, and that token."""
    count = min(len(chosen), math.ceil(examples.sizes[chosen].sum() / _BATCH_TOKENS))
    batches = [make_batch(examples, indices) for indices in split_evenly(examples, chosen, count)]
    with evaluating(model):
        vectors = [model.hidden_states(batch.source, batch.inputs, rounded=True) for batch in batches]
    return torch.cat(vectors), torch.cat([batch.labels for batch in batches])


@torch.no_grad()
def _as_classes(
    generator: Generator, vectors: Tensor, labels: Tensor, letters: list[int], is_used: NDArray[np.bool_]
) -> tuple[Tensor, Tensor]:
    """The logits of the classes, and the right class. Class 0 is the old pieces together, and the new letters follow.

    Of a large vocabulary, the pieces that the pairs use and the commonest stand for all.
    """
    class_of = torch.zeros(len(generator.allowed), dtype=torch.int64)
    class_of[letters] = torch.arange(1, len(letters) + 1)
    is_old = generator.allowed & (class_of == 0)
    old = (is_old & (torch.from_numpy(is_used) | (is_old.cumsum(0) <= _COMMONEST))).nonzero()[:, 0]

    def logits(tokens: Tensor | list[int]) -> Tensor:
        return functional.linear(vectors, generator.weight[tokens], generator.bias[tokens])

    together = torch.stack([logits(some).logsumexp(1) for some in old.split(512)], 1).logsumexp(1, keepdim=True)
    return torch.cat([together, logits(letters)], 1), class_of[labels]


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
