"""`dragoman.evaluate`: how well a model translates a test set, and whether it differs from another."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from sacrebleu import BLEU

from dragoman.config.search import SearchOptions
from dragoman.config.validation import checked
from dragoman.corpus import read_corpus
from dragoman.errors import DragomanError
from dragoman.evaluation import metrics
from dragoman.evaluation.answers import QuestionScores, f1_statistics, mean_scores, score_answers
from dragoman.evaluation.resources import MemoryScores, TermUse, memory_scores, term_use
from dragoman.evaluation.significance import (
    Measure,
    Statistics,
    approximate_randomization,
    bleu_statistics,
    bootstrap,
    chrf_statistics,
)
from dragoman.evaluation.transcripts import describe_normalization, most_spoken, normalize
from dragoman.storage.folder import ModelConfig, PathLike, read_config
from dragoman.text.languages import language_of
from dragoman.text.patterns import compile_patterns
from dragoman.text.questions import Question
from dragoman.text.whisper import DETECT
from dragoman.text.wording import some
from dragoman.translator import Translation, Translator, answering, load
from dragoman.translator.directions import if_a_choice
from dragoman.translator.stated_languages import read_for
from dragoman.translator.translator import Memories, Terms, open_glossary

if TYPE_CHECKING:
    import torch


@dataclass(frozen=True)
class Comparison:
    """The other model's scores, and the chance of so wide a gap if neither model were better."""

    bleu: Measure
    chrf: Measure
    exact_match: float
    bleu_p: float
    chrf_p: float
    differing: int  # pairs that the two models translate differently
    wer: float = math.nan
    cer: float = math.nan
    rouge1: float = math.nan
    rouge2: float = math.nan
    rougeL: float = math.nan
    memory: MemoryScores | None = None
    terms: TermUse | None = None
    f1: Measure | None = None
    f1_p: float | None = None
    answerable: QuestionScores | None = None
    unanswerable: QuestionScores | None = None


@dataclass(frozen=True)
class Evaluation:
    """Scores run from 0 to 100; the error rates, `wer` and `cer`, may pass it. `notes` says how to read them.

    With a translation memory they count its exact matches too, and `memory` has the scores of the rest.
    For questions in SQuAD's layout, `exact_match` and `f1` are SQuAD's, and the other scores go by the first answer.
    """

    pairs: int
    beam: int
    bleu: Measure
    chrf: Measure
    exact_match: float
    against: Comparison | None
    notes: tuple[str, ...]
    wer: float = math.nan
    cer: float = math.nan
    rouge1: float = math.nan
    rouge2: float = math.nan
    rougeL: float = math.nan
    memory: MemoryScores | None = None
    terms: TermUse | None = None
    f1: Measure | None = None
    answerable: QuestionScores | None = None
    unanswerable: QuestionScores | None = None


@checked
def evaluate(
    model: PathLike | Translator,
    corpus: PathLike,
    target: PathLike | None = None,
    *,
    against: PathLike | Translator | None = None,
    beam: int | None = None,
    tokenize: str | None = None,
    langs: Sequence[str] | None = None,
    columns: str | Sequence[int | str] | None = None,
    encoding: str | None = None,
    threads: int | None = None,
    device: "str | torch.device" = "cpu",
    engine: str = "auto",
    precision: str | None = None,
    memory: Memories = None,
    glossary: Terms = None,
    protect: str | Iterable[str] | None = None,
    verbatim: bool = False,
) -> Evaluation:
    """Translate a corpus and score the result.

    A model is a folder or a loaded Translator. Load a custom one first, with `dragoman.load(folder, model=build)`.
    """
    SearchOptions(beam=beam)  # refuses a wrong beam before any long work
    patterns = compile_patterns(protect)
    models = [model] if against is None else [model, against]
    configs = [m.config if isinstance(m, Translator) else read_config(m) for m in models]
    second = None if target is None else Path(target)
    read = partial(read_corpus, Path(corpus), second, columns=columns, encoding=encoding, keep_empty=True)
    data, langs = read_for(configs, langs, read, is_one_file=target is None)
    for config in configs:
        config.source_kind.check_corpus(data.sources, data.name)
        if data.questions:
            answering.check_reader(config)
    if data.questions and (memory is not None or glossary is not None or patterns):
        raise DragomanError(f"{data.name} holds questions, so --memory, --glossary and --protect cannot work.")
    beams = [beam or (answering.BEAM if data.questions else config.search.beam) for config in configs]
    if not any(map(str.strip, data.targets)):
        raise DragomanError(f"There are no references in {data.name}: every target is blank.", "Check the file.")
    language = data.langs[1] if data.langs else None
    bleu = metrics.bleu_metric(tokenize or metrics.choose_tokenizer(data.targets, language))
    terms = open_glossary(glossary, data.langs if configs[0].multilingual else configs[0].langs or data.langs, encoding)
    open_model = partial(load, threads=threads, device=device, engine=engine, precision=precision)
    translators = [m if isinstance(m, Translator) else open_model(m) for m in models]
    translators = [each.in_direction(if_a_choice(each.config, each.tokenizer, langs)) for each in translators]
    configs = [each.config for each in translators]

    # A blank row would count as an exact match.
    pairs = enumerate(zip(data.sources, data.targets, strict=True), 1)
    kept = [(number, source, target) for number, (source, target) in pairs if source.strip() or target.strip()]
    numbers, sources, references = zip(*kept, strict=True)
    notes = data.summary().splitlines()
    notes += _note([n for n, s, t in kept if not (s.strip() and t.strip())], "Scored with a blank side")
    if memory is not None:
        from dragoman.translator.memories import memory_for

        memory = memory_for(memory, translators[0]._model, notes.append, encoding)
    options = {"verbatim": verbatim, "protect": patterns, "glossary": terms, "memory": memory}
    systems, written = [], None
    for translator, width, whose in zip(translators, beams, ["", " by the other model"], strict=False):
        if data.questions:
            results, faults = _answer(translator, data.questions, width)
        else:
            results, faults = _translate(translator, dict(zip(numbers, sources, strict=True)), beam=width, **options)
        hypotheses = [result.hypotheses[0] for result in results]
        written = written or _written_language(translator.config, results)
        systems.append(system := _System([each.text for each in hypotheses], references, bleu, data.questions))
        if memory is not None:
            system.scores["memory"] = memory_scores(hypotheses, references, system.bleu, system.chrf)
        if terms is not None:
            system.scores["terms"] = term_use(
                translator._model, terms, patterns, sources, system.hypotheses, references
            )
        for fault, affected in faults.items():
            notes += _note(affected, fault + whose)
    if any(config.model.front_end == "whisper" for config in configs):
        for system in systems:
            system.score_normalized(references, written)
        notes.append(describe_normalization(written))
    notes += _resource_caveats(systems[0].scores.get("memory"), systems[0].scores.get("terms"))
    notes += _caveats(configs, beams, sources, systems[0].hypotheses, references, bleu, bool(tokenize))

    comparison = None if against is None else _compare(*systems)
    return Evaluation(len(kept), beams[0], against=comparison, notes=tuple(notes), **systems[0].scores)


class _System:
    """One model's translations of the test set, with their scores."""

    def __init__(
        self, hypotheses: Sequence[str], references: Sequence[str], bleu: BLEU, questions: Sequence[Question]
    ) -> None:
        self.hypotheses = hypotheses
        self.bleu = bleu_statistics(bleu, hypotheses, references)
        self.chrf = chrf_statistics(hypotheses, references)
        self.scores: dict[str, Any] = {
            "bleu": bootstrap(self.bleu),
            "chrf": bootstrap(self.chrf),
            "exact_match": metrics.exact_match(hypotheses, references),
            "wer": metrics.word_error_rate(hypotheses, references),
            "cer": metrics.character_error_rate(hypotheses, references),
            **metrics.rouge(hypotheses, references)._asdict(),
        }
        self.f1 = self._score_answers(questions) if questions else None

    def score_normalized(self, references: Sequence[str], language: str | None) -> None:
        """Whisper writes capitals, punctuation and digits, whatever a corpus does."""
        texts = normalize(self.hypotheses, language), normalize(references, language)
        self.scores |= {
            "exact_match": metrics.exact_match(*texts),
            "wer": metrics.word_error_rate(*texts),
            "cer": metrics.character_error_rate(*texts),
        }

    def _score_answers(self, questions: Sequence[Question]) -> Statistics:
        scores = score_answers(self.hypotheses, questions)
        f1, pairs = f1_statistics(scores, questions), list(zip(scores, questions, strict=True))
        self.scores |= {
            "exact_match": mean_scores(scores).exact_match,
            "f1": bootstrap(f1),
            "answerable": mean_scores([score for score, question in pairs if question.answers]),
            "unanswerable": mean_scores([score for score, question in pairs if not question.answers]),
        }
        return f1


def _written_language(config: ModelConfig, results: Sequence[Translation]) -> str | None:
    """Of Whisper's transcripts: the one that it was given, or else the one that most of the speech is in."""
    if config.model.front_end != "whisper":
        return None
    if config.langs and config.langs[1].lower() != DETECT:
        return language_of(config.langs[1])
    return most_spoken(results)


def _compare(first: _System, other: _System) -> Comparison:
    return Comparison(
        bleu_p=approximate_randomization(first.bleu, other.bleu),
        chrf_p=approximate_randomization(first.chrf, other.chrf),
        f1_p=approximate_randomization(first.f1, other.f1) if first.f1 and other.f1 else None,
        differing=sum(a != b for a, b in zip(first.hypotheses, other.hypotheses, strict=True)),
        **other.scores,
    )


def _translate(
    model: Translator, sources: dict[int, str], **options: Any
) -> tuple[list[Translation], dict[str, list[int]]]:
    """The translations, and for each thing that went wrong the numbers of its pairs. These replace the warnings."""
    config, limit = model.config, model.config.model.max_positions
    refused = set()
    kind = config.source_kind
    if config.task == "other" and kind.is_text:  # never split; the corpus has checked its own recordings
        refused = {number for number, source in sources.items() if not kind.fits(source, model.tokenizer, limit)}
    texts = ("" if number in refused else source for number, source in sources.items())
    results = dict(zip(sources, model.quiet().stream(texts, **options), strict=True))
    too_long = [number for number, result in results.items() if result.split or number in refused]
    capped = [number for number, result in results.items() if result.hypotheses[0].capped]
    warned = [number for number, result in results.items() if set(result.hypotheses[0].warnings) - {"length_cap"}]
    fate = "translated in pieces" if config.task == "translation" else "answered with nothing"
    return list(results.values()), {
        f"Longer than {limit} tokens, and so {fate}": too_long,
        "Translated up to the length cap": capped,
        "Translated with a warning": warned,
    }


def _answer(
    model: Translator, questions: Sequence[Question], beam: int
) -> tuple[list[Translation], dict[str, list[int]]]:
    """As `_translate`."""
    results = list(answering.answer_questions(model, questions, beam))
    too_long = [number for number, result in enumerate(results, 1) if result.split]
    capped = [number for number, result in enumerate(results, 1) if result.hypotheses[0].capped]
    return results, {
        f"Longer than {model.config.model.max_positions} tokens, and so read in windows": too_long,
        "Answered up to the length cap": capped,
    }


def _caveats(
    configs: Sequence[ModelConfig],
    beams: Sequence[int],
    sources: Sequence[str],
    hypotheses: Sequence[str],
    references: Sequence[str],
    bleu: BLEU,
    tokenizer_was_chosen: bool,
) -> Iterator[str]:
    """Why the scores may mislead."""
    is_translation = configs[0].task == "translation"
    like_sources, like_references = (metrics.chrf(hypotheses[:200], side[:200]) for side in (sources, references))
    if is_translation and like_sources > 2 * like_references:
        yield "The translations resemble the sources more than the references. Is the corpus the other way round?"
    if len({tuple(map(language_of, config.langs)) for config in configs if config.langs}) > 1:
        yield "The two models were trained on different languages, or in different directions."
    if len(set(beams)) > 1:
        yield f"Each model searched with its own beam, {beams[0]} and {beams[1]}. --beam sets one for both."
    if not isinstance(sources[0], Question) and all(
        len(bleu.tokenizer(reference).split()) < 4 for reference in references
    ):
        yield "No reference has four tokens, so even perfect output has a BLEU of 0. Go by chrF."
    look_tokenized = 2 * sum(reference.endswith(" .") for reference in references) > len(references)
    if is_translation and look_tokenized and not tokenizer_was_chosen:
        yield "The references look tokenised. Published scores on such text use --tokenize none."


def _resource_caveats(memory: MemoryScores | None, terms: TermUse | None) -> Iterator[str]:
    if memory and not memory.new.pairs:
        yield "The memory holds every source of this corpus, so these scores say nothing of the model."
    elif memory and memory.exact.pairs:
        pairs = memory.exact.pairs + memory.new.pairs
        yield (
            f"The memory answered {memory.exact.pairs:,} of {pairs:,} pairs by itself. "
            "Judge the model by the scores of the new ones."
        )
    if terms and not terms.found:
        yield "No source has a term of the glossary. Is it the other way round?"


def _note(numbers: list[int], what: str) -> list[str]:
    noun = "pair" if len(numbers) == 1 else "pairs"
    return [f"{what}: {noun} {some(list(map(str, numbers)), 8)}."] if numbers else []
