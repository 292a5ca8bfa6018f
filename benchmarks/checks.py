"""The part for the checks: what is broken or changed in silence, on real help pages and real programs' catalogues.

python -m benchmarks.checks MODEL DATA [dev|test] measures one English-German model. The patterns here are written apart
from Dragoman's own, so that a gap in those shows.
"""

import json
import logging
import re
import subprocess
import sys
import tempfile
import zlib
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from benchmarks import ours
from benchmarks.job import Job
from benchmarks.pretrained import GERMAN, T5
from benchmarks.process import THREADS, run
from benchmarks.report import Figure

HELP = "libreoffice-help-en-de"
PACKAGES = ("libreoffice-l10n-de", "gimp-data", "postgresql-15")
MESSAGES = 500  # from each package: half with something to copy, and half at random

PRINTF = r"%(?:\d\$)?[-+0#]*(?:\d+|\*)?(?:\.(?:\d+|\*))?(?:hh?|ll?|z)?[sdiufgxXcpm%]"
PLACEHOLDERS = re.compile(rf"%[A-Z][A-Z_\d]{{2,}}|{PRINTF}|%\d|\$\(\w+\)|\$\w+\$|\$[A-Z]{{2,}}|\$\d\b")
OPTIONS = re.compile(r"(?<![\w-])--[a-z][\w-]*")
DIGITS = re.compile(r"\d+(?:[.,]\d+)*")
IDENTIFIERS = re.compile(r"\b(?:[A-Za-z]*[a-z][A-Z]\w*|[A-Z]{2,}\d*|[A-Za-z]+\d\w*|[A-Za-z]\w*_\w+)\b")

Row = tuple[str, float] | tuple[str, float, float]
Pair = tuple[str, str]


def checks(job: Job) -> Iterator[Figure]:
    own, t5 = job.out / "help", job.out / "t5-small"
    ours.train(own, job.data / HELP / "train.tmx.gz", "--langs", "en", "de", "--minutes", job.minutes(5))
    ours.import_model(t5, T5, "--prefix", GERMAN, "--langs", "en", "de")
    for model in (own, t5):
        done = run([sys.executable, "-m", "benchmarks.checks", model, job.data], model.with_suffix(".checks.log"))
        for measure, *values in map(json.loads, done.stdout.splitlines()):
            yield Figure(f"{model.name}: {measure}", *values)


def measure(model, data: Path, split: str) -> Iterator[Row]:
    records = map(json.loads, (data / HELP / f"{split}.jsonl").read_text(encoding="utf-8").splitlines())
    pages = [(record["en"], record["de"]) for record in records]
    sources, references = zip(*pages, strict=True)
    best = [result.hypotheses[0] for result in model.hypotheses(sources)]
    verbatim = model.translate(sources, verbatim=True)
    yield "pages: BLEU (peer: --verbatim)", _bleu([h.text for h in best], references), _bleu(verbatim, references)
    yield from _quality("pages", pages, [h.text for h in best], [h.warnings for h in best])
    messages = {package: _messages(data / "catalogues" / package, split) for package in PACKAGES}
    yield from _catalogues(model, messages)


def _messages(folder: Path, split: str) -> list[Pair]:
    """Each message belongs to the dev set or to the test set, by its hash."""
    import polib

    entries = (entry for path in sorted(folder.glob("**/de/LC_MESSAGES/*.mo")) for entry in polib.mofile(str(path)))
    pairs = {entry.msgid: entry.msgstr for entry in entries if entry.msgstr}
    if not pairs:
        raise SystemExit(f"{folder} holds no German catalogue. docs/benchmarks.md says how to unpack one there.")
    half = [pair for pair in pairs.items() if zlib.crc32(pair[0].encode()) % 2 == (split == "test")]
    half.sort(key=lambda pair: zlib.crc32(pair[0].encode()))
    marked = [pair for pair in half if PLACEHOLDERS.search(pair[0]) or OPTIONS.search(pair[0])][: MESSAGES // 2]
    return list(dict([*marked, *half]).items())[:MESSAGES]


def _catalogues(model, messages: dict[str, list[Pair]]) -> Iterator[Row]:
    """Through a PO file, as a user would translate them."""
    import polib

    catalogue = polib.POFile()
    catalogue.metadata = {"Language": "de", "Content-Type": "text/plain; charset=UTF-8"}
    for package, pairs in messages.items():
        for source, _ in pairs:
            is_c = package != PACKAGES[0] and "%" in source and "%" not in re.sub(PRINTF, "", source)
            catalogue.append(polib.POEntry(msgctxt=package, msgid=source, flags=["c-format"] if is_c else []))
    with tempfile.TemporaryDirectory() as folder:
        template, output = Path(folder, "in.po"), Path(folder, "de.po")
        catalogue.save(str(template))
        model.translate_file(template, output)
        entries = polib.pofile(str(output))
        command = ["msgfmt", "-c", "--use-fuzzy", "-o", Path(folder, "de.mo"), output]
        complaints = subprocess.run(command, capture_output=True, text=True, check=False).stderr
    fatal = re.search(r"found (\d+) fatal", complaints)
    yield f"catalogues: errors of msgfmt -c in {len(entries):,} messages", int(fatal[1]) if fatal else 0
    pairs, texts = [pair for some in messages.values() for pair in some], [entry.msgstr for entry in entries]
    for name, pattern in (("placeholders", PLACEHOLDERS), ("--options", OPTIONS)):
        broken = [
            _found(pattern, source) != _found(pattern, text)
            for (source, reference), text in zip(pairs, texts, strict=True)
            if _found(pattern, source) and _found(pattern, source) == _found(pattern, reference)
        ]
        yield f"catalogues: of {len(broken)} messages with {name}, those with one broken", sum(broken)
    # An accelerator may move within its word.
    plain = [(_unmarked(source), _unmarked(reference)) for source, reference in pairs]
    yield from _quality("catalogues", plain, list(map(_unmarked, texts)), [entry.tcomment for entry in entries])


def _quality(name: str, pairs: list[Pair], texts: list[str], warnings: list) -> Iterator[Row]:
    import sacrebleu

    for kind in ("digits", "identifiers"):
        cases = [
            (_changed(kind, *pair, text), bool(some)) for pair, text, some in zip(pairs, texts, warnings, strict=True)
        ]
        kept = [changed and not warned for changed, warned in cases if changed is not None]
        yield f"{name}: % of {len(kept)} lines whose {kind} change with no warning", 100 * sum(kept) / len(kept)
    yield f"{name}: % of lines flagged", 100 * sum(map(bool, warnings)) / len(warnings)
    scores = []
    for is_flagged in (True, False):
        some = [index for index, found in enumerate(warnings) if bool(found) == is_flagged]
        references = [[pairs[index][1] for index in some]]
        scores.append(sacrebleu.corpus_chrf([texts[index] for index in some], references).score if some else None)
    yield f"{name}: chrF of the flagged lines (peer: of the others)", *scores


def _changed(kind: str, source: str, reference: str, text: str) -> bool | None:
    """None unless the source has some that the human kept."""
    if kind == "digits":
        own, kept, written = (
            sorted(re.sub("[.,]", "", n) for n in _found(DIGITS, t).elements()) for t in (source, reference, text)
        )
        return written != own if own and own == kept else None
    kept = _found(IDENTIFIERS, source) & _found(IDENTIFIERS, reference)
    return any(identifier not in text for identifier in kept) if kept else None


def _found(pattern: re.Pattern[str], text: str) -> Counter[str]:
    """%1$s is %s with its number."""
    return Counter(pattern.findall(re.sub(r"%\d+\$", "%", text)))


def _unmarked(label: str) -> str:
    return re.sub(r"~(?=\w)|(?<![A-Za-z\d]{4})_(?=[^\W_])", "", label) if label.count("_") < 2 else label


def _bleu(texts: list[str], references: tuple[str, ...]) -> float:
    import sacrebleu

    return sacrebleu.corpus_bleu(texts, [list(references)], force=True).score


if __name__ == "__main__":
    import dragoman

    logging.disable(logging.WARNING)
    folder, data, split = [*sys.argv[1:], "test"][:3]
    for row in measure(dragoman.load(folder, threads=THREADS), Path(data), split):
        print(json.dumps(row), flush=True)
