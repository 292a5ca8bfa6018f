"""The tokenizer interface: what Dragoman needs of its own BPE, and of a pretrained model's tokenizer."""

from abc import ABC, abstractmethod
from collections.abc import Container, Iterable, Sequence
from functools import cached_property

from dragoman.errors import DragomanError
from dragoman.text.lines import SURROGATE

UNK, BOS, EOS = 0, 1, 2
"""The same in every vocabulary. BOS is what the decoder starts from."""

SPACE_MARK = "\u2581"
"""How SentencePiece writes a space."""


class Tokenizer(ABC):
    proto: bytes  # its stored form
    longest_piece: int  # the most characters that one token stands for
    needs_direction = False  # its model is multilingual, so each sentence must be given its languages' tokens

    @cached_property
    def tags(self) -> list[str]:
        """The language tags, such as >>deu<<, which are read and never written. Most models have none."""
        return []

    @cached_property
    def tag_ids(self) -> frozenset[int]:
        """Those of the tags, or of a multilingual model's languages and its like. They spell nothing."""
        return frozenset()

    @abstractmethod
    def __len__(self) -> int: ...

    @abstractmethod
    def encode(self, texts: Sequence[str]) -> list[list[int]]:
        """The ids of each source, without EOS."""

    def split_tag(self, text: str) -> tuple[str, str]:
        """The language tag that opens a text, with the spaces around it, and the rest.

        The tag tells a multilingual model what to write, so each sentence is to be encoded as `tag + sentence`.
        """
        return "", text

    def encode_targets(self, texts: Sequence[str]) -> list[list[int]]:
        """The ids of each target, without BOS or EOS."""
        return self.encode(texts)

    @abstractmethod
    def decode(self, sequences: Iterable[Sequence[int]]) -> list[str]:
        """The text of each target. Special tokens and language tags write nothing."""

    @abstractmethod
    def pieces(self, ids: Sequence[int]) -> list[str]:
        """The name of each token, such as `▁the` or `<0xE2>`."""

    @abstractmethod
    def knows(self, character: str) -> bool:
        """Whether the text that it was made from had this character, as far as can be told."""

    def sizes(self, ids: Sequence[int]) -> list[int]:
        """How many bytes of UTF-8 each token spells, spaces aside. UNK counts as one."""
        return [_size(token, piece) for token, piece in zip(ids, self.pieces(ids), strict=True)]

    def respell(self, ids: Sequence[int], allowed: Container[int]) -> list[int]:
        """The same text, with each token that is not allowed cut into allowed ones, where that can be done."""
        return list(ids)

    def adapted(self, sources: Sequence[str], targets: Sequence[str]) -> tuple["Tokenizer", list[int]]:
        """Vocabulary extension: a tokenizer that spells these texts and keeps every id; and its new pieces' ids."""
        return self, []


def _size(token: int, piece: str) -> int:
    if token in (BOS, EOS):
        return 0
    text = piece.replace(SPACE_MARK, "")
    return 1 if token == UNK or text.startswith("<0x") else len(text.encode())


def check_characters(texts: Iterable[str]) -> None:
    for text in texts:
        if not text.isascii() and (broken := SURROGATE.search(text)):
            raise DragomanError(
                f"The text {text[:40]!r} holds {broken[0]!r}, which is no character.", "Check its decoding."
            )
