"""The part for real text: where tags and terms land, what a glossary gains, and what it all costs on clean text.

python -m benchmarks.real_text MODEL DATA measures one English-German model on the dev set of Multi30k.
"""

import json
import logging
import re
import sys
import time
from collections import Counter
from collections.abc import Iterator
from itertools import product
from pathlib import Path
from statistics import correlation, fmean, median

from benchmarks import ours
from benchmarks.job import Job
from benchmarks.multi30k import reuse_or_train
from benchmarks.pieces import lines_of
from benchmarks.pretrained import GERMAN, T5
from benchmarks.process import THREADS, run
from benchmarks.report import Figure
from benchmarks.word_list import TRANSLATIONS

SENTENCES = 200
WORD = re.compile(r"[^\W\d_]+")
INVENTED = "Quorbel"  # no model writes it by itself

Row = tuple[str, float] | tuple[str, float, float]


def real_text(job: Job) -> Iterator[Figure]:
    own, t5 = job.out / "Multi30k", job.out / "t5-small"
    reuse_or_train(job, "raw/model", job.data, own, 5)
    ours.import_model(t5, T5, "--prefix", GERMAN)
    for model in (own, t5):
        done = run([sys.executable, "-m", "benchmarks.real_text", model, job.data], model.with_suffix(".text.log"))
        for measure, *values in map(json.loads, done.stdout.splitlines()):
            yield Figure(f"{model.name}: {measure}", *values)


def measure(folder: Path, data: Path) -> Iterator[Row]:
    import dragoman

    logging.disable(logging.WARNING)
    model = dragoman.load(folder, threads=THREADS)
    sources, references = lines_of(data / "val.en"), lines_of(data / "val.de")
    results = model.hypotheses(sources, details=True)
    outputs = [result.text for result in results]
    yield (
        "dev BLEU (peer: --verbatim)",
        _bleu(outputs, references),
        _bleu(model.translate(sources, verbatim=True), references),
    )
    yield from _speed(model, sources if len(model.tokenizer) < 20_000 else sources[:SENTENCES])
    yield from _placement(model, sources, outputs)
    yield from _glossary(model, sources, references, outputs, data)
    yield from _confidence(results, references)


def _bleu(outputs: list[str], references: list[str]) -> float:
    import sacrebleu

    return sacrebleu.corpus_bleu(outputs, [references], force=True).score


def _speed(model, sources: list[str]) -> Iterator[Row]:
    def seconds(**keywords: object) -> float:
        start = time.perf_counter()
        model.translate(sources, **keywords)
        return time.perf_counter() - start

    for search, beam in (("greedy", 1), ("its own beam", None)):
        ratios = [
            seconds(beam=beam, verbatim=True) / seconds(beam=beam) for _ in range(9 if len(sources) > SENTENCES else 3)
        ]
        yield f"% of the speed of --verbatim, {search}", 100 * median(ratios)


def _keyed(sources: list[str], outputs: list[str], length: int) -> Iterator[tuple[str, str, str, str, str]]:
    """The source before, within and after some listed words; the plain output; and the same with them in <b>."""
    for number, (source, output) in enumerate(zip(sources, outputs, strict=True)):
        left, right, links = list(WORD.finditer(source)), list(WORD.finditer(output)), {}
        counts = Counter(word[0].lower() for word in left)
        for index, word in enumerate(left):
            pattern = counts[word[0].lower()] == 1 and TRANSLATIONS.get(word[0].lower())
            if pattern and len(found := [i for i, other in enumerate(right) if pattern.fullmatch(other[0])]) == 1:
                links[index] = found[0]
        # The ends of a phrase are listed words, and as far apart in the translation, so all between belongs to it.
        if choices := [i for i in links if links.get(i + length - 1) == links[i] + length - 1]:
            first = choices[number % len(choices)]
            start, end = left[first].start(), left[first + length - 1].end()
            begin, stop = right[links[first]].start(), right[links[first] + length - 1].end()
            yield (
                source[:start],
                source[start:end],
                source[end:],
                output,
                f"{output[:begin]}<b>{output[begin:stop]}</b>{output[stop:]}",
            )


def _placement(model, sources: list[str], outputs: list[str]) -> Iterator[Row]:
    half = SENTENCES // 2
    cases = [*list(_keyed(sources, outputs, 2))[:half], *list(_keyed(sources, outputs, 1))[-half:]]
    tagged = model.translate([f"{before}<b>{words}</b>{after}" for before, words, after, *_ in cases])
    at_the_end = [re.sub(r"(\w+(?: \w+){%d})(\W*)$" % case[1].count(" "), r"<b>\1</b>\2", case[3]) for case in cases]  # noqa: UP031
    shares = (
        100 * fmean(text == case[4] for text, case in zip(side, cases, strict=True)) for side in (tagged, at_the_end)
    )
    yield f"% of {len(cases)} tags around exactly the right words (peer: around the last words)", *shares

    cases = list(_keyed(sources, outputs, 1))[:SENTENCES]
    hidden = model.translate([f"{before}{{name}}{after}" for before, _, after, *_ in cases])
    termed = [model.translate("".join(case[:3]), glossary={case[1]: INVENTED}) for case in cases]
    for kind, word, texts in (("placeholders", "{name}", hidden), ("invented terms", INVENTED, termed)):
        yield f"% of {len(cases)} {kind} that appear once", 100 * fmean(text.count(word) == 1 for text in texts)
        right = [_in_place(text, word, case) for text, case in zip(texts, cases, strict=True)]
        yield f"% of {kind} in the place of their word", 100 * fmean(right)


def _in_place(text: str, word: str, case: tuple[str, ...]) -> bool:
    """Its old translation is gone, and it has one of that word's neighbours, or one of its own from the source."""

    def neighbours(sentence: str, middle: str) -> set[tuple[int, str]]:
        before, _, after = sentence.partition(middle)
        # By their first letters, since an article or an adjective may now end otherwise.
        sides = (re.findall(r"\w+|\S", before) or [""])[-1], (re.findall(r"\w+|\S", after) or [""])[0]
        return {(side, re.sub("^d(er|ie|as|e[mns])$", "d", near.lower())[:3]) for side, near in enumerate(sides)}

    old = re.search("<b>.*</b>", case[4])[0]
    is_gone = not any(map(TRANSLATIONS[case[1].lower()].fullmatch, WORD.findall(text)))
    return is_gone and bool(neighbours(text, word) & neighbours(case[4], old))


def _glossary(model, sources: list[str], references: list[str], outputs: list[str], data: Path) -> Iterator[Row]:
    """A term is a word that only one dev sentence has, and the word of its reference that goes with it in training."""
    words = [[set(WORD.findall(line)) for line in lines_of(data / f"train.{side}")] for side in ("en", "de")]
    in_dev = Counter(word.lower() for source in sources for word in WORD.findall(source))
    rare = {word for word, count in in_dev.items() if count == 1}
    left, right = (Counter(word for line in side for word in line) for side in words)
    together = Counter(pair for source, target in zip(*words, strict=True) for pair in product(source & rare, target))
    terms = {}
    for source, reference in zip(sources, references, strict=True):
        for word in sorted(set(WORD.findall(source)) & rare):
            dice, other = max((2 * together[word, o] / (left[word] + right[o] + 2), o) for o in WORD.findall(reference))
            if dice > 0.2:
                terms[word] = other
    guided = model.translate(sources, glossary=terms)
    matched = [[terms[word] for word in WORD.findall(source) if word in terms] for source in sources]
    appear = [term.lower() in text.lower() for text, some in zip(guided, matched, strict=True) for term in some]
    before = [term.lower() in text.lower() for text, some in zip(outputs, matched, strict=True) for term in some]
    yield (
        f"% of {len(appear)} terms from the references that appear (peer: no glossary)",
        100 * fmean(appear),
        100 * fmean(before),
    )
    yield "dev BLEU with those terms (peer: no glossary)", _bleu(guided, references), _bleu(outputs, references)
    yield (
        "lines without a term that changed",
        sum(a != b for a, b, some in zip(guided, outputs, matched, strict=True) if not some),
    )


def _confidence(results: list, references: list[str]) -> Iterator[Row]:
    import sacrebleu

    confidences = [min(segment.confidence for segment in result.segments) for result in results]
    chrfs = [
        sacrebleu.sentence_chrf(r.text, [reference]).score for r, reference in zip(results, references, strict=True)
    ]
    yield "correlation of confidence with a sentence's chrF", correlation(confidences, chrfs)
    order, fifth = sorted(range(len(results)), key=confidences.__getitem__), len(results) // 5
    for name, some in (("least", order[:fifth]), ("most", order[-fifth:])):
        yield (
            f"BLEU of the {name} confident fifth",
            _bleu([results[i].text for i in some], [references[i] for i in some]),
        )
    worst = set(sorted(range(len(results)), key=chrfs.__getitem__)[: len(results) // 10])
    yield (
        "% of the worst tenth by chrF that are in the least confident fifth",
        100 * len(worst & set(order[:fifth])) / len(worst),
    )


if __name__ == "__main__":
    for row in measure(*map(Path, sys.argv[1:])):
        print(json.dumps(row), flush=True)
