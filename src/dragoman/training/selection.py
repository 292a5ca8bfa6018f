"""Data selection: which of a corpus's pairs a run trains on, which it holds out, and which it drops."""

import dataclasses
from collections.abc import Callable

import numpy as np

from dragoman.corpus import Corpus
from dragoman.corpus.spool import hashes
from dragoman.text.wording import counted
from dragoman.training.checkpoint import Checkpoint, Selection
from dragoman.training.cleaning import DUPLICATE, Cleaner, duplicates
from dragoman.training.corpora import Corpora, hold_out, in_memory, random_rows
from dragoman.training.dataset import Examples, Indices, encode_corpus
from dragoman.training.holdout import HeldOut, hold_out_passages
from dragoman.training.validation import FEWEST_TO_CHOOSE

Say = Callable[[str], None]

_NONE = np.empty(0, np.int64)


def select_pairs(corpora: Corpora, seed: int, fewest: int, say: Say, *, translates: bool, clean: bool) -> Selection:
    """All that can be told from the text. The dev set has the `fewest` pairs at least.

    For a task other than translation, pairs that are much alike are the task, so its dev pairs are drawn one by one.
    """
    whole, given = corpora.pairs, _given(corpora, fewest)
    repeats = duplicates(whole) if translates and clean else _NONE
    _report(whole, DUPLICATE, repeats, say)
    if corpora.dev is not None and len(given) >= fewest:
        return Selection(repeats, _NONE, _NONE, _NONE)
    rows = _without(repeats, len(whole))
    corpus = whole.part(rows) if len(repeats) else whole
    if translates:
        held = hold_out_passages(corpus, rows.searchsorted(whole.starts), seed, fewest, hashes(whole.sources)[repeats])
    else:
        held = HeldOut(*hold_out(corpus, seed, fewest), "")
    selection = Selection(repeats, rows[held.rows], rows[held.dev], _NONE)
    if corpora.dev is not None:
        pairs = len(_dev_set(corpora, selection, fewest))
        say(f"The dev set is too small to judge fine-tuning by, so held-out pairs bring it to {pairs}.")
    elif len(held.dev):
        say(f"Held out {counted(len(held.dev), 'pair')} as the dev set{held.description and ': '}{held.description}.")
    return selection


def split(corpora: Corpora, selection: Selection, fewest: int) -> tuple[Corpus, Corpus]:
    """The pairs to train on, and the dev pairs. Both still have their noise."""
    whole, rows = corpora.pairs, _training_rows(corpora.pairs, selection)
    return whole.part(rows) if len(rows) < len(whole) else whole, _dev_set(corpora, selection, fewest)


def find_noise(corpora: Corpora, used: Corpus, examples: Examples, checkpoint: Checkpoint, say: Say) -> Selection:
    """The run's selection, with the noise among the `examples` of the `used` pairs, and among those held out."""
    whole, selection = corpora.pairs, checkpoint.selection
    assert selection
    cleaner, rows = Cleaner(used, examples, len(checkpoint.tokenizer)), _used_rows(whole, checkpoint)
    noise = {reason: rows[found] for reason, found in cleaner.noise(used, examples).items()}
    if corpora.dev is None and not checkpoint.progress.step:  # a user's dev set, or one in use, stays as it is
        dev = whole.part(selection.dev)
        encoded = encode_corpus(dev, checkpoint.tokenizer, checkpoint.plan.longest, checkpoint.source_kind)
        held = cleaner.noise(dev, encoded)
        if len(encoded) - sum(map(len, held.values())) >= FEWEST_TO_CHOOSE:
            noise = {reason: np.sort(np.append(noise[reason], selection.dev[held[reason]])) for reason in noise}
    for reason, found in noise.items():
        _report(whole, reason, found, say)
    noisy = np.union1d(selection.noisy, np.concatenate(list(noise.values())))
    if len(noisy) or len(selection.duplicates):
        say("To keep the pairs that cleaning dropped, add --set clean=false.")
    return dataclasses.replace(selection, noisy=noisy)


def without_noise(corpora: Corpora, examples: Examples, dev: Corpus, checkpoint: Checkpoint) -> tuple[Examples, Corpus]:
    whole, selection = corpora.pairs, checkpoint.selection
    if not selection or not len(selection.noisy):
        return examples, dev
    is_good = np.ones(len(whole), bool)
    is_good[selection.noisy] = False
    if corpora.dev is None:
        dev = dev.part(np.flatnonzero(is_good[selection.dev]))
    return examples.select(np.flatnonzero(is_good[_used_rows(whole, checkpoint)[examples.kept]])), dev


def _training_rows(whole: Corpus, selection: Selection) -> Indices:
    return _without(np.append(selection.duplicates, selection.held_out), len(whole))


def _used_rows(whole: Corpus, checkpoint: Checkpoint) -> Indices:
    """Where the pairs that the plan has time for stand in the whole corpus."""
    assert checkpoint.selection
    rows = _training_rows(whole, checkpoint.selection)
    return rows[random_rows(len(rows), checkpoint.plan.pairs, checkpoint.seed)]


def _given(corpora: Corpora, fewest: int) -> Corpus:
    """The user's dev pairs. Where they are to judge fine-tuning, a repeated one is no more evidence."""
    dev = corpora.dev or Corpus([], [])
    return _distinct(in_memory(dev)) if fewest else dev


def _dev_set(corpora: Corpora, selection: Selection, fewest: int) -> Corpus:
    whole = corpora.pairs
    held = whole.part(selection.dev[selection.dev < len(whole)], f"a held-out part of {whole.name}")
    if corpora.dev is None:
        return held
    return dataclasses.replace(_distinct(in_memory(corpora.dev), held), langs=whole.langs) if fewest else corpora.dev


def _distinct(*corpora: Corpus) -> Corpus:
    pairs = dict.fromkeys(pair for corpus in corpora for pair in zip(corpus.sources, corpus.targets, strict=True))
    return Corpus([source for source, _ in pairs], [target for _, target in pairs])


def _without(rows: Indices, pairs: int) -> Indices:
    """Rows past the end are those of a run that began on other text, which its fingerprint is about to show."""
    is_left = np.ones(pairs, bool)
    is_left[rows[rows < pairs]] = False
    return np.flatnonzero(is_left)


def _report(whole: Corpus, reason: str, rows: Indices, say: Say) -> None:
    if len(rows):
        say(f"Dropped {counted(len(rows), 'pair')} {reason}: {whole.where(rows.tolist())}.")
