"""The subword tokenizer: SentencePiece BPE with byte fallback, so that it loses nothing."""

import io
import random
import re
import unicodedata
from collections import Counter
from collections.abc import Container, Iterable, Mapping, Sequence
from itertools import chain

from dragoman.errors import DragomanError
from dragoman.text.lines import SURROGATE
from dragoman.text.tokenizer import EOS, SPACE_MARK, UNK, Tokenizer, check_characters

LONGEST_PIECE = 16
"""The most characters that one token stands for."""

SAMPLE_CHARACTERS = 4_000_000
"""What a vocabulary is learnt from at most, unless it is a large one."""

BASE_VOCAB_SIZE = 3 + 256 + 1  # the special tokens, the bytes and the space
PLACEHOLDER_PIECES = tuple("\x10\x11\x12\x13\x14\x15")
"""The placeholders: control characters, so each is a token in every vocabulary, and no text needs them."""

# The trainer gives the first five a meaning of its own, and line endings belong in no piece.
_ALWAYS_BYTES = f"\0\t\u2047\u2585{SPACE_MARK}\r\n"
_MIN_FREQUENCY = 1 / 500_000  # a character with less than this share of the text gets no piece
_MIN_COUNT = 5  # of a merged piece, in distinct texts
_MIN_MERGES = 200  # kept however small the corpus is
_LONGEST_WORD = 3  # characters of a script without spaces, as a rule
_MIN_BATCH = 64  # texts
_SAMPLE_LINE = 1000  # at four bytes a character, under the trainer's limit of 4,192 bytes


class BpeTokenizer(Tokenizer):
    """Turns text into token ids and back. `decode(encode(texts))` is the NFC form of `texts`."""

    longest_piece = LONGEST_PIECE

    def __init__(self, proto: bytes) -> None:
        from sentencepiece import SentencePieceProcessor  # which T5 and the like do without

        self.proto = proto
        self._texts: dict[int, str] = {}  # of the pieces that have been decoded
        self._model = SentencePieceProcessor(num_threads=1)
        try:
            self._model.LoadFromSerializedProto(proto)
            # The options follow the pieces in the file, so a cut one can load and then lose text.
            intact = self.decode(self.encode([" ，\t "])) == [" ，\t "]
        except (RuntimeError, ValueError, OSError):
            intact = False
        if not intact:
            raise DragomanError("The tokenizer is damaged.", "Copy the model folder again, or train anew.")

    @classmethod
    def learn(cls, texts: Sequence[str], size: int) -> "BpeTokenizer":
        """Learn at most `size` pieces. The same texts always give the same bytes."""
        if size < BASE_VOCAB_SIZE:
            raise DragomanError(
                f"A vocabulary of {size} cannot hold the 256 bytes, the space and the 3 special tokens.",
                f"Set vocab_size to {BASE_VOCAB_SIZE} or more.",
            )
        sample = _sample(texts, size)
        alphabet = _alphabet(sample)[: size - BASE_VOCAB_SIZE]
        # No piece reaches across a space, so one stands in for each character that is left to the bytes.
        text = re.sub(f"[^ {re.escape(alphabet)}]", " ", " ".join(sample))
        words = Counter(text.split(" "))
        tokenizer = cls(_train(words, size))
        merges = [piece for piece in tokenizer.pieces(range(BASE_VOCAB_SIZE - 1, len(tokenizer))) if len(piece) > 1]
        rare = _rare_merges(merges, words)
        rare = len(merges) - _merges_before_a_sentence(merges[: len(merges) - rare], text)
        return cls(_without_merges(tokenizer.proto, len(merges) - rare, len(merges))) if rare else tokenizer

    def __len__(self) -> int:
        return self._model.get_piece_size()

    def encode(self, texts: Sequence[str]) -> list[list[int]]:
        texts = [unicodedata.normalize("NFC", text) for text in texts]
        check_characters(texts)
        # A literal space mark would come back as a space, but its bytes come back as itself. A line feed,
        # always one token, holds its place meanwhile.
        sequences = self._encode([text.replace(SPACE_MARK, "\n") for text in texts])
        return [
            self._restore_marks(ids, text) if SPACE_MARK in text else ids
            for ids, text in zip(sequences, texts, strict=True)
        ]

    def _encode(self, texts: list[str]) -> list[list[int]]:
        """No piece reaches across a space, so among many texts each word need be cut only once."""
        if len(texts) < _MIN_BATCH:  # for a list, the library starts a thread
            return list(map(self._model.encode, texts))
        split = [text.split(" ") if text else [] for text in texts]
        words = list(set(chain.from_iterable(split)))
        ids = dict(zip(words, self._model.encode(words), strict=True)) | {"": [self._model.piece_to_id(SPACE_MARK)]}
        return [list(chain.from_iterable(map(ids.__getitem__, some))) for some in split]

    def encode_words(self, words: list[str]) -> list[list[int]]:
        """A text's ids are those of the words between its spaces, where an empty word is a space."""
        text = " ".join(words)
        if SPACE_MARK in text or SURROGATE.search(text) or not unicodedata.is_normalized("NFC", text):
            sequences = self.encode(words)
        else:
            sequences = self._model.encode(words)
        return [ids or [self._model.piece_to_id(SPACE_MARK)] for ids in sequences]

    def decode(self, sequences: Iterable[Sequence[int]]) -> list[str]:
        """The text of each sequence. Special tokens write nothing; bytes that spell nothing write U+FFFD."""
        return list(map(self._decode, sequences))

    def _decode(self, ids: Sequence[int]) -> str:
        """The library takes ten times as long as joining the pieces, so it is asked only where there are bytes."""
        if not len(ids) or min(ids) < BASE_VOCAB_SIZE - 1:
            return self._model.decode([int(token) for token in ids if token > EOS])
        try:
            return "".join(map(self._texts.__getitem__, ids)).removeprefix(" ")
        except KeyError:
            new = [token for token in ids if token not in self._texts]
            self._texts.update(zip(new, (piece.replace(SPACE_MARK, " ") for piece in self.pieces(new)), strict=True))
            return self._decode(ids)

    def pieces(self, ids: Sequence[int]) -> list[str]:
        return [self._model.id_to_piece(int(token)) for token in ids]

    def knows(self, character: str) -> bool:
        check_characters([character])
        # A vocabulary with no room for merges may have had none for every letter. Its model reads those as bytes.
        cramped = len(self) == BASE_VOCAB_SIZE or len(self._model.id_to_piece(BASE_VOCAB_SIZE - 1)) == 1
        has_piece = self._model.piece_to_id(character) != UNK
        return character == " " or (character not in _ALWAYS_BYTES and (has_piece or (cramped and character.isalpha())))

    def respell(self, ids: Sequence[int], allowed: Container[int]) -> list[int]:
        return [part for token in ids for part in ([token] if token in allowed else self._parts(token, allowed))]

    def adapted(self, sources: Sequence[str], targets: Sequence[str]) -> tuple[Tokenizer, list[int]]:
        """Bytes could spell a new letter, but a model learns one piece far sooner."""
        new = [letter for letter in _alphabet(_sample([*sources, *targets])) if self._model.piece_to_id(letter) == UNK]
        # To append to a protocol buffer's list is to append its bytes. Both the list and a piece's text are field 1.
        pieces = (bytes([10, len(text) + 2, 10, len(text)]) + text for text in map(str.encode, new))
        return BpeTokenizer(self.proto + b"".join(pieces)), list(range(len(self), len(self) + len(new)))

    def _parts(self, token: int, allowed: Container[int]) -> list[int]:
        """The fewest allowed tokens that spell this one, or else itself."""
        piece = "" if token < BASE_VOCAB_SIZE - 1 else self._model.id_to_piece(token)
        spellings: dict[int, list[int]] = {0: []}  # of each beginning of the piece, by its length
        for end in range(1, len(piece) + 1):
            lasts = ((start, self._model.piece_to_id(piece[start:end])) for start in spellings)
            if ways := [[*spellings[start], last] for start, last in lasts if last != UNK and last in allowed]:
                spellings[end] = min(ways, key=len)
        return spellings.get(len(piece)) or [token]

    def _restore_marks(self, ids: list[int], text: str) -> list[int]:
        originals = iter(re.findall(f"[\n{SPACE_MARK}]", text))
        [line_feed] = self._bytes("\n")
        restored: list[int] = []
        for token in ids:
            restored += self._bytes(next(originals)) if token == line_feed else [token]
        return restored

    def _bytes(self, character: str) -> list[int]:
        return [self._model.piece_to_id(f"<0x{byte:02X}>") for byte in character.encode()]


def sample_characters(size: int) -> int:
    """Enough for the last of so many pieces to be met a few times. Four million give some 17,000."""
    return round(SAMPLE_CHARACTERS * min(max(size / 16_000, 1), 2) ** 2)


def min_vocab_size(texts: Sequence[str]) -> int:
    """The size that holds the special tokens, the bytes and each character that earns a piece: no merges."""
    return BASE_VOCAB_SIZE + len(_alphabet(_sample(texts)))


def _train(words: Mapping[str, int], size: int) -> bytes:
    """From the count of each word, which spares the trainer most of its reading."""
    from sentencepiece import SentencePieceTrainer

    proto, lines = io.BytesIO(), (f"{word}\t{count}" for word, count in words.items() if word)
    SentencePieceTrainer.train(
        sentence_iterator=iter([" \t1", *lines]),  # the lone space keeps the input from being empty
        input_format="tsv",
        model_writer=proto,
        model_type="bpe",
        vocab_size=size,
        hard_vocab_limit=False,
        max_sentencepiece_length=LONGEST_PIECE,
        character_coverage=1.0,
        byte_fallback=True,
        normalization_rule_name="identity",
        remove_extra_whitespaces=False,
        num_threads=1,
        minloglevel=2,
    )
    return proto.getvalue()


def _without_merges(proto: bytes, first: int, end: int) -> bytes:
    """Without the last merges, it is the vocabulary that a smaller size would have given. They follow the bytes."""
    from sentencepiece.sentencepiece_model_pb2 import ModelProto

    model = ModelProto.FromString(proto)
    del model.pieces[BASE_VOCAB_SIZE - 1 + first : BASE_VOCAB_SIZE - 1 + end]
    model.trainer_spec.vocab_size = len(model.pieces)
    return model.SerializeToString()


def _rare_merges(merges: Sequence[str], words: Mapping[str, int]) -> int:
    """How many of the last merges are too rare to keep. BPE makes them in order, the commonest first.

    In repetitive text without spaces they are whole sentences, from which a model learns nothing about new ones.
    """
    text = "".join((SPACE_MARK + word) * min(count, _MIN_COUNT) for word, count in words.items())
    # Only the first rare one tells: once every word is whole, the trainer adds parts of words, which are common.
    stride = len(merges) // 100 + 1
    for index in range(_MIN_MERGES, len(merges), stride):
        if text.count(merges[index]) < _MIN_COUNT:
            return len(merges) - max(_MIN_MERGES, index - stride + 1)
    return 0


def _merges_before_a_sentence(merges: Sequence[str], text: str) -> int:
    """How many come before the first that spells a rare clause whole. The model's folder must hold no sentence.

    It takes a script without spaces, and so few texts that even the _MIN_MERGES are too many.
    """
    import regex

    from dragoman.text.words import is_unspaced

    pieces = (piece.lstrip(SPACE_MARK) for piece in merges)
    long = [
        (index, piece) for index, piece in enumerate(pieces) if len(piece) > _LONGEST_WORD and is_unspaced(piece[0])
    ]
    clauses = set(regex.split(r"[\s\p{P}]+", text)) if long else set()
    return next((index for index, piece in long if piece in clauses and text.count(piece) < _MIN_COUNT), len(merges))


def _sample(texts: Sequence[str], size: int = 0) -> list[str]:
    """The beginnings of the distinct texts, or of a fixed random choice of them that bounds the time to learn."""
    texts = list(dict.fromkeys(texts))
    characters = sum(min(len(text), _SAMPLE_LINE) for text in texts)
    if characters > (most := sample_characters(size)):
        chosen = random.Random(0).sample(range(len(texts)), len(texts) * most // characters)
        texts = [texts[index] for index in chosen]
    return [unicodedata.normalize("NFC", text[:_SAMPLE_LINE]) for text in texts]


def _alphabet(texts: Sequence[str]) -> str:
    """The characters, other than the space, that earn a piece: the commonest first."""
    import numpy as np

    points = np.frombuffer("".join(texts).encode("utf-32-le", "ignore"), "<u4")
    characters = np.flatnonzero(counts := np.bincount(points))
    counts = counts[characters]
    order = np.argsort(-counts, kind="stable")
    common = map(chr, characters[order][counts[order] >= _MIN_FREQUENCY * len(points)])
    return "".join(character for character in common if character not in " " + _ALWAYS_BYTES)
