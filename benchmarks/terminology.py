"""Terminology constraints: how many of a glossary's terms are used, how well they fit, and what that does to BLEU.

`python -m benchmarks.terminology MODEL DATA [SET]...` measures one English-German model. The set `iate` is for the
report. `news` and `help` are for development, and their terms are drawn from their references by co-occurrence.
The patterns here are written apart from Dragoman's own matching, so that a fault in that shows.
"""

import json
import logging
import re
import sys
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import product
from pathlib import Path
from statistics import fmean
from typing import NamedTuple

import dragoman
from benchmarks import harness
from benchmarks.harness import HELP, T5, TO_GERMAN, Cases, Figures, Job, bleu, read_lines
from benchmarks.process import THREADS, in_subprocess

WORD = re.compile(r"[^\W\d_]+")
DEV_SENTENCES = 400
COMMON_WORDS = 100  # which are no terms
MIN_DICE = 0.15  # low enough for a translation that is not the usual one


class Example(NamedTuple):
    source: str
    reference: str
    terms: list[tuple[str, str]]


def terminology(job: Job) -> Cases:
    model = job.out / "t5-small"
    harness.import_model(model, T5, "--prefix", TO_GERMAN, "--langs", "en", "de")
    yield from in_subprocess(measure, model, job.data, "iate", job.fraction).items()


def measure(folder: Path, data: Path, name: str, fraction: float = 1, threads: int = THREADS) -> dict[str, Figures]:
    logging.disable(logging.WARNING)
    model, examples = dragoman.load(folder, threads=threads), read_examples(data, name)
    examples = examples[: max(2, round(fraction * len(examples)))]
    sources = [example.source for example in examples]
    every_term = [term for example in examples for term in example.terms]
    runs = {
        "No glossary": lambda: model.translate(sources),
        "Each sentence's own terms": lambda: [model.translate(each.source, glossary=each.terms) for each in examples],
        "One glossary of all the terms": lambda: model.translate(sources, glossary=every_term),
    }
    cases, unaided = {}, None
    for case, run in runs.items():
        outputs = run()
        unaided = unaided or outputs
        cases[case] = score(examples, outputs, unaided)
        if "own" not in case:  # where other sentences' terms apply too, a right translation may have to change
            cases[case] |= {"right_before": None, "right_changed": None}
    return cases


def score(examples: Sequence[Example], outputs: Sequence[str], unaided: Sequence[str]) -> Figures:
    import sacrebleu

    references = [example.reference for example in examples]
    rows = list(zip(examples, outputs, unaided, strict=True))
    terms = [(target, each.reference, text, own) for each, text, own in rows for _, target in each.terms]
    # Where a term has to be brought in, the word before it is mostly an article or an adjective that must agree.
    agree = [
        _word_before(target, text) == _word_before(target, reference)
        for target, reference, text, own in terms
        if _is_used(target, text) and not _is_used(target, own)
    ]
    right = [text != own for each, text, own in rows if all(_is_strictly_used(t, own) for _, t in each.terms)]
    return {
        "terms": len(terms),
        "used": 100 * fmean(_is_used(target, text) for target, _, text, _ in terms),
        "strictly_used": 100 * fmean(_is_strictly_used(target, text) for target, _, text, _ in terms),
        "agreeing": 100 * fmean(agree) if agree else None,
        "right_before": len(right),
        "right_changed": sum(right),
        "bleu": bleu(outputs, references),
        "chrf": sacrebleu.corpus_chrf(outputs, [references]).score,
    }


def _is_used(target: str, text: str) -> bool:
    """Its letters stand there in any case, perhaps with an ending or in a compound."""
    return target.casefold() in text.casefold()


def _is_strictly_used(target: str, text: str) -> bool:
    """As whole words and as listed, but for a capital at the start."""
    return bool(re.search(rf"(?<!\w)(?:{re.escape(target)}|{re.escape(target[0].upper() + target[1:])})(?!\w)", text))


def _word_before(target: str, text: str) -> list[str]:
    return text.casefold().partition(target.casefold())[0].rpartition(" ")[0].split()[-1:]


def read_examples(data: Path, name: str) -> list[Example]:
    if name == "iate":
        records = map(json.loads, read_lines(data / "terminology-en-de" / "iate.jsonl"))
        return [Example(record["en"], record["de"], list(map(tuple, record["terms"]))) for record in records]
    if name == "news":
        sides = (read_lines(data / "newstest2014" / f"newstest2014.{side}") for side in ("en", "de"))
        pairs = list(zip(*sides, strict=True))
    else:
        records = map(json.loads, read_lines(data / HELP / "dev.jsonl"))
        pairs = list({record["en"]: record["de"] for record in records}.items())
    examples = list(_drawn(pairs))
    return examples[:: max(1, len(examples) // DEV_SENTENCES)][:DEV_SENTENCES]


def _drawn(pairs: list[tuple[str, str]]) -> Iterator[Example]:
    """A term is a source word and a word of its reference that are each other's best match there, by Dice."""
    words = [[Counter(WORD.findall(text)) for text in pair] for pair in pairs]
    left, right = (Counter(word for sides in words for word in sides[side]) for side in (0, 1))
    together = Counter(pair for sides in words for pair in product(*sides))
    common = {word for counts in (left, right) for word, _ in counts.most_common(COMMON_WORDS)}
    for (source, reference), (own, others) in zip(pairs, words, strict=True):
        dice = {
            (a, b): 2 * together[a, b] / (left[a] + right[b]) for a, b in product(own, others) if together[a, b] > 1
        }
        terms = [
            (a, b)
            for (a, b), value in dice.items()
            if value >= MIN_DICE and a.islower() and b.istitle() and len(a) > 3 and own[a] == 1 and not {a, b} & common
            if all(rival < value for (c, d), rival in dice.items() if (c == a) != (d == b))
        ]
        if terms:
            yield Example(source, reference, terms[:2])


if __name__ == "__main__":
    for name in sys.argv[3:] or ["iate"]:
        print(json.dumps({name: measure(Path(sys.argv[1]), Path(sys.argv[2]), name)}, indent=2))
