"""Automatic QA checks: what is broken or changed in silence, on real help pages and real programs' catalogues.

`python -m benchmarks.checks MODEL DATA [dev|test]` measures one English-German model. The patterns here are written
apart from Dragoman's own, so that a gap in those shows.
"""

import json
import logging
import re
import subprocess
import sys
import tempfile
import zlib
from collections import Counter
from pathlib import Path

import polib

import dragoman
from benchmarks import harness
from benchmarks.harness import HELP, T5, TO_GERMAN, Cases, Figures, Job, bleu
from benchmarks.process import THREADS, in_subprocess

PACKAGES = ("libreoffice-l10n-de", "gimp-data", "postgresql-15")
MESSAGES = 500  # from each package: half with something to copy, and half at random

PRINTF = r"%(?:\d\$)?[-+0#]*(?:\d+|\*)?(?:\.(?:\d+|\*))?(?:hh?|ll?|z)?[sdiufgxXcpm%]"
PLACEHOLDERS = re.compile(rf"%[A-Z][A-Z_\d]{{2,}}|{PRINTF}|%\d|\$\(\w+\)|\$\w+\$|\$[A-Z]{{2,}}|\$\d\b")
OPTIONS = re.compile(r"(?<![\w-])--[a-z][\w-]*")
DIGITS = re.compile(r"\d+(?:[.,]\d+)*")
IDENTIFIERS = re.compile(r"\b(?:[A-Za-z]*[a-z][A-Z]\w*|[A-Z]{2,}\d*|[A-Za-z]+\d\w*|[A-Za-z]\w*_\w+)\b")

Pair = tuple[str, str]


def checks(job: Job) -> Cases:
    own, t5 = job.out / "help", job.out / "t5-small"
    harness.reuse_or_train_on_help(job, job.data / HELP, own)
    harness.import_model(t5, T5, "--prefix", TO_GERMAN, "--langs", "en", "de")
    for name, model in (("Help model", own), ("t5-small", t5)):
        for texts, figures in in_subprocess(measure, model, job.data).items():
            yield f"{name}, {texts}", figures


def measure(folder: Path, data: Path, split: str = "test") -> dict[str, Figures]:
    logging.disable(logging.WARNING)
    model = dragoman.load(folder, threads=THREADS)
    messages = {package: _messages(data / "catalogues" / package, split) for package in PACKAGES}
    return {"pages": _pages(model, data / HELP / f"{split}.jsonl"), "catalogues": _catalogues(model, messages)}


def _pages(model: "dragoman.Translator", path: Path) -> Figures:
    pairs = [(record["en"], record["de"]) for record in map(json.loads, harness.read_lines(path))]
    sources, references = zip(*pairs, strict=True)
    best = [result.hypotheses[0] for result in model.hypotheses(sources)]
    texts = [hypothesis.text for hypothesis in best]
    return {
        "bleu": bleu(texts, references),
        "verbatim_bleu": bleu(model.translate(sources, verbatim=True), references),
        **_silent_errors(pairs, texts, [hypothesis.warnings for hypothesis in best]),
    }


def _messages(folder: Path, split: str) -> list[Pair]:
    """Each message belongs to the dev set or to the test set, by its hash."""
    entries = (entry for path in sorted(folder.glob("**/de/LC_MESSAGES/*.mo")) for entry in polib.mofile(str(path)))
    pairs = {entry.msgid: entry.msgstr for entry in entries if entry.msgstr}
    if not pairs:
        raise FileNotFoundError(f"{folder} holds no German catalogue. docs/benchmarks.md says how to unpack one there.")
    half = [pair for pair in pairs.items() if zlib.crc32(pair[0].encode()) % 2 == (split == "test")]
    half.sort(key=lambda pair: zlib.crc32(pair[0].encode()))
    marked = [pair for pair in half if PLACEHOLDERS.search(pair[0]) or OPTIONS.search(pair[0])][: MESSAGES // 2]
    return list(dict([*marked, *half]).items())[:MESSAGES]


def _catalogues(model: "dragoman.Translator", messages: dict[str, list[Pair]]) -> Figures:
    """Through a PO file, as a user would translate them."""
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
    figures = {"msgfmt_errors": int(fatal[1]) if fatal else 0}
    pairs, texts = [pair for some in messages.values() for pair in some], [entry.msgstr for entry in entries]
    for name, pattern in (("placeholders", PLACEHOLDERS), ("options", OPTIONS)):
        broken = [
            _found(pattern, source) != _found(pattern, text)
            for (source, reference), text in zip(pairs, texts, strict=True)
            if _found(pattern, source) and _found(pattern, source) == _found(pattern, reference)
        ]
        figures |= {name: len(broken), f"{name}_broken": sum(broken)}
    # An accelerator may move within its word.
    plain = [(_unmarked(source), _unmarked(reference)) for source, reference in pairs]
    return figures | _silent_errors(plain, list(map(_unmarked, texts)), [entry.tcomment for entry in entries])


def _silent_errors(pairs: list[Pair], texts: list[str], warnings: list) -> Figures:
    import sacrebleu

    figures: Figures = {"flagged": 100 * sum(map(bool, warnings)) / len(warnings)}
    for kind in ("digits", "identifiers"):
        changes = [_changed(kind, *pair, text) for pair, text in zip(pairs, texts, strict=True)]
        silent = [changed and not some for changed, some in zip(changes, warnings, strict=True) if changed is not None]
        figures |= {kind: len(silent), f"{kind}_changed": 100 * sum(silent) / len(silent)}
    for name, is_flagged in (("flagged_chrf", True), ("unflagged_chrf", False)):
        if some := [index for index, found in enumerate(warnings) if bool(found) == is_flagged]:
            figures[name] = sacrebleu.corpus_chrf([texts[i] for i in some], [[pairs[i][1] for i in some]]).score
    return figures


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


if __name__ == "__main__":
    print(json.dumps(measure(Path(sys.argv[1]), Path(sys.argv[2]), *sys.argv[3:]), indent=2))
