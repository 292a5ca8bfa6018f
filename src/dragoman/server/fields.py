"""A request's fields, from JSON, a form or the query string, each checked as it is asked for."""

import json
from dataclasses import dataclass
from typing import Any
from urllib.parse import parse_qsl

from starlette.formparsers import MultiPartException, MultiPartParser
from starlette.requests import Request

from dragoman.errors import DragomanError
from dragoman.server.limits import Limits
from dragoman.text.lines import SURROGATE

_MOST_FIELDS = 2000


@dataclass(frozen=True)
class Upload:
    name: str
    data: bytes


@dataclass(frozen=True)
class Fields:
    values: dict[str, Any]
    is_json: bool

    def text(self, name: str, default: str | None = None) -> str:
        """A field that is null or empty counts as missing."""
        value = self.values.get(name)
        if value not in (None, "", []):
            return checked_text(value, name)
        if default is None:
            raise DragomanError(f"The request has no {name}. Add that field.")
        return default

    def texts(self, limits: Limits) -> list[str]:
        """The field q, which in JSON may be a list."""
        value = self.values.get("q")
        if not (value and isinstance(value, list)):
            text = self.text("q")
            # A browser's form ends its lines with CRLF.
            texts = [text if self.is_json else text.replace("\r\n", "\n").removesuffix("\n")]
        elif len(value) > limits.batch:
            raise DragomanError(f"q has {len(value):,} texts, and the limit is {limits.batch:,}. Send them in parts.")
        else:
            texts = [checked_text(item, f"Item {number} of q") for number, item in enumerate(value, 1)]
        if (longest := max(map(len, texts))) > limits.characters:
            raise DragomanError(
                f"A text has {longest:,} characters, and the limit is {limits.characters:,}. "
                "Send it in parts, or as a file."
            )
        return texts

    def count(self, name: str, most: int) -> int:
        """0 if it is missing or negative."""
        value = self.values.get(name) or 0
        try:
            number = int(value)
        except (TypeError, ValueError, OverflowError):
            number = None
        if number is None or not (isinstance(value, str) or number == value):
            raise DragomanError(f"{name} must be a whole number.")
        if number > most:
            raise DragomanError(f"{name} is over the limit of {most}. Ask for fewer.")
        return max(number, 0)

    def encoding(self, name: str) -> str | None:
        if not (encoding := self.text(name, "").strip()):
            return None
        try:
            "a".encode(encoding)
        except (LookupError, ValueError):
            raise DragomanError(
                f"{name} takes the name of a text encoding, such as cp1252 or gb18030, not {encoding[:40]!r}."
            ) from None
        return encoding

    def flag(self, name: str) -> bool:
        value = self.values.get(name) or False
        word = str(value).strip().lower() if isinstance(value, str | int) else None
        if word not in ("true", "1", "false", "0"):
            raise DragomanError(f"{name} must be true or false.")
        return word in ("true", "1")


def checked_text(value: object, name: str) -> str:
    if not isinstance(value, str):
        raise DragomanError(f"{name} must be a string.")
    if not value.isascii() and (broken := SURROGATE.search(value)):
        raise DragomanError(f"{name} holds {broken[0]!r}, which is half a character. Check where it was cut.")
    return value


async def read_fields(request: Request) -> Fields:
    """With JSON only the body counts. Otherwise a field's first value does, and the query string comes first."""
    kind = request.headers.get("content-type", "").partition(";")[0].strip().lower()
    if kind == "application/json" or kind.endswith("+json"):
        return Fields(_json(await request.body()), True)
    pairs: list[tuple[str, Any]] = _form(request.scope["query_string"])
    if kind == "multipart/form-data":
        pairs += await _multipart(request)
    elif (body := await request.body()).startswith(b"{") or (body and not (kind.endswith("urlencoded") or pairs)):
        raise DragomanError("The body is not a form. If it is JSON, add the header Content-Type: application/json.")
    elif kind.endswith("urlencoded"):
        pairs += _form(body)
    return Fields(dict(reversed(pairs)), False)


def _json(body: bytes) -> dict[str, Any]:
    try:
        values = json.loads(body)
    except RecursionError:
        raise DragomanError("The JSON is nested too deeply. No field needs more than a list of lists.") from None
    except ValueError as error:
        raise DragomanError(f"The body is not valid JSON: {error}.") from None
    if not isinstance(values, dict):
        raise DragomanError('The JSON must be an object, such as {"q": "Hello", "source": "en", "target": "de"}.')
    return values


def _form(data: bytes) -> list[tuple[str, Any]]:
    """Starlette's parser would take the unescaped UTF-8 that curl sends for Latin-1."""
    try:
        return parse_qsl(data.decode(), keep_blank_values=True, errors="strict", max_num_fields=_MOST_FIELDS)
    except UnicodeError:
        raise DragomanError("The form is not in UTF-8. Send it in that encoding.") from None
    except ValueError:
        raise DragomanError(f"The form has over {_MOST_FIELDS:,} fields. Write each & in a text as %26.") from None


async def _multipart(request: Request) -> list[tuple[str, Any]]:
    # The body's own limit bounds each part. Held in memory, a user's file never reaches the disk.
    parser = MultiPartParser(request.headers, request.stream(), max_files=8, max_fields=100, max_part_size=2**62)
    parser.spool_max_size = 0
    try:
        form = await parser.parse()
    except MultiPartException as error:
        raise DragomanError(f"The form cannot be read. {error.message}") from None
    try:
        return [
            (name, value if isinstance(value, str) else Upload(value.filename or "", await value.read()))
            for name, value in form.multi_items()
        ]
    finally:
        await form.close()
