"""Provenance: what `training` in config.json records of a model's data, date and licence, and of its ancestors'.

Nothing checks that part of the file, and people edit it, so any key may be absent or hold anything.
"""

import re
from collections.abc import Mapping
from datetime import UTC, datetime
from typing import Any

Record = Mapping[str, Any]

_MAX_ANCESTORS = 10
_LASTING = ("imported_from", "revision", "base_model", "datasets", "license", "license_link")
_PUBLIC = ("date", "license", "license_link", "revision", "pairs", "monolingual", "dev_pairs", "budget", "steps")
_PUBLIC_NAME = re.compile(r"\w[\w.-]*(/\w[\w.-]*)?")  # as on the hub


def today() -> str:
    return datetime.now(UTC).date().isoformat()


def section(record: Record, key: str) -> Record:
    return part if isinstance(part := record.get(key), dict) else {}


def history(record: Record) -> list[Record]:
    """The model's own record, then that of each model which it started from."""
    records = [record]
    while len(records) <= _MAX_ANCESTORS and (base := section(records[-1], "started_from")):
        records.append(base)
    return records


def inherited_record(name: str, record: Record) -> dict[str, Any]:
    """What a fine-tuned model records of its base, which is called `name`.

    The record must not grow without end. So of the base's own base it keeps the name, and of that one and all before
    it, where they came from and under which licence.
    """
    ancestors = history(record)[1:]
    kept = ancestors[:1] + [each for each in ancestors[1:] if not each.keys().isdisjoint(_LASTING)]
    chain: dict[str, Any] = {}
    for ancestor in reversed(kept):
        chain = {"started_from": {key: ancestor[key] for key in ("name", *_LASTING) if key in ancestor} | chain}
    return {"name": name, **record, **chain}


def public_record(record: Record) -> dict[str, Any]:
    """What may be handed on with a model: dates, counts, scores, licences and public origins, but no folder or file.

    Only known keys are kept, since any other may hold anything.
    """
    chain: dict[str, Any] = {}
    for each in reversed(history(record)):
        kept = {key: each[key] for key in _PUBLIC if key in each}
        for key in ("result", "before"):
            if numbers := {name: n for name, n in section(each, key).items() if isinstance(n, int | float)}:
                kept[key] = numbers
        for key in ("base_model", "datasets"):
            if isinstance(names := each.get(key), list):
                kept[key] = [name for name in names if _PUBLIC_NAME.fullmatch(str(name))]
        if origin := each.get("imported_from"):  # of a folder, `import` records the last name alone
            is_public = "revision" in each or ("/" in str(origin) and _PUBLIC_NAME.fullmatch(str(origin)))
            kept["imported_from"] = origin if is_public else "a local copy"
        chain = {"started_from": {"name": None, **kept, **chain}}
    return {key: value for key, value in chain["started_from"].items() if key != "name"}
