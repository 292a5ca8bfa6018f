"""Whisper's tokenizer: byte-level BPE, and after it the tokens that name a language, a task or a time."""

from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import Any, NamedTuple

from dragoman.errors import DragomanError
from dragoman.text.imported import PipelineTokenizer
from dragoman.text.lines import harmless
from dragoman.text.tokenizer import BOS, EOS, UNK, Tokenizer, check_characters

DETECT = "auto"

_RENAMED = {"jw": "jv"}  # Whisper's code for Javanese was withdrawn from ISO 639
_SPOKEN_AS = {"nb": "no", "fil": "tl", "cmn": "zh"}


class Direction(NamedTuple):
    spoken: str | None  # None if it is to be detected
    translates: bool  # into English


class WhisperTokenizer(PipelineTokenizer):
    """A target is a language, the `task`, and then the text, in which each timed segment stands between two timestamps.

    `languages` has each language's token, and is empty for an English-only model.
    """

    def __init__(self, record: dict[str, Any], prefix: str = "") -> None:
        super().__init__(record, prefix)
        self._translate, self._transcribe = self._special("translate"), self._special("transcribe")
        self.no_timestamps = self._special("notimestamps")
        self.no_speech, self.first_timestamp = self.no_timestamps - 1, self.no_timestamps + 1
        self._first_control = self._our_ids[record["specials"][BOS] + 1]
        self.controls = (UNK, BOS, *range(self._first_control, self.first_timestamp))
        named = range(self._first_control, self._translate) if record["multilingual"] else ()
        codes = {self._pipeline.id_to_token(self.order[token]).strip("<|>"): token for token in named}
        renamed = _RENAMED | record.get("renamed", {})
        self.languages = {renamed.get(code, code): token for code, token in codes.items()}

    def _special(self, name: str) -> int:
        return self._our_ids[self._pipeline.token_to_id(f"<|{name}|>")]

    def with_language(self, code: str, in_place_of: str) -> "WhisperTokenizer":
        """The same, with another language for that one's token."""
        own = self.pieces([self.languages[in_place_of]])[0].strip("<|>")
        return WhisperTokenizer(self.record | {"renamed": self.record.get("renamed", {}) | {own: code}})

    def language_for(self, label: str) -> str | None:
        """Its code for a label such as de, pt-BR, deu or German, if it knows that language."""
        known = self.languages or ["en"]
        if (code := _RENAMED.get(label, label)) in known:
            return code
        from dragoman.text.languages import language_of  # whose locale data is slow to load

        code = language_of(label)
        return code if (code := _SPOKEN_AS.get(code, code)) in known else None

    def direction(self, langs: Sequence[str] | None) -> Direction:
        """What `--langs` asks of Whisper. Without them it detects the language, and writes in it."""
        spoken, written = (None if label.lower() == DETECT else self._known(label) for label in langs or [DETECT] * 2)
        if not self.languages:
            return Direction("en", translates=False)
        if written not in (spoken, "en", None):
            raise DragomanError(
                f"Whisper writes the language that is spoken, or English, and not {written} for {spoken or DETECT}.",
                f"For speech in that language give --langs {written} {written}, or else translate the transcript.",
            )
        return Direction(spoken, translates=written == "en" and spoken != "en")

    def _known(self, label: str) -> str:
        if not (code := self.language_for(label)):
            known = " ".join(sorted(self.languages)) or "English alone"
            raise DragomanError(f"This model does not know the language {harmless(label, 40)}.", f"It knows {known}.")
        return code

    def task(self, translates: bool, timed: bool) -> tuple[int, ...]:
        """The tokens that follow the language's."""
        task = [self._translate if translates else self._transcribe] if self.languages else []
        return (*task,) if timed else (*task, self.no_timestamps)

    def is_text(self, token: int) -> bool:
        return token < self._first_control

    def encode_words(self, texts: Sequence[str]) -> list[list[int]]:
        """Each text just as it is."""
        check_characters(texts)
        return self._encode(texts, target=True)

    def encode_targets(self, texts: Sequence[str]) -> list[list[int]]:
        """Whisper writes a space before its first word too."""
        return self.encode_words([f" {text.strip()}" if text.strip() else "" for text in texts])

    @cached_property
    def _no_text(self) -> frozenset[int]:
        return frozenset({*range(EOS + 1), *range(self._first_control, len(self))})

    def decode(self, sequences: Iterable[Sequence[int]]) -> list[str]:
        return [text.strip() for text in self.decode_words(sequences)]

    def decode_words(self, sequences: Iterable[Sequence[int]]) -> list[str]:
        """With the space that a text begins with, by which parts are joined. Chinese, for one, has none."""
        return super().decode(list(filter(self.is_text, ids)) for ids in sequences)

    def sizes(self, ids: Sequence[int]) -> list[int]:
        return [size if self.is_text(token) else 0 for token, size in zip(ids, super().sizes(ids), strict=True)]

    def adapted(self, sources: Sequence[str], targets: Sequence[str]) -> tuple[Tokenizer, list[int]]:
        return self, []
