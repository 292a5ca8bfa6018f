"""The review report, as JSON or as one HTML page that needs no other file."""

import json
import os
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from difflib import SequenceMatcher
from importlib.resources import files
from pathlib import Path
from string import Template
from typing import Any

from dragoman.errors import DragomanError
from dragoman.jobs.review import Review, Row
from dragoman.storage.provenance import today
from dragoman.text.lines import SURROGATE
from dragoman.text.pages import inlined
from dragoman.text.words import split_words
from dragoman.translator.outputs import FilesRead, check_replaceable, has_content, open_output, same_file
from dragoman.translator.records import match_record

_SUFFIXES = (".html", ".htm", ".json")
_GENERATOR = "Dragoman review report"
_SIGNATURE = re.compile(rf'"generator"(?:: | content=)"{_GENERATOR}"'.encode())


def is_report(path: Path) -> bool:
    if path.suffix.lower() in _SUFFIXES and os.path.isfile(path):  # noqa: PTH113
        with suppress(OSError), path.open("rb") as file:
            return bool(_SIGNATURE.search(file.read(300)))
    return False


def check_report(path: Path, files_read: FilesRead, outputs: list[Path | int], force: bool) -> None:
    """Before the work, all that could stop the report from being written after it."""
    if path.suffix.lower() not in _SUFFIXES or os.path.isdir(path):  # noqa: PTH112
        raise DragomanError(f"A report is an HTML or JSON file, which {path} is not.", "End it in .html or .json.")
    files_read.check(path)
    real = os.path.realpath(path)
    if any(same_file(path, each) or (isinstance(each, Path) and os.path.realpath(each) == real) for each in outputs):
        raise DragomanError(f"{path} would be both the report and a translation.", "Give the report another name.")
    if not os.access(folder := Path(real).parent, os.W_OK) or not folder.is_dir():
        raise DragomanError(f"Cannot write {path}: its folder is missing or closed.", "Check the path.")
    if force:
        return
    check_replaceable(path, "text", is_ours=True)
    if has_content(path) and not is_report(path):
        raise DragomanError(
            f"{path} exists, and is not a report.", "Give the report another name, or add --force to replace it."
        )


def write_report(
    path: Path,
    review: Review,
    model: Path,
    langs: tuple[str, str] | None,
    failed: Mapping[Path, DragomanError] | None = None,
    is_complete: bool = True,
    force: bool = False,
) -> None:
    counts = review.counts
    record = {
        "generator": _GENERATOR,
        "date": today(),
        "model": model.resolve().name,
        "langs": langs,
        "complete": is_complete,
        "counts": {name: counts[name] for name in ("files", "segments", "passages", "exact", "partial")},
        "failed": [{"file": str(file), "error": error.cause} for file, error in (failed or {}).items()],
        "notes": [{"file": file, "note": note} for file, note in review.notes],
    }
    is_page = path.suffix.lower() != ".json"
    before, after = _page() if is_page else ("", "\n")
    with open_output(path, force) as file:
        file.write(before.encode())
        for text in _json(record, map(_for_page if is_page else _segment, review.rows())):
            text = SURROGATE.sub("\ufffd", text)  # of a file's name that is not UTF-8
            # Without "<", nothing in the data can end its element.
            file.write((text.replace("<", "\\u003c") if is_page else text).encode())
        file.write(after.encode())


def _json(record: dict[str, Any], segments: Iterable[dict[str, Any]]) -> Iterator[str]:
    """One object, in pieces, with a line for each segment."""
    yield json.dumps(record | {"segments": []}, ensure_ascii=False).removesuffix("]}")
    for number, segment in enumerate(segments):
        yield (",\n" if number else "\n") + json.dumps(segment, ensure_ascii=False, separators=(",", ":"))
    yield "]}"


def _segment(row: Row) -> dict[str, Any]:
    match = match_record(row.match)
    if match and row.match:
        match["difference"] = list(difference(row.match.source, row.source))
    return row._asdict() | {"need": round(row.need, 4), "match": match}


def _for_page(row: Row) -> dict[str, Any]:
    """Only what the page shows, so that a long report opens sooner."""
    is_identical = row.match and row.match.exact and row.match.percent == 100
    segment = _segment(row._replace(match=None) if is_identical else row)
    del segment["warnings"], segment["need"]
    if is_identical:
        segment["match"] = {"percent": 100, "exact": True}
    elif row.match:
        del segment["match"]["source"]
    return segment


def difference(old: str, new: str) -> Iterator[tuple[str, str]]:
    """Runs of words that are the "same", "removed" from the old text or "added" in the new, with the space before."""
    before, after = split_words(old), split_words(new)
    matcher = SequenceMatcher(None, [word.text for word in before], [word.text for word in after])
    for operation, old_start, old_end, start, end in matcher.get_opcodes():
        if operation != "equal" and old_start < old_end:
            yield "removed", "".join(map("".join, before[old_start:old_end]))
        if start < end:
            yield "same" if operation == "equal" else "added", "".join(map("".join, after[start:end]))


def _page() -> tuple[str, str]:
    """What goes before the data, and after it. The page's policy lets no script run but its own."""
    parts = inlined(_read("report.css"), _read("report.js"))
    page = Template(_read("report.html")).safe_substitute(parts, generator=_GENERATOR)
    before, after = page.split("$data")
    return before, after


def _read(name: str) -> str:
    return (files("dragoman.jobs") / "web" / name).read_text(encoding="utf-8")
