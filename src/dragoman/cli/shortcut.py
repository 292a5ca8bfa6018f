"""The usual forms of `dragoman translate`, without Typer, which takes longer to start than a model takes to load.

Any other form, and every mistake, is left to Typer.
"""

import os
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

_NUMBERS = ("--beam", "--n-best", "--threads")
_TEXTS = ("-o", "--output", "--engine", "--precision", "--encoding", "--memory")


def parse(words: Sequence[str]) -> dict[str, Any] | None:
    if not words or words[0] != "translate":
        return None
    paths: list[Path] = []
    found: dict[str, Any] = {}
    for word in (rest := iter(words[1:])):
        name = "output" if word == "-o" else word[2:].replace("-", "_")
        value = next(rest, "") if word in _NUMBERS or word in _TEXTS else ""
        if word in _NUMBERS and value.isascii() and value.isdecimal() and len(value) < 9 and int(value):
            found[name] = int(value)
        elif word in _TEXTS and value and not value.startswith("-"):
            found[name] = [*found.get(name, ()), Path(value)] if word == "--memory" else value
        elif word == "--langs":
            found[name] = langs = next(rest, ""), next(rest, "")
            if not all(lang and not lang.startswith("-") and "," not in lang for lang in langs):
                return None
        elif word in ("--json", "--verbatim", "--force"):
            found[name] = True
        elif word and not word.startswith("-"):
            paths.append(Path(word))
        else:
            return None
    return found | {"model": paths[0], "inputs": paths[1:] or None} if paths else None


def take_shortcut(words: Sequence[str]) -> None:
    """Run the command and exit, as Typer would; or else return at once."""
    if not (arguments := parse(words)):
        return
    try:
        from dragoman.cli.translating import run

        run(**arguments)
    except KeyboardInterrupt:
        sys.exit(130)
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # or Python would flush into it again
        sys.exit(1)
    sys.exit(0)
