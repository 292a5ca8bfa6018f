"""The tokenizers of pretrained models, under Dragoman's numbering: UNK, BOS and EOS first, then the rest in order."""

import base64
import copy
import json
import re
from abc import abstractmethod
from array import array
from bisect import bisect_left
from collections.abc import Collection, Iterable, Sequence
from functools import cached_property
from itertools import chain, filterfalse
from typing import Any

from dragoman.errors import DragomanError
from dragoman.text.lines import harmless
from dragoman.text.tokenizer import BOS, EOS, SPACE_MARK, UNK, Tokenizer, check_characters
from dragoman.text.unigram import open_pipeline

PRETRAINED_PLACEHOLDERS = tuple(f"X{number}" for number in range(1, 10))
"""A pretrained model copies what looks like the name of a product."""

LANGUAGE_TAG = re.compile(r"\s*(>>[^\s<>]+<<)[^\S\r\n]*")
_LANGUAGE_CODE = re.compile(">>[a-z]{2,3}(_[A-Za-z]+)*<<")
_SPACE_BEFORE = re.compile(r" ([.?!,]|n't|'m|'s|'ve|'re)| (') ")
_PATHS = frozenset({"input", "model_prefix", "seed_sentencepieces_file", "normalization_rule_tsv"})
_NEW_SCORE = -30.0  # of an added letter: as unlikely as a piece can be, since nothing else spells it


class _OurIds:
    """The inverse of `ImportedTokenizer.order`. A dict would take a hundred bytes a piece."""

    def __init__(self, specials: Sequence[int], size: int) -> None:
        self._specials, self._sorted, self._size = specials, sorted(specials), size

    def get(self, theirs: int, default: int) -> int:
        if theirs in self._specials:
            return self._specials.index(theirs)
        return theirs + len(self._sorted) - bisect_left(self._sorted, theirs) if 0 <= theirs < self._size else default

    def __getitem__(self, theirs: int) -> int:
        if (ours := self.get(theirs, -1)) < 0:
            raise KeyError(theirs)
        return ours


class ImportedTokenizer(Tokenizer):
    """`record` is the stored form. Its ids are the original model's, and `order` gives that id for each of ours.

    Every kind has `size`, and `specials`: the ids of UNK, BOS and EOS. `prefix` goes before each source.
    A multilingual model's has `controls`: the ids of its languages, padding and the like, which no text is cut into.
    """

    def __init__(self, record: dict[str, Any], prefix: str) -> None:
        self.record, self.prefix = record, prefix
        specials = record["specials"]
        self.order = array("i", chain(specials, filterfalse(specials.__contains__, range(record["size"]))))
        if len(specials) != EOS + 1 or len(self.order) != record["size"]:
            raise ValueError("the special tokens must be three rows of the table")
        self._our_ids = _OurIds(specials, record["size"])
        self._controls = frozenset(self._our_ids[theirs] for theirs in record.get("controls", ()))
        self.needs_direction = bool(self._controls)

    # What follows is made on first use, since a command that translates one line may need none of it.
    @cached_property
    def proto(self) -> bytes:  # type: ignore[override]
        return json.dumps(self.record, ensure_ascii=False, separators=(",", ":")).encode()

    @cached_property
    def longest_piece(self) -> int:  # type: ignore[override]
        return max(map(len, self._pieces))

    @cached_property
    def _pieces(self) -> list[str]:
        names = self._original_pieces()
        return [names.get(theirs, f"<row{theirs}>") for theirs in self.order]

    @cached_property
    def _ids(self) -> dict[str, int]:
        """The decoder's start and the end are no text, so text that looks like them is spelt out."""
        return {name: ours for ours, name in enumerate(self._pieces) if ours > EOS and ours not in self._controls}

    @cached_property
    def tag_ids(self) -> frozenset[int]:
        return self._controls | {self._ids[tag] for tag in self.tags}

    def __len__(self) -> int:
        return len(self.order)

    def encode(self, texts: Sequence[str]) -> list[list[int]]:
        check_characters(texts)
        return self._encode(list(map(self._prefixed, texts)), target=False)

    def encode_targets(self, texts: Sequence[str]) -> list[list[int]]:
        check_characters(texts)
        return self._encode(texts, target=True)

    def pieces(self, ids: Sequence[int]) -> list[str]:
        return [self._pieces[token] for token in ids]

    def knows(self, character: str) -> bool:
        check_characters([character])
        return UNK not in self._encode([character], target=False)[0]

    def sizes(self, ids: Sequence[int]) -> list[int]:
        return [0 if token in self.tag_ids else size for token, size in zip(ids, super().sizes(ids), strict=True)]

    def with_prefix(self, prefix: str) -> "ImportedTokenizer":
        """It shares all else with this one."""
        other = copy.copy(self)
        other.prefix = prefix
        return other

    @abstractmethod
    def with_control(self, piece: str) -> tuple["ImportedTokenizer", int]:
        """With a token for one more language, and its id. Every other id stays."""

    def _prefixed(self, source: str) -> str:
        return self.prefix + source

    @abstractmethod
    def _original_pieces(self) -> dict[int, str]: ...

    @abstractmethod
    def _encode(self, texts: Sequence[str], target: bool) -> list[list[int]]: ...


class PipelineTokenizer(ImportedTokenizer):
    """T5's, BART's or NLLB's: the JSON text of a tokenizers `pipeline`, and the `opening` tokens before each text.

    With `tidy`, the space before a full stop and the like is taken out of the output, as the original does.
    Pieces of bytes spell anything, so for them fine-tuning records the `letters` that it has shown.
    """

    def __init__(self, record: dict[str, Any], prefix: str = "") -> None:
        super().__init__(record, prefix)
        # So deu_Latn in a text is cut as any word is.
        self._pipeline = open_pipeline(record["pipeline"], cut_special_tokens=self.needs_direction)
        self.opening = [self._our_ids[theirs] for theirs in record["opening"]]
        self._is_byte_level = type(self._pipeline.decoder).__name__ == "ByteLevel"
        self._start = {record["specials"][1]: "<start>"} if record["start_is_new"] else {}

    @property
    def description(self) -> dict[str, Any]:
        """A fresh copy of the pipeline's settings and pieces."""
        return json.loads(self.record["pipeline"])

    def knows(self, character: str) -> bool:
        known = super().knows(character)
        if not self._is_byte_level or character in self.record.get("letters", ""):
            return known
        return len(self._pipeline.encode(character, add_special_tokens=False).ids) == 1

    def sizes(self, ids: Sequence[int]) -> list[int]:
        if not self._is_byte_level:
            return super().sizes(ids)
        return [
            0 if token <= EOS or token in self.opening else len(piece.replace("Ġ", ""))  # Ġ is the byte of a space
            for token, piece in zip(ids, self.pieces(ids), strict=True)
        ]

    def _original_pieces(self) -> dict[int, str]:
        return {theirs: name for name, theirs in self._pipeline.get_vocab().items()} | self._start

    def _encode(self, texts: Sequence[str], target: bool) -> list[list[int]]:
        # One text at a time, since a batch would start the library's own threads.
        encodings = (self._pipeline.encode(text, add_special_tokens=False).ids for text in texts)
        return [self.opening + self._renumber(ids) for ids in encodings]

    @cached_property
    def _no_text(self) -> frozenset[int]:
        """The tokens whose names are spelt out where a text has them."""
        return frozenset({BOS, EOS, *self.opening, *self._controls})

    def _renumber(self, ids: list[int]) -> list[int]:
        ours = [self._our_ids.get(theirs, EOS) for theirs in ids]
        if self._no_text.isdisjoint(ours):
            return ours
        spelt = (self._spell(old) if new in self._no_text else [new] for old, new in zip(ids, ours, strict=True))
        return list(chain.from_iterable(spelt))

    def _spell(self, theirs: int) -> list[int]:
        return [self._ids.get(character, UNK) for character in self._pipeline.id_to_token(theirs)]

    def decode(self, sequences: Iterable[Sequence[int]]) -> list[str]:
        kept = (
            [self.order[token] for token in ids if token > EOS and token not in self._controls] for ids in sequences
        )
        texts = list(map(self._pipeline.decode, kept))
        return [_SPACE_BEFORE.sub(r"\1\2", text) for text in texts] if self.record["tidy"] else texts

    def adapted(self, sources: Sequence[str], targets: Sequence[str]) -> tuple[Tokenizer, list[int]]:
        from dragoman.text.charsmap import without_rules_for

        record, pipeline, added = dict(self.record), self.description, list[int]()
        record["tidy"] = False  # the new targets say where spaces go
        if self._is_byte_level:
            record["letters"] = "".join(_characters([record.get("letters", ""), *sources]))
        elif pipeline["model"]["type"] in ("Unigram", "BPE") and not pipeline["model"].get("byte_fallback"):
            for step in charsmap_steps(pipeline):
                rules = without_rules_for(base64.b64decode(step["precompiled_charsmap"]), _characters(targets))
                step["precompiled_charsmap"] = base64.b64encode(rules).decode()
            record["pipeline"] = json.dumps(pipeline, ensure_ascii=False)
            letters = set(PipelineTokenizer(record)._letters([self.prefix, *sources, *targets])) - self._ids.keys()
            added = self._append(pipeline, sorted(letters))
            record["size"] = max([record["size"], *(row + 1 for row in added)])
            record["pipeline"] = json.dumps(pipeline, ensure_ascii=False)
        adapted = PipelineTokenizer(record, self.prefix)
        return adapted, [adapted._our_ids[row] for row in added]

    def with_control(self, piece: str) -> tuple[ImportedTokenizer, int]:
        pipeline = self.description
        [row] = self._append(pipeline, [piece])
        flags = dict.fromkeys(("single_word", "lstrip", "rstrip", "normalized"), False)
        pipeline["added_tokens"].append({"id": row, "content": piece, "special": True, **flags})
        changes = {
            "size": max(self.record["size"], row + 1),
            "controls": [*self.record["controls"], row],
            "pipeline": json.dumps(pipeline, ensure_ascii=False),
        }
        grown = PipelineTokenizer(self.record | changes, self.prefix)
        return grown, grown._our_ids[row]

    def _append(self, pipeline: dict[str, Any], pieces: Sequence[str]) -> list[int]:
        """Give each piece the next free row. The library numbers by place, so the rows between must be listed too."""
        vocabulary, rows = pipeline["model"]["vocab"], []
        taken = {token["id"] for token in pipeline["added_tokens"]} | set(self.record["specials"])

        def append(piece: str) -> None:
            if isinstance(vocabulary, dict):  # BPE's, where Unigram has a list
                vocabulary[piece] = len(vocabulary)
            else:
                vocabulary.append([piece, _NEW_SCORE])

        for piece in pieces:
            while (row := len(vocabulary)) in taken:
                name = self._pipeline.id_to_token(row) or self._start.get(row, f"<row{row}>")
                append(f"<row{row}>" if isinstance(vocabulary, dict) and name in vocabulary else name)
            rows.append(row)
            append(piece)
        return rows

    def _letters(self, texts: Sequence[str]) -> str:
        """As the pieces meet them: normalised, and with the spaces marked."""
        normalizer, splitter = self._pipeline.normalizer, self._pipeline.pre_tokenizer
        text = " ".join(_characters(texts))
        text = normalizer.normalize_str(text) if normalizer else text
        return "".join(word for word, _ in splitter.pre_tokenize_str(text)) if splitter else text


class MarianTokenizer(ImportedTokenizer):
    """Marian's or M2M100's: the `source`'s SentencePiece model, any other for the `target`, and `pieces` by id."""

    def __init__(self, record: dict[str, Any], prefix: str = "") -> None:
        from sentencepiece import SentencePieceProcessor  # which a pipeline does without

        self.protos = [base64.b64decode(record.get(side, record["source"])) for side in ("source", "target")]
        models = {proto: SentencePieceProcessor(model_proto=proto, num_threads=1) for proto in set(self.protos)}
        self._sides = [models[proto] for proto in self.protos]
        self._listed = dict(enumerate(record["pieces"]))
        super().__init__(record, prefix)

    def _original_pieces(self) -> dict[int, str]:
        return self._listed

    @cached_property
    def tags(self) -> list[str]:
        return [name for name in self._ids if name.startswith(">>") and LANGUAGE_TAG.fullmatch(name)]

    def split_tag(self, text: str) -> tuple[str, str]:
        tag, rest = self._split_known_tag(text)
        if not tag and (unknown := LANGUAGE_TAG.match(text)) and self.tags:
            # With a tag of its own the model needs none, and so >>ja<< may as well be a word in quotation marks.
            has_own_tag = bool(self._split_known_tag(self.prefix)[0])
            if _LANGUAGE_CODE.fullmatch(unknown[1]) and not has_own_tag:
                offered = harmless(" ".join(self.tags), 300)
                raise DragomanError(f"This model has no language tag {unknown[1]}.", f"Use one of {offered}.")
        return tag, rest

    def _split_known_tag(self, text: str) -> tuple[str, str]:
        if (tag := LANGUAGE_TAG.match(text)) and tag[1] in self._ids:
            return tag[0], text[tag.end() :]
        return "", text

    def _prefixed(self, source: str) -> str:
        """A source's own tag takes the place of the prefix's."""
        tag, rest = self._split_known_tag(source)
        return tag + self._split_known_tag(self.prefix)[1] + rest if tag else self.prefix + source

    def _segment(self, text: str, target: bool) -> list[str]:
        tag, rest = ("", text) if target else self._split_known_tag(text)
        pieces = self._sides[1 if target else 0].encode(rest, out_type=str)
        return [tag.strip(), *pieces] if tag else pieces

    def _encode(self, texts: Sequence[str], target: bool) -> list[list[int]]:
        return [[self._ids.get(piece, UNK) for piece in self._segment(text, target)] for text in texts]

    def decode(self, sequences: Iterable[Sequence[int]]) -> list[str]:
        # A piece that the target's model lacks comes through as it is, with its space mark.
        pieces = (self.pieces([i for i in ids if i > EOS and i not in self.tag_ids]) for ids in sequences)
        texts = (self._sides[1].decode_pieces(some) if some else "" for some in pieces)
        return [text.replace(SPACE_MARK, " ").strip() for text in texts]

    def adapted(self, sources: Sequence[str], targets: Sequence[str]) -> tuple[Tokenizer, list[int]]:
        from sentencepiece import SentencePieceProcessor
        from sentencepiece.sentencepiece_model_pb2 import ModelProto

        from dragoman.text.charsmap import without_rules_for

        if self.needs_direction:  # either language may be on either side
            sources = targets = [*sources, *targets]
        record, sides = dict(self.record), (list(map(self._prefixed, sources)), targets)
        for name, texts, proto in zip(("source", "target"), sides, self.protos, strict=True):
            model, characters = ModelProto.FromString(proto), _characters(texts)
            if name == "target":
                spec = model.normalizer_spec
                spec.precompiled_charsmap = without_rules_for(spec.precompiled_charsmap, characters)
            side = SentencePieceProcessor(model_proto=model.SerializeToString())
            spelt = "" if model.trainer_spec.byte_fallback else " ".join(characters)  # bytes spell any letter
            letters = set("".join(side.encode(spelt, out_type=str)))
            for letter in sorted(letter for letter in letters if side.is_unknown(side.piece_to_id(letter))):
                model.pieces.add(piece=letter, score=_NEW_SCORE)
            record[name] = base64.b64encode(model.SerializeToString()).decode()
        wider = MarianTokenizer(record)
        used = {piece for text in sides[0] for piece in wider._segment(text, target=False)}
        used |= {piece for text in targets for piece in wider._segment(text, target=True)}
        record["pieces"] = [*record["pieces"], *sorted(used - set(self._pieces))]
        record["size"] = len(record["pieces"])
        return MarianTokenizer(record, self.prefix), list(range(len(self), record["size"]))

    def with_control(self, piece: str) -> tuple[ImportedTokenizer, int]:
        record, row = self.record, len(self)
        changes = {"size": row + 1, "pieces": [*record["pieces"], piece], "controls": [*record["controls"], row]}
        return MarianTokenizer(record | changes, self.prefix), row

    def without_origins(self) -> "MarianTokenizer":
        """A SentencePiece model records the paths of the files that it was made from, and may keep some sentences."""
        from sentencepiece.sentencepiece_model_pb2 import ModelProto

        record = dict(self.record)
        for side in record.keys() & {"source", "target"}:
            model = ModelProto.FromString(base64.b64decode(record[side]))
            model.DiscardUnknownFields()  # such as the sentences of its self-test, which the library no longer runs
            for spec in (model.trainer_spec, model.normalizer_spec, model.denormalizer_spec):
                for name in _PATHS.intersection(field.name for field, _ in spec.ListFields()):
                    spec.ClearField(name)
            record[side] = base64.b64encode(model.SerializeToString()).decode()
        return MarianTokenizer(record, self.prefix)


def tagged_language(prefix: str) -> str | None:
    """The language that a prefix's tag asks for: zh-Hans for >>cmn_Hans<<. One that is not known keeps its code."""
    if not (tag := LANGUAGE_TAG.match(prefix)):
        return None
    from dragoman.text.languages import language_tag  # whose locale data is slow to load

    code = tag[1].strip("<>")
    return language_tag(code) or code.replace("_", "-")


def tag_for_language(language: str, tags: Collection[str]) -> str | None:
    """The tag, such as >>cmn_Hans<<, for the language's very variety if there is one, or else its usual script."""
    from dragoman.text.languages import language_of, language_tag, likely_script

    wanted, base = language_tag(language) or language, language_of(language)
    for variety in (wanted, f"{base}-{likely_script(wanted)}", base):
        if found := [tag for tag in tags if tagged_language(tag) == variety]:
            return found[0]
    return None


def _characters(texts: Sequence[str]) -> list[str]:
    return sorted(set(chain.from_iterable(texts)))


def charsmap_steps(pipeline: dict[str, Any]) -> list[dict[str, Any]]:
    """The steps of a pipeline's normaliser that hold SentencePiece's rules."""
    normalizer = pipeline["normalizer"] or {}
    return [step for step in normalizer.get("normalizers", [normalizer]) if step.get("type") == "Precompiled"]


def read_imported(proto: bytes, prefix: str) -> ImportedTokenizer:
    try:
        record = json.loads(proto)
        if record["kind"] == "whisper":
            from dragoman.text.whisper import WhisperTokenizer

            return WhisperTokenizer(record, prefix)
        return {"pipeline": PipelineTokenizer, "marian": MarianTokenizer}[record["kind"]](record, prefix)
    except (ValueError, KeyError, TypeError, AttributeError, OverflowError, RuntimeError, RecursionError):
        raise DragomanError("The tokenizer is damaged.", "Copy the model folder again, or import it anew.") from None
