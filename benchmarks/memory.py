"""Translating with a memory: LibreOffice's help pages, with and without the translations of the other pages.

`python -m benchmarks.memory MODEL CORPUS SPLIT` measures one model's quality, on dev or test.
"""

import json
import logging
import random
import re
import sys
import tempfile
from collections import defaultdict
from collections.abc import Callable, Sequence
from pathlib import Path
from statistics import fmean, median

from benchmarks import harness
from benchmarks.harness import DRAGOMAN, T5, TO_GERMAN, Cases, Figures, Job, bleu, read_lines, write_lines
from benchmarks.process import THREADS, in_subprocess, run

LANGS = ("en", "de")
BANDS = {"high": (0.75, 2), "middle": (0.5, 0.75), "low": (0, 0.5)}
EDITS = 20  # of each kind

_SWAPS = """left right link recht, row column zeile spalte, first last erst letzt, top bottom ober unter,
horizontal vertical horizontal vertikal, width height breite höhe, next previous nächst vorherig,
open close öffn schließ, file folder datei ordner, minimum maximum minim maxim, page slide seite folie,
table chart tabelle diagramm"""
SWAPS = [tuple(swap.split()) for swap in _SWAPS.split(",")]
"""A model-labelled list of two English words, and then the stems of their German translations."""
NEGATION = re.compile(r"\b(nicht|kein\w*)\b", re.IGNORECASE)


def with_memory(job: Job) -> Cases:
    corpus, store = job.data / "train.tmx.gz", job.out / "memory.db"
    own, t5, tuned = job.out / "own", job.out / "t5-small", job.out / "t5-tuned"
    harness.reuse_or_train_on_help(job, job.data, own)
    if not harness.reuse(job, "tuning/tuned", tuned):
        harness.import_model(t5, T5, "--prefix", TO_GERMAN, "--langs", *LANGS)
        harness.train(tuned, corpus, "--langs", *LANGS, "--minutes", job.minutes(5), "--from", t5)
    run([*DRAGOMAN, "memory", "add", store, corpus, "--langs", *LANGS], store.with_suffix(".log"))
    yield "No model: the nearest match", in_subprocess(copying, job.data, "test")
    for name, model, rounds in (("Five-minute model", own, 5), ("t5-small, fine-tuned", tuned, 1)):
        without, guided = in_subprocess(quality, model, job.data, "test")
        yield f"{name}, alone", without
        yield name, guided
        yield from _times(name, model, job, store, rounds)


def _times(name: str, model: Path, job: Job, store: Path, rounds: int) -> Cases:
    """Whole commands, in turns."""
    lines = write_lines(job.out / "test.en", (source for source, _ in held_out_pairs(job.data, "test")))
    memories = {"none": [], "store": ["--memory", store], "tmx": ["--memory", job.data / "train.tmx.gz"]}
    seconds = defaultdict(list)
    for _ in range(rounds):
        for kind, options in memories.items():
            command = [*DRAGOMAN, "translate", model, lines, *options, "--threads", THREADS]
            seconds[kind].append(run(command, job.out / f"{model.name}-{kind}.log").seconds)
    none = median(seconds["none"])
    yield f"{name}, alone", {"seconds": none}
    times = {f"{kind}_times": median(seconds[kind]) / none for kind in ("store", "tmx")}
    yield name, {"seconds": median(seconds["store"]), **times}


def held_out_pairs(data: Path, split: str) -> list[tuple[str, str]]:
    return [(record["en"], record["de"]) for record in map(json.loads, read_lines(data / f"{split}.jsonl"))]


class Pages:
    """Held-out pages, sorted by what the memory has for them. It uses none of the product's matching."""

    def __init__(self, data: Path, split: str) -> None:
        from rapidfuzz.distance import Levenshtein
        from rapidfuzz.process import cdist

        from dragoman.corpus import read_corpus

        corpus = read_corpus(data / "train.tmx.gz", langs=LANGS)
        self.pairs, self.approved = held_out_pairs(data, split), defaultdict(list)
        for source, target in zip(corpus.sources, corpus.targets, strict=True):
            self.approved[source].append(target)
        self.sources, stored, codes = [source for source, _ in self.pairs], list(self.approved), {}

        def spelt(text: str) -> str:
            return "".join(
                chr(codes.setdefault(word, 0xE000 + len(codes))) for word in re.findall(r"\w+", text.lower())
            )

        scores = cdist(
            list(map(spelt, self.sources)), list(map(spelt, stored)), scorer=Levenshtein.normalized_similarity
        )
        self.nearest = [
            self.approved[source if source in self.approved else stored[best]][-1]
            for source, best in zip(self.sources, scores.argmax(1), strict=True)
        ]
        new = [index for index, source in enumerate(self.sources) if source not in self.approved]
        self.groups = {"all": range(len(self.pairs)), "new": new}
        self.groups |= {name: [i for i in new if low <= scores[i].max() < high] for name, (low, high) in BANDS.items()}

    def figures(self, outputs: Sequence[str]) -> Figures:
        figures: Figures = {
            f"{name}_bleu": bleu([outputs[i] for i in group], [self.pairs[i][1] for i in group])
            for name, group in self.groups.items()
        }
        known = [(source, text) for source, text in zip(self.sources, outputs, strict=True) if source in self.approved]
        return figures | {"approved": 100 * fmean(text in self.approved[source] for source, text in known)}


def copying(data: Path, split: str) -> Figures:
    pages = Pages(data, split)
    return pages.figures(pages.nearest)


def quality(folder: Path, data: Path, split: str) -> tuple[Figures, Figures]:
    """Without the memory, and with it."""
    import dragoman
    from dragoman.memory import Entry, open_memory

    logging.disable(logging.WARNING)
    model, pages = dragoman.load(folder, threads=THREADS), Pages(data, split)
    with tempfile.TemporaryDirectory() as scratch:
        store = Path(scratch, "memory.db")
        run([*DRAGOMAN, "memory", "add", store, data / "train.tmx.gz", "--langs", *LANGS], store.with_suffix(".log"))
        with open_memory(store, LANGS) as memory:
            without, guided = (
                pages.figures(model.translate(pages.sources, memory=each))
                | _stale(pages, lambda texts, each=each: model.translate(texts, memory=each))
                for each in (None, memory)
            )
            replayed = []
            for source, target in pages.pairs:
                replayed.append(model.translate(source, memory=memory))
                memory.add([Entry([source], [target])])
    replay = pages.figures(replayed)
    return without, guided | {"replay_all_bleu": replay["all_bleu"], "replay_new_bleu": replay["new_bleu"]}


def _stale(pages: Pages, translate: Callable[[list[str]], list[str]]) -> Figures:
    """Units of the memory with one thing changed: how often the translation still says what the unit did."""
    units = [(source, targets[-1]) for source, targets in pages.approved.items() if 6 <= len(source.split()) <= 25]
    random.Random(0).shuffle(units)
    edits: dict[str, list[tuple[str, Callable[[str], object]]]] = defaultdict(list)
    for old, new, stem, new_stem in [*SWAPS, *((b, a, d, c) for a, b, c, d in SWAPS)]:
        edits["word"] += [
            (re.sub(rf"\b{old}\b", new, source), re.compile(stem, re.IGNORECASE).search)
            for source, target in units
            if source.lower().count(old) == 1 == target.lower().count(stem) and re.search(rf"\b{old}\b", source)
            if new not in source.lower() and new_stem not in target.lower()
        ][:EDITS]
    for source, target in units:
        numbers, is_negated = (
            re.findall(r"\d+", source),
            re.search(r"(?i)\b(not|no|never|without|unless)\b|n't", source),
        )
        if len(numbers) == 1 and re.findall(r"\b\d+\b", target) == numbers:  # the added word rules out an exact match
            changed = f"Note: {source.replace(numbers[0], str(int(numbers[0]) + 7))}"
            edits["number"].append((changed, re.compile(rf"(?<!\d){numbers[0]}(?!\d)").search))
        if source.count(" is not ") == 1 == len(NEGATION.findall(target)):
            edits["negation"].append((source.replace(" is not ", " is "), NEGATION.search))
        elif source.count(" is ") == 1 and not is_negated and not NEGATION.search(target):
            edits["affirmation"].append((source.replace(" is ", " is not "), lambda text: not NEGATION.search(text)))
    figures: Figures = {}
    for kind, some in edits.items():
        some = some if kind == "word" else some[: 10 * EDITS]
        outputs = translate([text for text, _ in some])
        figures[f"stale_{kind}"] = 100 * fmean(bool(test(text)) for (_, test), text in zip(some, outputs, strict=True))
    return figures


if __name__ == "__main__":
    print(json.dumps(quality(Path(sys.argv[1]), Path(sys.argv[2]), sys.argv[3]), indent=2))
