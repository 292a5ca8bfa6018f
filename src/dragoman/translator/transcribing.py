"""Long-form transcription with Whisper: the pipeline for recordings of any length.

A recording is cut at its pauses into windows. No window is conditioned on the text before it, so many are searched at
once, and an error cannot spread. One that loops, stops early or mistakes the language is searched again.
"""

import math
import secrets
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from datetime import timedelta
from itertools import islice
from typing import NamedTuple

from dragoman.audio.recordings import Recording
from dragoman.audio.whisper_features import POSITIONS_A_SECOND, RATE, SILENT_END, window_frames
from dragoman.audio.windows import Window, cut_windows, windows_without_speech
from dragoman.config.generation import GenerationConfig
from dragoman.config.search import Greedy
from dragoman.engines.engine import Detection, Output, Source
from dragoman.errors import DragomanError
from dragoman.sources import Input
from dragoman.text.lines import one_line
from dragoman.text.whisper import WhisperTokenizer
from dragoman.translator.repetition import runs
from dragoman.translator.results import Hypothesis, TimedSegment, Transcript
from dragoman.translator.state import Model, Options
from dragoman.translator.warnings import QAWarning

PROMPT_TOKENS = 3
"""The most that are forced before the text: the language, the task, and the one that turns off timestamps."""

_GROUP = 32  # windows of a recording that vote on its language together
_BATCH_SECONDS, _BATCH_WINDOWS = 600, 256
_TIMED_SECONDS = 8  # a shorter window is one segment, whose times are those of its sound
_SHORTEST_HALVED = 4  # seconds
_LEAST_REST = POSITIONS_A_SECOND  # of activity that no segment covers, to be searched again
_FAINT = 10 ** (-25 / 10)  # 25 dB below the loudest of a window, where the model may pass over a voice
_SPARE_TOKENS, _TOKENS_A_SECOND = 24, 24  # the cap. English takes about 4 a second, and scripts spelt in bytes far more
_LOOP_TIMES, _LOOP_TOKENS = 3, 12  # a repetition with fewer of either is believed
_SURE_LANGUAGE, _SURE_SECONDS = 0.9, 5  # a window with both keeps its own language, whatever the recording's
_DOUBTFUL_LANGUAGE = 0.5
_NO_SPEECH, _LEAST_SCORE = 0.6, -1.0  # a probability, and a log-probability per token: those of Radford et al.
_FEWEST_TOKENS_A_SECOND = 1  # of sound, in speech

_Span = tuple[int, int, list[int]]  # a segment's start and end in its window, and its tokens


@dataclass
class _Progress:
    """What is known of one recording so far."""

    source: str
    seconds: Counter[str] = field(default_factory=Counter)  # of speech in each language, as detected
    votes: dict[str, float] = field(default_factory=dict)  # the same, times the model's certainty
    passages: list["_Passage"] = field(default_factory=list)


class _Task(NamedTuple):
    recording: _Progress
    window: Window
    language: str | None  # None until it has been detected


class _Passage(NamedTuple):
    """What a segment says. The first of a window has the log-probability of them all."""

    start: int
    text: str  # with the space that joins it to the one before
    segment: TimedSegment
    log_probability: float
    tokens: int


class Transcriber:
    def __init__(self, model: Model, options: Options) -> None:
        assert isinstance(model.tokenizer, WhisperTokenizer)
        if options.search.n_best > 1:
            raise DragomanError("Whisper gives one transcript of a recording.", "Leave out --n-best.")
        self._model, self._options, self._tokenizer = model, options, model.tokenizer
        self._direction = self._tokenizer.direction(model.config.langs)
        self._codes = {token: code for code, token in self._tokenizer.languages.items()}
        self._hallucinated: dict[str, set[str]] = {}

    def run(self, sources: Iterable[str]) -> Iterator[Transcript]:
        """If a recording cannot be read, those before it still come out."""
        batch: list[list[_Task]] = []
        whole: list[_Progress] = []  # the recordings that have been read to their ends
        seconds = count = 0.0

        def finish() -> Iterator[Transcript]:
            self._transcribe(batch)
            transcripts = list(map(self._transcript, whole))
            batch.clear()
            whole.clear()
            return iter(transcripts)

        for recording in map(_Progress, sources):
            windows = self._windows(recording.source)
            while True:
                try:
                    group = [_Task(recording, window, self._direction.spoken) for window in islice(windows, _GROUP)]
                except DragomanError:
                    yield from finish()
                    raise
                batch.append(group)
                seconds, count = seconds + sum(task.window.seconds for task in group), count + len(group)
                if is_whole := len(group) < _GROUP:
                    whole.append(recording)
                if seconds >= _BATCH_SECONDS or count >= _BATCH_WINDOWS:
                    yield from finish()
                    seconds = count = 0
                if is_whole:
                    break
        yield from finish()

    def score(self, sources: Sequence[Input], targets: Sequence[Sequence[int]]) -> list[float]:
        """As an engine's, for one window each. The language and the task are given, and do not count."""
        known, task = self._tokenizer.languages, self._tokenizer.task(self._direction.translates, timed=False)
        languages = (known[self._direction.spoken],) if self._direction.spoken in known else tuple(known.values())

        def forced(texts: Iterable[Sequence[int]]) -> list[Output]:
            given = [
                Source(frames, len(languages[:1]) + len(task) + len(text), prefix=(*task, *text), languages=languages)
                for frames, text in zip(sources, texts, strict=True)
            ]
            generation = GenerationConfig(no_speech=self._tokenizer.no_speech)
            return [output for [output] in self._model.engine.search(given, Greedy(generation=generation))]

        pairs = zip(forced(target[:-1] for target in targets), forced(() for _ in targets), strict=True)
        return [whole.log_probability - _detection(start).forced for whole, start in pairs]

    def _windows(self, source: str) -> Iterator[Window]:
        if source.strip():
            longest = self._model.config.model.longest_source
            yield from cut_windows(Recording.of(source).blocks(RATE), max(longest - SILENT_END, longest // 2))

    def _transcribe(self, groups: Sequence[Sequence[_Task]]) -> None:
        outputs = iter(self._search([task for group in groups for task in group]))
        again = [task for group in groups for task in self._take_first(list(zip(group, outputs, strict=False)))]
        while again:
            found = zip(again, self._search(again), strict=True)
            again = [
                task for tried, output in found if self._has_speech(tried, output) for task in self._take(tried, output)
            ]

    def _take_first(self, found: Sequence[tuple[_Task, Output]]) -> Iterator[_Task]:
        """Of one recording. A few words are often taken for another language, so its windows vote."""
        heard = [
            (task, output, self._language(task, output)) for task, output in found if self._has_speech(task, output)
        ]
        for (recording, window, _), output, language in heard:
            recording.seconds[language] += len(window)
            recording.votes[language] = recording.votes.get(language, 0) + len(window) * _detection(output).language
        for task, output, language in heard:
            usual = max(task.recording.votes, key=task.recording.votes.__getitem__)
            is_sure = _detection(output).language >= _SURE_LANGUAGE and task.window.seconds >= _SURE_SECONDS
            if language == usual or is_sure:
                yield from self._take(task._replace(language=language), output)
            else:
                yield task._replace(language=usual)

    def _has_speech(self, task: _Task, output: Output) -> bool:
        """A single word can have as high a no-speech probability as a beep, so it takes a second sign to drop one."""
        words = list(filter(self._tokenizer.is_text, output.ids))
        letters = _letters(self._tokenizer.decode([words])[0])
        if _detection(output).no_speech < _NO_SPEECH:
            return bool(letters)
        # Speech may end in a loop too. So only what comes before one counts, if the halves will get a second try.
        loop, seconds = _loop_end(words), task.window.active.sum() / POSITIONS_A_SECOND
        is_sparse = len(words[:loop]) < _FEWEST_TOKENS_A_SECOND * (seconds - 1)
        if not letters or is_sparse or _is_unsure(output) or (loop and task.window.seconds < _SHORTEST_HALVED):
            return False
        return letters not in self._hallucinations(self._language(task, output))

    def _hallucinations(self, language: str) -> set[str]:
        """What this model writes where nothing is said, such as "you" or a subtitler's credit."""
        if language not in self._hallucinated:
            tasks = [_Task(_Progress(""), window, language) for window in windows_without_speech()]
            texts = self._tokenizer.decode(output.ids for output in self._search(tasks))
            self._hallucinated[language] = set(map(_letters, texts))
        return self._hallucinated[language]

    def _language(self, task: _Task, output: Output) -> str:
        return task.language or self._codes[output.ids[0]]

    def _search(self, tasks: Sequence[_Task]) -> list[Output]:
        outputs: dict[int, Output] = {}
        for is_timed in (False, True):
            if chosen := [number for number, task in enumerate(tasks) if _is_timed(task.window) == is_timed]:
                first = self._tokenizer.first_timestamp if is_timed else None
                method = self._options.search.method(True, replace(self._model.config.search, first_timestamp=first))
                found = self._model.engine.search([self._source(tasks[number]) for number in chosen], method)
                outputs.update((number, best) for number, (best, *_) in zip(chosen, found, strict=True))
        return [outputs[number] for number in range(len(tasks))]

    def _source(self, task: _Task) -> Source:
        known = self._tokenizer.languages
        return Source(
            window_frames(task.window.samples, self._model.config.model),
            cap=self._cap(task.window),
            seed=self._seed(task.window),
            prefix=self._tokenizer.task(self._direction.translates, _is_timed(task.window)),
            languages=(known[task.language],) if task.language in known else tuple(known.values()),
        )

    def _cap(self, window: Window) -> int:
        most = min(self._model.config.search.max_tokens, self._model.limit - 1)
        return min(_SPARE_TOKENS + math.ceil(_TOKENS_A_SECOND * window.seconds), most)

    def _seed(self, window: Window) -> int:
        seed = self._options.search.seed
        return (secrets.randbits(64) if seed is None else seed + window.start) % 2**64

    def _take(self, task: _Task, output: Output) -> Iterator[_Task]:
        """Keep what is sound of the output, and yield what has to be searched again."""
        window, tokenizer = task.window, self._tokenizer
        words = list(filter(tokenizer.is_text, output.ids))
        is_capped, loop = len(output.ids) >= self._cap(window), _loop_end(words)
        if (is_capped or loop) and window.seconds >= _SHORTEST_HALVED:
            yield from (task._replace(window=half) for half in window.halves() if half.active.any())
            return
        warnings = ["loop_stopped" if loop else "length_cap"] if is_capped else []
        warnings += ["speech_unclear"] if _is_unsure(output) else []
        spans = [(0, len(window), words[: loop if is_capped else None])]
        if _is_timed(window):
            spans = list(self._spans(output.ids, window))
            yield from (task._replace(window=part) for part in _passed_over(window, spans))
        self._keep(task, spans, output, warnings)

    def _spans(self, ids: Sequence[int], window: Window) -> Iterator[_Span]:
        """The last one may have no time to close it. Past the window's end, Whisper repeats itself over the padding."""
        first, start, words = self._tokenizer.first_timestamp, 0, list[int]()
        for token in [*ids, first + len(window)]:
            if self._tokenizer.is_text(token):
                words.append(token)
            elif token >= first:
                time = min(token - first, len(window))
                if words and start < len(window):
                    yield start, time, words
                start, words = time, []

    def _keep(self, task: _Task, spans: Sequence[_Span], output: Output, warnings: Sequence[str]) -> None:
        window, texts = task.window, self._tokenizer.decode_words(words for *_, words in spans)
        log_probability, tokens = _own_log_probability(output), sum(len(words) for *_, words in spans) + 1
        confidence = math.exp(log_probability / len(output.ids))
        for (start, end, _), text in zip(spans, texts, strict=True):
            pauses = [window.nearest_pause(time) if 0 < time < len(window) else time for time in (start, end)]
            times = window.trimmed(*pauses) or (start, end)
            start_seconds, end_seconds = ((window.start + time) / POSITIONS_A_SECOND for time in times)
            place = str(timedelta(seconds=int(start_seconds)))
            notes = tuple(QAWarning(kind, [f"at {place}"]).note for kind in warnings)
            segment = TimedSegment(
                place, one_line(text).strip(), confidence, (), (), (), (), tuple(warnings), notes,
                start=start_seconds, end=end_seconds, language=task.language or "",
            )  # fmt: skip
            task.recording.passages.append(_Passage(window.start + start, text, segment, log_probability, tokens))
            log_probability, tokens = 0.0, 0

    def _transcript(self, recording: _Progress) -> Transcript:
        passages, votes = sorted(recording.passages, key=lambda passage: passage.start), recording.votes
        segments = tuple(passage.segment for passage in passages if passage.segment.text)
        language = max(votes, key=votes.__getitem__) if votes else self._direction.spoken
        own = []
        if not segments and recording.source.strip():
            own.append(QAWarning("no_speech"))
        elif language in votes and votes[language] < _DOUBTFUL_LANGUAGE * recording.seconds[language]:
            own.append(QAWarning("language_unsure", [language]))
        kinds = tuple(dict.fromkeys([*(each.kind for each in own), *(k for each in segments for k in each.warnings)]))
        hypothesis = Hypothesis(
            one_line("".join(passage.text for passage in passages)).strip(),
            sum((passage.log_probability for passage in passages), 0.0),
            sum(passage.tokens for passage in passages),
            capped="length_cap" in kinds,
            warnings=kinds,
            notes=(*(each.note for each in own), *(note for segment in segments for note in segment.notes)),
        )
        return Transcript(recording.source, (hypothesis,), segments=segments, language=language)


def _is_timed(window: Window) -> bool:
    return window.seconds > _TIMED_SECONDS


def _passed_over(window: Window, spans: Sequence[_Span]) -> Iterator[Window]:
    """Whisper may skip a faint voice between loud ones. It may also stop early, and expect a window to begin there."""
    for (start, end, _), following in zip(spans, [*spans[1:], None], strict=False):
        first = pause if (pause := window.nearest_pause(end)) > start else end
        part = window.part(first, window.nearest_pause(following[0]) if following else len(window))
        if part.active.sum() >= _LEAST_REST and (not following or part.power.max() < _FAINT * window.power.max()):
            yield part


def _detection(output: Output) -> Detection:
    assert output.detection
    return output.detection


def _own_log_probability(output: Output) -> float:
    """Of what the model chose to write, without the tokens that were forced."""
    return output.log_probability - _detection(output).forced


def _is_unsure(output: Output) -> bool:
    return _own_log_probability(output) / len(output.ids) < _LEAST_SCORE


def _letters(text: str) -> str:
    return "".join(filter(str.isalnum, text.casefold()))


def _loop_end(words: Sequence[int]) -> int | None:
    """If the tokens loop, the end of the first round."""
    loops = [run for run in runs(words) if run.end - run.start >= max(_LOOP_TIMES * run.period, _LOOP_TOKENS)]
    return min((run.start + run.period for run in loops), default=None)
