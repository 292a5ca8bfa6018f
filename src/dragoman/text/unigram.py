"""A pipeline of the tokenizers library whose model is Unigram (Kudo 2018), with that one step in Python.

The library keeps its pieces in a trie of hash tables, which takes a kilobyte a piece: more than half as much as
t5-small's weights in int8. It still normalises, splits and decodes here, and the tests hold the result against its own.
"""

import json
import math
from array import array
from typing import Any, NamedTuple

from dragoman.errors import import_extra

_UNKNOWN_PENALTY = 10.0  # below the least likely piece
_CACHED_WORDS, _LONGEST_CACHED = 50_000, 40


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
    """What PipelineTokenizer uses of the library's `Tokenizer`."""

    def __init__(self, description: dict[str, Any], cut_special_tokens: bool) -> None:
        model, added = description["model"], description["added_tokens"]
        self._pieces: list[str] = [piece for piece, _ in model["vocab"]]
        self._scores = array("d", (score for _, score in model["vocab"]))
        self._ids = dict(zip(self._pieces, range(len(self._pieces)), strict=True))
        self._longest = max(map(len, self._pieces))
        self._unknown, self._unknown_score = model["unk_id"], min(self._scores) - _UNKNOWN_PENALTY
        if self._unknown not in range(len(self._pieces)):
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
        return self._added.get(token, self._pieces[token] if token < len(self._pieces) else None)

    def get_vocab(self) -> dict[str, int]:
        return self._ids | {piece: token for token, piece in self._added.items()}

    def _segment(self, word: str) -> list[int]:
        """The likeliest cut, by Viterbi's algorithm. Of two as likely, the one with the longer last piece wins."""
        ids, scores, unknown = self._ids, self._scores, self._unknown
        totals, last = [0.0] + [-math.inf] * len(word), [(0, unknown)] * (len(word) + 1)
        for start in range(len(word)):
            if word[start] not in ids and (total := totals[start] + self._unknown_score) > totals[start + 1]:
                totals[start + 1], last[start + 1] = total, (start, unknown)
            for end in range(start + 1, min(start + self._longest, len(word)) + 1):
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
            if len(self._cache) >= _CACHED_WORDS:
                self._cache.clear()
            self._cache[word] = cut
        return cut
