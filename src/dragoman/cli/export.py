"""dragoman export"""

import sys
from pathlib import Path
from typing import Annotated

from typer import Option

import dragoman
from dragoman.cli.options import Encoding, Langs, Model, Threads
from dragoman.cli.output import busy, write_lines

_CHECK = "Inputs, one a line, on which to compare the two engines. Default: lines made up from the vocabulary."


def export(
    model: Model,
    *,
    to: Annotated[str, Option(metavar="NAME", help="ctranslate2, huggingface or argos.")],
    out: Annotated[Path, Option(metavar="PATH", help="The new folder or, for Argos, the new .argosmodel file.")],
    langs: Langs = None,
    check: Annotated[Path | None, Option(metavar="FILE", help=_CHECK)] = None,
    encoding: Encoding = None,
    threads: Threads = None,
) -> None:
    """Convert a model for CTranslate2, Hugging Face or Argos Translate."""
    with busy("Exporting and checking"):
        result = dragoman.export(model, to=to, out=out, langs=langs, check=check, encoding=encoding, threads=threads)
    for note in result.notes:
        print(note, file=sys.stderr)
    ties = f" Near ties, where rounding chooses, explain {result.near_ties:,} more." if result.near_ties else ""
    write_lines(
        [
            f"Saved {out}. In {result.engine}, {result.same:,} of {result.lines:,} greedy outputs "
            f"({result.same / result.lines:.1%}) are the same, on {check or 'made-up lines'}.{ties}"
        ]
    )
