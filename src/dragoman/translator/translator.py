"""The public interface: a loaded model, behind methods that take text."""

import functools
import logging
import math
import os
from collections.abc import Callable, Container, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias, Unpack, overload

from dragoman.config.search import SearchKeywords, SearchOptions
from dragoman.config.validation import checked
from dragoman.engines.engine import Engine
from dragoman.engines.loading import load_engine
from dragoman.errors import DragomanError
from dragoman.sources import SourceKind, Text, encode_targets
from dragoman.storage.folder import ModelConfig, PathLike, read_config, read_tokenizer
from dragoman.text.passage import Passage
from dragoman.text.patterns import compile_patterns
from dragoman.text.tokenizer import Tokenizer
from dragoman.translator.directions import check_direction, directed
from dragoman.translator.pipeline import Pipeline
from dragoman.translator.results import PairScore, Translation
from dragoman.translator.state import Model, Options
from dragoman.translator.streaming import LINES, live_windows, translate_passages, translate_texts, windows
from dragoman.translator.warnings import reported

if TYPE_CHECKING:
    import re

    import torch

    from dragoman.memory import Memory
    from dragoman.nn.models import Build
    from dragoman.text.glossary import Glossary

MAX_PREFIX = 5000  # characters
_KEPT_DIRECTIONS = 256

_search_options = functools.lru_cache(16, typed=True)(SearchOptions)  # which check themselves, slowly

Texts = PathLike | Iterable[PathLike]
Terms: TypeAlias = "PathLike | Mapping[str, str] | Iterable[tuple[str, str]] | Glossary | None"

Memories: TypeAlias = "PathLike | Iterable[PathLike] | Memory | None"


class Keywords(SearchKeywords, total=False):
    langs: Sequence[str] | None
    memory: Memories
    glossary: Terms
    protect: "str | re.Pattern[str] | Iterable[str | re.Pattern[str]] | None"
    verbatim: bool


def _ignore(message: str) -> None:
    """Unlike a lambda, it can be pickled."""


class Translator:
    """Translates and scores text. `warn` is told of each text that was split or has warnings.

    The keywords are `langs` (the source's language and the target's, for a model that has many),
    `memory` (a translation memory: one or more files, or a `Memory`), `glossary` (a file, a mapping
    or pairs of terms), `protect` (regular expressions for what must be copied), `verbatim`, and those of the search:
    `beam` (by default the model's own, 5 for ours; 1 is greedy) or `sample=True` with
    `temperature`, `top_k`, `top_p` and `seed`. For a speech model, each text is the path of a recording.
    """

    def __init__(
        self,
        engine: Engine,
        tokenizer: Tokenizer,
        config: ModelConfig,
        warn: Callable[[str], None] = _ignore,
        output_tokens: Container[int] | None = None,
        folder: Path | None = None,
    ) -> None:
        self.engine, self.tokenizer, self.config, self.folder, self._warn = engine, tokenizer, config, folder, warn
        self.output_tokens = range(len(tokenizer)) if output_tokens is None else output_tokens
        self._model = Model(engine, tokenizer, config, self.output_tokens, folder)
        self._directions: dict[tuple[str, ...], Translator] = {}

    @overload
    def translate(self, texts: PathLike, **keywords: Unpack[Keywords]) -> str: ...  # type: ignore[overload-overlap]
    @overload
    def translate(self, texts: Iterable[PathLike], **keywords: Unpack[Keywords]) -> list[str]: ...
    @checked
    def translate(self, texts: Texts, **keywords: Unpack[Keywords]) -> str | list[str]:
        """The translation of each text, or of a single string."""
        translations = [result.text for result in self._stream(texts, self._pipeline(keywords))]
        return translations[0] if isinstance(texts, str | os.PathLike) else translations

    @checked
    def hypotheses(
        self,
        texts: Texts,
        *,
        n_best: int = 1,
        details: bool = False,
        prefix: str | Sequence[str] | None = None,
        **keywords: Unpack[Keywords],
    ) -> list[Translation]:
        """Up to `n_best` distinct translations of each text, or that many samples, with their scores.

        With `details`, each comes with its `segments`: confidences, word alignments and warnings. Each translation
        begins with `prefix`, which is one string or one for each text.
        """
        pipeline = self._pipeline(keywords, n_best, scored=True, details=details)
        if prefix is None:
            return list(self._stream(texts, pipeline))
        sources = list(_strings(texts, self._model.source_kind))
        prefixes = [prefix] * len(sources) if isinstance(prefix, str) else prefix
        if len(prefixes) != len(sources):
            raise DragomanError(f"There are {len(sources)} texts but {len(prefixes)} prefixes.", "Pair them up.")
        if max(map(len, prefixes), default=0) > MAX_PREFIX:
            raise DragomanError(
                f"A prefix has more than {MAX_PREFIX:,} characters.", "Translate fewer sentences at once."
            )
        return list(self._stream(sources, pipeline, prefixes=prefixes))

    @checked
    def stream(
        self, texts: Texts, *, n_best: int = 1, live: bool = False, details: bool = False, **keywords: Unpack[Keywords]
    ) -> Iterator[Translation]:
        """Like `hypotheses`, but lazy: in order and in bounded memory, however many texts there are.

        With `live`, a thread reads `texts`, and whatever has arrived is answered without waiting for more.
        """
        return self._stream(texts, self._pipeline(keywords, n_best, scored=True, details=details), live)

    @checked
    def translate_file(
        self,
        source: PathLike,
        output: PathLike,
        *,
        format: str | None = None,
        encoding: str | None = None,
        force: bool = False,
        **keywords: Unpack[Keywords],
    ) -> None:
        """Translate a document and keep its form. The output appears only when it is whole, and is never the source.

        `output` may be a folder. It takes `force` to replace a file that is write-protected, that holds approved
        translations which the source lacks, or that an empty source would empty.
        """
        from dragoman.translator.documents import translate_file

        if not self._model.source_kind.is_text:
            raise DragomanError("A speech model reads recordings, not documents.", "Give their paths to translate.")
        if self.config.multilingual and keywords.get("langs") is None:
            from dragoman.translator.stated_languages import of_documents

            keywords["langs"] = of_documents([Path(source)], format, encoding, self.config)
        terms = keywords.get("glossary")
        glossary = terms if isinstance(terms, str | os.PathLike) else None
        translate_file(self._pipeline(keywords), Path(source), output, format, encoding, force, glossary, self._warn)

    @checked
    def answer(self, question: str, paragraph: str, *, beam: int | None = None) -> str:
        """A reading comprehension model's answer, by default a greedy one. A long paragraph is read in windows."""
        from dragoman.formats.common.units import tidy
        from dragoman.text.questions import Question
        from dragoman.translator.answering import BEAM, answer_questions

        asked = Question(tidy(paragraph), tidy(question))
        if not (asked.paragraph and asked.question):
            raise DragomanError("The question or its paragraph is blank.", "Give both.")
        [result] = answer_questions(self, [asked], BEAM if beam is None else beam)
        for note in result.hypotheses[0].notes:
            self._warn(note)
        return result.text

    @checked
    def score(self, sources: Texts, targets: Iterable[str], *, langs: Sequence[str] | None = None) -> list[PairScore]:
        """How likely the model finds each target, given its source."""
        if langs is not None:
            return self.in_direction(langs).score(sources, targets)
        check_direction(self.config)
        texts, targets = list(_strings(sources, self._model.source_kind)), list(_strings(targets, Text()))
        if len(texts) != len(targets):
            raise DragomanError(f"There are {len(texts)} sources but {len(targets)} targets.", "Pair them up.")
        starts = range(0, len(texts), LINES)
        return [score for i in starts for score in self._score(texts[i : i + LINES], targets[i : i + LINES])]

    def translate_passages(
        self, passages: Sequence[Passage], lines: bool = False, details: bool = False, **keywords: Unpack[Keywords]
    ) -> list[Passage]:
        """Internal: a TranslatePassages. `lines` says that the passages are those of a text file."""
        return translate_passages(
            self._pipeline(keywords, scored=details, details=details), passages, lines, self._warn
        )

    def in_direction(self, langs: Sequence[str] | None) -> "Translator":
        """Internal: the same, for these languages. It shares the engine, so it costs next to nothing."""
        if langs is None:
            return self
        if (translator := self._directions.get(tuple(langs))) is None:
            config, tokenizer = directed(self.config, self.tokenizer, langs)
            translator = Translator(self.engine, tokenizer, config, self._warn, self.output_tokens, self.folder)
            if len(self._directions) >= _KEPT_DIRECTIONS:
                self._directions.clear()
            self._directions[tuple(langs)] = translator
        return translator

    def quiet(self) -> "Translator":
        """Internal: the same, but it warns nobody."""
        return Translator(self.engine, self.tokenizer, self.config, _ignore, self.output_tokens, self.folder)

    def with_engine(self, engine: Engine) -> "Translator":
        """Internal: the same, on another engine for this model, such as a scheduler around its own."""
        return Translator(engine, self.tokenizer, self.config, self._warn, self.output_tokens, self.folder)

    def _pipeline(self, keywords: Keywords, n_best: int = 1, scored: bool = False, details: bool = False) -> Pipeline:
        search: dict[str, Any] = dict(keywords)
        langs = search.pop("langs", None)
        if langs is None and self.config.multilingual and not self.config.langs and search.get("memory") is not None:
            from dragoman.translator.memories import memory_for
            from dragoman.translator.stated_languages import of_memory

            search["memory"] = memory_for(search["memory"], self._model, self._warn)
            langs = of_memory(search["memory"])
        model = self.in_direction(langs)._model
        check_direction(model.config)
        verbatim = search.pop("verbatim", False) or self.config.task != "translation"
        terms, memory = search.pop("glossary", None), search.pop("memory", None)
        patterns = compile_patterns(search.pop("protect", None))
        options = _search_options(n_best=n_best, **search)
        if (terms is not None or patterns) and verbatim:
            why = "--verbatim" if self.config.task == "translation" else "a model for --task other"
            what = "--protect" if terms is None else "a glossary"
            raise DragomanError(f"With {why} the input is never altered, so {what} cannot work.", "Leave it out.")
        glossary = open_glossary(terms, model.config.langs)
        if memory is not None:
            from dragoman.translator.memories import memory_for

            memory = memory_for(memory, model, self._warn)
        return Pipeline(model, Options(options, scored, details, verbatim, glossary, patterns, memory))

    def _stream(
        self, texts: Texts, pipeline: Pipeline, live: bool = False, prefixes: Iterable[str] = ()
    ) -> Iterator[Translation]:
        sources = _strings(texts, self._model.source_kind)
        batches = live_windows(sources) if live else windows(sources)
        return reported(translate_texts(pipeline, batches, prefixes=prefixes), self._warn, self._model.limit)

    def _score(self, sources: list[str], targets: list[str]) -> Iterator[PairScore]:
        tokenizer, limit, opening = self.tokenizer, self._model.limit, self._model.source_kind.opening
        score, most = self.engine.score, f"{limit} tokens"
        if self.config.model.front_end == "whisper":
            from dragoman.translator.transcribing import PROMPT_TOKENS, Transcriber

            score, limit = Transcriber(self._model, self._pipeline({}).options).score, limit - PROMPT_TOKENS
            most = f"one window or {limit} tokens"
        inputs = self._model.source_kind.encode(sources, tokenizer, limit)
        # A piece that no training target had is spelt from smaller ones, as the model would have to.
        encoded = encode_targets(targets, tokenizer, limit, opening)
        spelt = (tokenizer.respell(ids or (), self.output_tokens) for ids in encoded)
        pairs = [
            (source, tuple(target)) if source and 0 < len(target) <= limit else None
            for source, target in zip(inputs, spelt, strict=True)
        ]
        fit = [pair for pair in pairs if pair]
        totals = score([source for source, _ in fit], [target for _, target in fit])
        if opening:  # the language is given, so its token has no part in the probability
            given = self.engine.score([source for source, _ in fit], [opening] * len(fit))
            totals = [total - part for total, part in zip(totals, given, strict=True)]
        values = iter(totals)
        for pair in pairs:
            if not pair:
                yield PairScore(math.nan, 0, f"a side is longer than {most}")
            elif (value := next(values)) == -math.inf:
                yield PairScore(value, len(pair[1]), "the target has a character that the model may not write")
            else:
                yield PairScore(value, len(pair[1]))


@checked
def load(
    folder: PathLike,
    *,
    threads: int | None = None,
    device: "str | torch.device" = "cpu",
    engine: str = "auto",
    precision: str | None = None,
    model: "Build | None" = None,
    langs: Sequence[str] | None = None,
) -> Translator:
    """Open a model folder. Warnings go to the logger called "dragoman".

    The `engine` is "native", "torch", or "auto" for the native one wherever it can serve. Its `precision` is
    "int8" unless "float32" is asked for. For a model of your own, `model` is the function that `train` was given.
    `langs` sets the direction of a model that has many, for the calls that name none.
    """
    config, tokenizer = directed(read_config(folder), read_tokenizer(folder), langs)
    warn = logging.getLogger("dragoman").warning
    loaded, output_tokens = load_engine(folder, config.model, threads, str(device), engine, precision, warn, model)
    return Translator(loaded, tokenizer, config, warn, output_tokens, Path(folder).resolve())


def open_glossary(terms: Terms, langs: tuple[str, str] | None, encoding: str | None = None) -> "Glossary | None":
    if terms is None:
        return None
    from dragoman.text.glossary import Glossary

    if isinstance(terms, Glossary):
        return terms
    if isinstance(terms, str | os.PathLike):
        from dragoman.corpus.glossary import read_glossary

        return Glossary(read_glossary(os.fspath(terms), langs, encoding))
    if not isinstance(terms, Iterable):
        raise DragomanError(f"A glossary is a file, a mapping or a list of pairs, not {terms!r:.40}.")
    return Glossary(terms)


def _strings(texts: Texts, kind: SourceKind) -> Iterator[str]:
    for number, value in enumerate([texts] if isinstance(texts, str | bytes | os.PathLike) else texts, 1):
        if (text := kind.from_python(value)) is None:
            raise DragomanError(f"Text {number} is {type(value).__name__}, not str: {value!r:.40}.")
        yield text
