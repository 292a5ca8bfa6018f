"""A pipeline of the tokenizers library whose model is Unigram (Kudo 2018), with that one step in Python.

The library keeps its pieces in a trie of hash tables, which takes a kilobyte a piece: more than half as much as
t5-small's weights in int8. It still normalises, splits and decodes here, and the tests hold the result against its own.
Ties fall as in transformers. The library's own JSON reader moves the last bit of some scores, and with it a few ties.
"""

import json
import math
from array import array
from bisect import bisect_left
from itertools import accumulate
from typing import Any, NamedTuple

from dragoman.errors import import_extra

_UNKNOWN_PENALTY = 10.0  # below the least likely piece
_STEM = 3  # characters
_CACHE_SIZE, _LONGEST_CACHED = 50_000, 40  # words or stems; characters


class Encoding(NamedTuple):
    ids: list[int]


def open_pipeline(text: str, cut_special_tokens: bool) -> Any:
    """The library's `Tokenizer` for this JSON, or a `UnigramPipeline` in its place."""
    if '"Unigram"' in text:  # any other's pieces need not be parsed here
        model = (description := json.loads(text))["model"]
        if model.get("type") == "Unigram" and model["unk_id"] is not None and not model.get("byte_fallback"):
            return UnigramPipeline(description, cut_special_tokens)
    return _library_pipeline(text, cut_special_tokens)


def _library_pipeline(text: str, cut_special_tokens: bool) -> Any:
    tokenizers = import_extra("tokenizers", "interop")
    try:
        pipeline = tokenizers.Tokenizer.from_str(text)
    except Exception as error:  # the library raises nothing narrower
        raise ValueError(error) from None
    pipeline.no_truncation()
    pipeline.no_padding()
    pipeline.encode_special_tokens = cut_special_tokens
    return pipeline


class UnigramPipeline:
    """What PipelineTokenizer uses of the library's `Tokenizer`.

    The pieces lie end to end in one string. One gets an object of its own only when a text has its first characters.
    """

    def __init__(self, description: dict[str, Any], cut_special_tokens: bool) -> None:
        model, added = description["model"], description["added_tokens"]
        pieces = [piece for piece, _ in model["vocab"]]
        self._text, self._starts = "".join(pieces), array("i", accumulate(map(len, pieces), initial=0))
        self._scores = array("d", (score for _, score in model["vocab"]))
        self._sorted = array("i", sorted(range(len(pieces)), key=pieces.__getitem__))
        self._ids: dict[str, int] = {}  # of the pieces that have been looked for
        self._longest: dict[str, int] = {}  # of those that begin with each stem
        self._unknown, self._unknown_score = model["unk_id"], min(self._scores) - _UNKNOWN_PENALTY
        if self._unknown not in range(len(pieces)):
            raise ValueError("the unknown token must be a piece")
        self._added: dict[int, str] = {token["id"]: token["content"] for token in added}
        self._special = {token["content"] for token in added if token["special"]}
        self._cache: dict[str, list[int]] = {}

        # A model that knows nothing hands each word back whole, as token 0. The added tokens follow that one.
        blank = {"type": "Unigram", "unk_id": 0, "vocab": [["\0", 0.0]]}
        renumbered = [token | {"id": number} for number, token in enumerate(added, 1)]
        changes = {"model": blank, "added_tokens": renumbered, "post_processor": None}
        self._splitter = steps = _library_pipeline(json.dumps(description | changes), cut_special_tokens)
        self.normalizer, self.pre_tokenizer, self.decoder = steps.normalizer, steps.pre_tokenizer, steps.decoder
        self._added_ids = {steps.token_to_id(piece): token for token, piece in self._added.items()}

    def encode(self, text: str, add_special_tokens: bool) -> Encoding:
        words, ids = self._splitter.encode(text, add_special_tokens=add_special_tokens), []
        for number, word in zip(words.ids, words.tokens, strict=True):
            ids += [self._added_ids[number]] if number else self._cache.get(word) or self._segment(word)
        return Encoding(ids)

    def decode(self, ids: list[int]) -> str:
        pieces = [piece for piece in map(self.id_to_token, ids) if piece is not None and piece not in self._special]
        return self.decoder.decode(pieces) if self.decoder else " ".join(pieces)

    def id_to_token(self, token: int) -> str | None:
        return self._added.get(token, self._piece(token) if token < len(self._scores) else None)

    def get_vocab(self) -> dict[str, int]:
        pieces = {self._piece(token): token for token in range(len(self._scores))}
        return pieces | {piece: token for token, piece in self._added.items()}

    def _piece(self, token: int) -> str:
        return self._text[self._starts[token] : self._starts[token + 1]]

    def _look_for(self, stem: str) -> int:
        """Puts into `_ids` every piece that a text which begins so may begin with. Returns the most characters."""
        longest = 0
        for start in (stem[:length] for length in range(1, len(stem) + 1)):
            for place in range(bisect_left(self._sorted, start, key=self._piece), len(self._sorted)):
                piece = self._piece(token := self._sorted[place])
                if piece[:_STEM] != start:
                    break
                self._ids[piece], longest = token, max(longest, len(piece))
        if len(self._longest) >= _CACHE_SIZE:
            self._longest.clear()
        self._longest[stem] = longest = max(longest, 1)
        return longest

    def _segment(self, word: str) -> list[int]:
        """The likeliest cut, by Viterbi's algorithm. Of two as likely, the one with the longer last piece wins."""
        ids, scores, unknown = self._ids, self._scores, self._unknown
        totals, last = [0.0] + [-math.inf] * len(word), [(0, unknown)] * (len(word) + 1)
        for start in range(len(word)):
            longest = self._longest.get(stem := word[start : start + _STEM]) or self._look_for(stem)
            if word[start] not in ids and (total := totals[start] + self._unknown_score) > totals[start + 1]:
                totals[start + 1], last[start + 1] = total, (start, unknown)
            for end in range(start + 1, min(start + longest, len(word)) + 1):
                token = ids.get(word[start:end])
                if token is not None and (total := totals[start] + scores[token]) > totals[end]:
                    totals[end], last[end] = total, (start, token)
        cut, end = list[int](), len(word)
        while end:
            end, token = last[end]
            if token != unknown or cut[-1:] != [unknown]:  # a run of unknown characters is one token
                cut.append(token)
        cut.reverse()
        if len(word) <= _LONGEST_CACHED:
            if len(self._cache) >= _CACHE_SIZE:
                self._cache.clear()
            self._cache[word] = cut
        return cut
