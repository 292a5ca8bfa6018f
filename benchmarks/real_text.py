"""Real text: where inline tags and terms land, quality estimation, and the cost on clean text.

`python -m benchmarks.real_text MODEL MULTI30K` measures one English-German model on that corpus's dev set.
"""

import html
import json
import logging
import re
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from statistics import correlation, fmean, median
from typing import NamedTuple

import dragoman
from benchmarks import harness
from benchmarks.harness import T5, TO_GERMAN, Cases, Figures, Job, bleu, read_lines, write_lines
from benchmarks.process import THREADS, in_subprocess

SENTENCES = 200
WORD = re.compile(r"[^\W\d_]+")
INVENTED = "Quorbel"  # no model writes it by itself

_KEY = """
dog hund(es?)?, dogs hunden?, cat katze, horse pferd, woman frau, women frauen, man mann(es)?, men männern?,
girl mädchen, child kind(es)?, children kindern?, baby baby, boy jungen?, family familie, group gruppe, worker arbeiter,
red rot(e[mnrs]?)?, blue blau(e[mnrs]?)?, green grün(e[mnrs]?)?, yellow gelb(e[mnrs]?)?, white weiß(e[mnrs]?)?,
black schwarz(e[mnrs]?)?, brown braun(e[mnrs]?)?, old alt(e[mnrs]?)?, small klein(e[mnrs]?)?, large groß(e[mnrs]?)?,
two zwei, three drei, four vier, shirt hemd|oberteil, hat hut, jacket jacke, dress kleid, pants hosen?, helmet helm,
glasses brille, hair haar(en?)?, street straße, beach strand, water wasser, snow schnee, grass gras, field feld,
building gebäude, table tisch, bench bank, wall wand|mauer, tree baum, park park, city stadt, window fenster,
ball ball, bike fahrrad, bicycle fahrrad, car auto, boat boot, guitar gitarre, camera kamera, book buch, sign schild,
air luft, background hintergrund, sitting sitz(t|en), standing steh(t|en), playing spiel(t|en), holding hält|halten,
jumping spring(t|en), sits sitzt, stands steht, plays spielt, holds hält, jumps springt, eating isst, reading liest
"""

TRANSLATIONS = {
    word: re.compile(pattern, re.IGNORECASE) for word, pattern in map(str.split, _KEY.replace("\n", " ").split(","))
}
"""A model-labelled list of English words and patterns for their German translations: the key for placement."""


class Phrase(NamedTuple):
    """Listed words within a source, whose place in its plain output is known."""

    before: str
    words: str
    after: str
    output: str
    tagged_output: str  # with the words' translation in <b>

    def source_with(self, middle: str) -> str:
        return self.before + middle + self.after


def real_text(job: Job) -> Cases:
    own, t5 = job.out / "multi30k", job.out / "t5-small"
    harness.reuse_or_train(job, "raw/model", job.data, own, 5)
    harness.import_model(t5, T5, "--prefix", TO_GERMAN)
    yield "Five-minute model", in_subprocess(measure, own, job.data)
    yield "t5-small", in_subprocess(measure, t5, job.data)


def measure(folder: Path, data: Path) -> Figures:
    logging.disable(logging.WARNING)
    model = dragoman.load(folder, threads=THREADS)
    sources, references = read_lines(data / "val.en"), read_lines(data / "val.de")
    results = model.hypotheses(sources, details=True)
    outputs = [result.text for result in results]
    timed = sources if harness.read_config(folder)["model"]["vocab_size"] < 20_000 else sources[:SENTENCES]
    return {
        "bleu": bleu(outputs, references),
        "verbatim_bleu": bleu(model.translate(sources, verbatim=True), references),
        "speed": _share_of_verbatim_speed(model, timed, beam=None),
        "greedy_speed": _share_of_verbatim_speed(model, timed, beam=1),
        **_share_of_plain_speed(model, timed),
        **_tags(model, sources, outputs),
        **_placeholders_and_terms(model, sources, outputs),
        **_confidence(results, references),
    }


def _share_of_verbatim_speed(model: "dragoman.Translator", sources: list[str], beam: int | None) -> float:
    def seconds(verbatim: bool) -> float:
        start = time.perf_counter()
        model.translate(sources, beam=beam, verbatim=verbatim)
        return time.perf_counter() - start

    rounds = 9 if len(sources) > SENTENCES else 3
    return 100 * median(seconds(verbatim=True) / seconds(verbatim=False) for _ in range(rounds))


def _share_of_plain_speed(model: "dragoman.Translator", sources: list[str]) -> Figures:
    """From file to file, with a paragraph for each sentence. Its middle word is the bold one."""

    def with_tag(source: str) -> str:
        words = html.escape(source, quote=False).split()
        words[len(words) // 2] = f"<b>{words[len(words) // 2]}</b>"
        return " ".join(words)

    def seconds(file: Path) -> float:
        start = time.perf_counter()
        model.translate_file(file, file.with_stem("translated"), force=True)
        return time.perf_counter() - start

    with tempfile.TemporaryDirectory() as name:
        plain = write_lines(Path(name, "plain.txt"), sources)
        tagged = write_lines(Path(name, "tagged.html"), (f"<p>{with_tag(source)}</p>" for source in sources))
        untagged = write_lines(Path(name, "untagged.html"), (f"<p>{html.escape(s, quote=False)}</p>" for s in sources))
        turns = [list(map(seconds, (plain, tagged, untagged))) for _ in range(9 if len(sources) > SENTENCES else 3)]
    shares = (100 * median(turn[0] / turn[kind] for turn in turns) for kind in (1, 2))
    return dict(zip(("tagged_speed", "untagged_speed"), shares, strict=True))


def _phrases(sources: list[str], outputs: list[str], length: int) -> Iterator[Phrase]:
    """At most one of `length` words from each source."""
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
            tagged = f"{output[:begin]}<b>{output[begin:stop]}</b>{output[stop:]}"
            yield Phrase(source[:start], source[start:end], source[end:], output, tagged)


def _tags(model: "dragoman.Translator", sources: list[str], outputs: list[str]) -> Figures:
    def around_last_words(phrase: Phrase) -> str:
        return re.sub(rf"(\w+(?: \w+){{{phrase.words.count(' ')}}})(\W*)$", r"<b>\1</b>\2", phrase.output)

    half = SENTENCES // 2
    phrases = [*list(_phrases(sources, outputs, 2))[:half], *list(_phrases(sources, outputs, 1))[-half:]]
    texts = model.translate([phrase.source_with(f"<b>{phrase.words}</b>") for phrase in phrases])
    return {
        "tags": len(phrases),
        "tags_right": 100 * fmean(text == phrase.tagged_output for text, phrase in zip(texts, phrases, strict=True)),
        "tags_baseline": 100 * fmean(around_last_words(phrase) == phrase.tagged_output for phrase in phrases),
    }


def _placeholders_and_terms(model: "dragoman.Translator", sources: list[str], outputs: list[str]) -> Figures:
    phrases, figures = list(_phrases(sources, outputs, 1))[:SENTENCES], {}
    masked = model.translate([phrase.source_with("{name}") for phrase in phrases])
    termed = [model.translate(p.source_with(p.words), glossary={p.words: INVENTED}) for p in phrases]
    for kind, word, texts in (("placeholders", "{name}", masked), ("invented", INVENTED, termed)):
        figures[f"{kind}_once"] = 100 * fmean(text.count(word) == 1 for text in texts)
        figures[f"{kind}_right"] = 100 * fmean(_in_place(text, word, p) for text, p in zip(texts, phrases, strict=True))
    return figures


def _in_place(text: str, word: str, phrase: Phrase) -> bool:
    """Its old translation is gone, and it has one of that word's neighbours."""

    def neighbours(sentence: str, middle: str) -> set[tuple[int, str]]:
        before, _, after = sentence.partition(middle)
        # By their first letters, since an article or an adjective may now end otherwise.
        sides = (re.findall(r"\w+|\S", before) or [""])[-1], (re.findall(r"\w+|\S", after) or [""])[0]
        return {(side, re.sub("^d(er|ie|as|e[mns])$", "d", near.lower())[:3]) for side, near in enumerate(sides)}

    old = re.search("<b>.*</b>", phrase.tagged_output)[0]
    is_gone = not any(map(TRANSLATIONS[phrase.words.lower()].fullmatch, WORD.findall(text)))
    return is_gone and bool(neighbours(text, word) & neighbours(phrase.tagged_output, old))


def _confidence(results: list["dragoman.Translation"], references: list[str]) -> Figures:
    import sacrebleu

    def bleu_of(indices: list[int]) -> float:
        return bleu([results[i].text for i in indices], [references[i] for i in indices])

    confidences = [min(segment.confidence for segment in result.segments) for result in results]
    chrfs = [sacrebleu.sentence_chrf(r.text, [wanted]).score for r, wanted in zip(results, references, strict=True)]
    order, fifth = sorted(range(len(results)), key=confidences.__getitem__), len(results) // 5
    worst = set(sorted(range(len(results)), key=chrfs.__getitem__)[: len(results) // 10])
    return {
        "correlation": correlation(confidences, chrfs),
        "least_confident_bleu": bleu_of(order[:fifth]),
        "most_confident_bleu": bleu_of(order[-fifth:]),
        "worst_found": 100 * len(worst & set(order[:fifth])) / len(worst),
    }


if __name__ == "__main__":
    print(json.dumps(measure(*map(Path, sys.argv[1:])), indent=2))
