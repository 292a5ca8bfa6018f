"""SQuAD's layout: articles of paragraphs with their questions, or Hugging Face's records of one question each."""

import json
import re
from collections.abc import Iterator
from typing import Any

from dragoman.errors import DragomanError
from dragoman.formats.common.units import tidy
from dragoman.text.encodings import decode, encoding_of
from dragoman.text.lines import SURROGATE
from dragoman.text.questions import Question

EXTENSIONS = (".json", ".jsonl", ".ndjson")
START = 1_000_000
"""The bytes by which a file is known."""

_QUESTIONS = re.compile(r'"qas"\s*:\s*\[')
_FIELDS = [re.compile(rf'"{name}"\s*:') for name in ("context", "question", "answers")]
_NEXT_VALUE = re.compile(r"[^\s\ufeff]")
_DECODER = json.JSONDecoder(parse_int=str, parse_float=str, strict=False)  # a year may be typed as a number
_ADVICE = 'A question is like {"context": "It left at noon.", "question": "When?", "answers": [{"text": "noon"}]}.'


def is_squad(start: bytes, encoding: str | None) -> bool:
    text = start.decode(encoding_of(start[:4], encoding), "replace")
    return bool(_QUESTIONS.search(text)) or all(field.search(text) for field in _FIELDS)


def read_questions(data: bytes, name: str, encoding: str | None) -> Iterator[Question]:
    """In the order of the file. A fault is placed by the question's number, since a file is often one line."""
    count = 0
    try:
        for value in _values(decode(data, encoding_of(data[:4], encoding), name), name):
            for title, context, record in _records(value):
                yield Question(context, _text(record, "question"), _answers(record), title)
                count += 1
    except _LayoutError as error:
        raise DragomanError(f"{name}, at question {count + 1:,}: {error}.", _ADVICE) from None


class _LayoutError(Exception):
    pass


def _values(text: str, name: str) -> Iterator[object]:
    """One JSON document, or one after another."""
    end = 0
    while start := _NEXT_VALUE.search(text, end):
        try:
            value, end = _DECODER.raw_decode(text, start.start())
        except json.JSONDecodeError as error:
            fault = f"{error.msg.removesuffix(' at')} at character {error.colno}"
            raise DragomanError(
                f"{name}, line {error.lineno}, is not JSON ({fault}).",
                "Mend it, or fetch it again if it was cut short.",
            ) from None
        except RecursionError:
            raise DragomanError(f"{name} is nested too deeply.", _ADVICE) from None
        yield value


def _records(value: object) -> Iterator[tuple[str, str, object]]:
    """The title, the paragraph and the record of each question."""
    items = _list(value, "data") if _has(value, "data") else value if isinstance(value, list) else [value]
    for item in items:
        title = _text(item, "title") if _has(item, "title") else ""
        for paragraph in _list(item, "paragraphs") if _has(item, "paragraphs") else [item]:
            context = _text(paragraph, "context")
            for record in _list(paragraph, "qas") if _has(paragraph, "qas") else [paragraph]:
                yield title, context, record


def _answers(record: object) -> list[str]:
    """SQuAD lists objects with a `text`; Hugging Face has one object, with a list of them."""
    if not _has(record, "answers") and _has(record, "is_impossible") and _field(record, "is_impossible") is True:
        return []
    answers = _field(record, "answers")
    found = _list(answers, "text") if isinstance(answers, dict) else _list(record, "answers")
    texts = (_text(answer if isinstance(answer, dict) else {"text": answer}, "text") for answer in found)
    return list(dict.fromkeys(filter(None, texts)))


def _has(value: object, key: str) -> bool:
    return isinstance(value, dict) and value.get(key) is not None


def _field(value: Any, key: str) -> object:
    if not _has(value, key):
        raise _LayoutError(f"the field {key!r} is missing")
    return value[key]


def _list(value: object, key: str) -> list[object]:
    if not isinstance(found := _field(value, key), list):
        raise _LayoutError(f"the field {key!r} is not a list")
    return found


def _text(value: object, key: str) -> str:
    if not isinstance(found := _field(value, key), str):
        raise _LayoutError(f"the field {key!r} is not a string")
    if broken := SURROGATE.search(found):
        raise _LayoutError(f"the field {key!r} holds {broken[0]!r}, which is half a character")
    return tidy(found)
