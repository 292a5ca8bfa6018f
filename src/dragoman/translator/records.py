"""Results as plain data, for JSON."""

from typing import Any

from dragoman.text.passage import MemoryMatch
from dragoman.translator.results import Transcript, Translation


def translation_record(result: Translation) -> dict[str, Any]:
    return {
        "source": result.source,
        "text": result.text,
        **({"language": result.language} if isinstance(result, Transcript) else {}),
        "split": result.split,
        "match": match_record(result.match),
        "hypotheses": [{"text": each.text, "score": each.score, **vars(each)} for each in result.hypotheses],
        "segments": [vars(segment) | {"match": match_record(segment.match)} for segment in result.segments],
    }


def match_record(match: MemoryMatch | None) -> dict[str, Any] | None:
    return match._asdict() | {"date": match.date and match.date.isoformat()} if match else None
