"""dragoman evaluate and dragoman score"""

import dataclasses
from collections import defaultdict
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

import dragoman
from dragoman.cli import options
from dragoman.cli.output import busy, json_line, write_lines, write_notes

if TYPE_CHECKING:
    from dragoman.evaluation.answers import QuestionScores
    from dragoman.evaluation.evaluator import Comparison, Evaluation
    from dragoman.evaluation.resources import MemoryScores


def evaluate(
    model: options.Model,
    corpus: options.CorpusFile,
    target: options.TargetFile = None,
    against: Annotated[
        Path | None, Option(metavar="MODEL", help="Score this model too, with a paired significance test.")
    ] = None,
    beam: options.Beam = None,
    tokenize: Annotated[
        str | None,
        Option(
            metavar="NAME",
            help="sacreBLEU's tokenizer: 13a, intl, zh, char or none. Default: what suits the script.",
            autocompletion=options.completions("13a", "intl", "zh", "char", "none"),
        ),
    ] = None,
    json: Annotated[bool, Option("--json", metavar="", help="Write one JSON object.")] = False,
    langs: options.Langs = None,
    columns: options.Columns = None,
    encoding: options.Encoding = None,
    threads: options.Threads = None,
    device: options.Device = "cpu",
    engine: options.Engine = "auto",
    precision: options.Precision = None,
    memory: options.Memory = None,
    glossary: options.Glossary = None,
    protect: options.Protect = None,
    verbatim: options.Verbatim = False,
) -> None:
    """Measure BLEU, chrF, WER, ROUGE and more on a test corpus.

    Examples:
      dragoman evaluate en-de test.tsv
      dragoman evaluate en-de test.en test.de --against older-en-de --json
      dragoman evaluate en-de test.tsv --memory memory.tmx --glossary terms.csv
      dragoman evaluate reader questions.json
    """
    arguments = dict(locals())  # those of dragoman.evaluate, and one more
    del arguments["json"]
    with busy("Evaluating"):
        result = dragoman.evaluate(**arguments)
    write_lines([json_line(dataclasses.asdict(result))] if json else _report(result))
    write_notes(result.notes)


def _report(result: "Evaluation") -> Iterator[str]:
    yield from _scores(result)
    if other := result.against:
        verb = "answers" if result.f1 else "translates"
        yield f"\nThe other model {verb} {other.differing:,} of {result.pairs:,} pairs differently."
        yield from _scores(other)
        yield "\nPaired test (approximate randomisation):"
        if result.f1 and other.f1 and other.f1_p is not None:
            yield _verdict("F1", result.f1.score - other.f1.score, other.f1_p)
        else:
            yield _verdict("BLEU", result.bleu.score - other.bleu.score, other.bleu_p)
            yield _verdict("chrF", result.chrf.score - other.chrf.score, other.chrf_p)


def _scores(result: "Evaluation | Comparison") -> Iterator[str]:
    measures = {"F1": result.f1} if result.f1 else {"BLEU": result.bleu, "chrF": result.chrf}
    for name, measure in measures.items():
        yield f"{name:12}{measure.score:6.2f} ± {measure.margin:<5.2f}  {measure.signature}"
    yield f"Exact match {result.exact_match:6.2f}%"
    if result.answerable and result.unanswerable:
        yield from _by_answerability(result.answerable, result.unanswerable)
        return
    yield f"WER         {result.wer:6.2f}%"
    yield f"CER         {result.cer:6.2f}%"
    for name, score in (("ROUGE-1", result.rouge1), ("ROUGE-2", result.rouge2), ("ROUGE-L", result.rougeL)):
        yield f"{name:12}{score:6.2f}"
    if (terms := result.terms) and terms.found:
        yield f"Terms used  {terms.used:6.2f}%  of {terms.found:,}; the references use {terms.used_by_references:.2f}%"
    if result.memory:
        yield from _by_match(result.memory)


def _by_answerability(answerable: "QuestionScores", unanswerable: "QuestionScores") -> Iterator[str]:
    if answerable.questions and unanswerable.questions:
        yield f"\n{'':14}{'Questions':>9}{'F1':>8}{'Exact match':>13}"
        for name, part in (("Answerable", answerable), ("Unanswerable", unanswerable)):
            yield f"{name:14}{part.questions:9,}{part.f1:8.2f}{part.exact_match:12.2f}%"


def _by_match(memory: "MemoryScores") -> Iterator[str]:
    bands = {f"  {name}": subset for name, subset in memory.bands.items()}
    yield f"\n{'In the memory':14}{'Pairs':>9}{'BLEU':>8}{'chrF':>8}{'As the reference':>18}"
    for name, subset in {"Exact matches": memory.exact, "New": memory.new, **bands}.items():
        scores = f"{subset.bleu:8.2f}{subset.chrf:8.2f}{subset.exact_match:17.2f}%" if subset.pairs else ""
        yield f"{name:14}{subset.pairs:9,}{scores}"


def _verdict(name: str, gap: float, p: float) -> str:
    better = f"the {'first' if gap > 0 else 'other'} model is better"
    return f"{name:11}{gap:+7.2f}   p = {p:.4f}: {better if p < 0.05 else 'no significant difference'}"


def score(
    model: options.Model,
    corpus: options.CorpusFile,
    target: options.TargetFile = None,
    json: Annotated[bool, Option("--json", metavar="", help="Write JSON Lines, with the score per token too.")] = False,
    langs: options.Langs = None,
    columns: options.Columns = None,
    encoding: options.Encoding = None,
    threads: options.Threads = None,
    device: options.Device = "cpu",
    engine: options.Engine = "auto",
    precision: options.Precision = None,
) -> None:
    """Write each pair's log-probability (forced decoding).

    Examples:
      dragoman score en-de pairs.tsv
      dragoman score en-de train.en train.de --json
    """
    from dragoman.corpus import read_corpus
    from dragoman.storage.folder import read_config
    from dragoman.text.wording import listed
    from dragoman.translator.directions import if_a_choice
    from dragoman.translator.stated_languages import read_for

    config = read_config(model)
    read = partial(read_corpus, corpus, target, columns=columns, encoding=encoding, keep_empty=True)
    pairs, chosen = read_for([config], langs, read, is_one_file=target is None)
    config.source_kind.check_corpus(pairs.sources, pairs.name)
    translator = dragoman.load(model, threads=threads, device=device, engine=engine, precision=precision)
    write_notes([pairs.summary()])
    with busy("Scoring"):
        scores = translator.score(pairs.sources, pairs.targets, langs=if_a_choice(config, translator.tokenizer, chosen))
    write_lines(
        json_line({"source": source, "target": text, "score": result.score, **vars(result)})
        if json
        else f"{result.log_probability:.4f}"
        for source, text, result in zip(pairs.sources, pairs.targets, scores, strict=True)
    )
    problems = defaultdict(list)
    for number, result in enumerate(scores, 1):
        if result.problem:
            problems[result.problem].append(number)
    write_notes(f"No finite score on output {listed(numbers)}: {problem}." for problem, numbers in problems.items())
