"""dragoman import"""

import shlex
import sys
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import dragoman
from dragoman.cli.options import Langs, Task
from dragoman.cli.output import write_lines
from dragoman.text.lines import harmless

_NAME = "A name on the Hugging Face hub, such as google-t5/t5-small, or a folder in that format."


def import_(
    name: Annotated[str, Argument(metavar="NAME_OR_FOLDER", help=_NAME)],
    *,
    out: Annotated[Path, Option(metavar="DIR", help="The folder to save the model in.")],
    prefix: Annotated[
        str | None, Option(metavar="TEXT", help='Goes before each input, such as "translate English to German: ".')
    ] = None,
    langs: Langs = None,
    task: Task = None,
) -> None:
    """Convert a pretrained Marian, T5, Flan-T5 or BART model."""
    result = dragoman.import_model(name, out=out, prefix=prefix, langs=langs, task=task)
    for note in result.notes:
        print(note, file=sys.stderr)
    trial = result.trial
    write_lines(
        [
            f"Saved the model in {out}. Its logits are within {result.difference:.1g} of the original's.",
            f"Try it: dragoman translate {shlex.quote(str(out))}",
            "A trial translation:",
            f"  In:  {harmless(trial.source)}",
            f"  Out: {harmless(trial.text, 500)}",
            *(f"  Warning: {note}" for note in trial.notes),
        ]
    )
