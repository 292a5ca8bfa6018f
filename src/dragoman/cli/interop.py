"""dragoman import and dragoman export"""

import shlex
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import dragoman
from dragoman.cli import options
from dragoman.cli.output import busy, write_lines, write_notes
from dragoman.text.lines import harmless


def import_model(
    name: Annotated[
        str,
        Argument(
            metavar="NAME_OR_FOLDER",
            help="firefox, with --langs; a name on the Hugging Face hub, such as google-t5/t5-small, or a folder in "
            "that format; or Marian's own files: a folder, a .zip, an .npz or a .bin.",
        ),
    ],
    *,
    out: options.ModelOut,
    prefix: Annotated[
        str | None,
        Option(metavar="TEXT", help='A task prefix to go before each input, such as "translate English to German: ".'),
    ] = None,
    langs: options.Langs = None,
    task: options.Task = None,
    shortlist: Annotated[
        bool,
        Option("--shortlist", help="Keep a Marian model's lexical shortlist: faster, but it bars some right words."),
    ] = False,
) -> None:
    """Convert a Firefox, OPUS-MT, NLLB, T5, BART or Whisper model.

    Examples:
      dragoman import firefox --langs en de --out en-de
      dragoman import google-t5/t5-small --out t5-de --langs en de \\
          --prefix "translate English to German: "
      dragoman import facebook/bart-large-cnn --out summaries --task other
      dragoman import facebook/nllb-200-distilled-600M --out nllb
    """
    from dragoman.storage.folder import read_config
    from dragoman.translator.directions import example_direction

    result = dragoman.import_model(name, out=out, prefix=prefix, langs=langs, task=task, shortlist=shortlist)
    write_notes(result.notes)
    trial = result.trial
    needed = example_direction(read_config(out))
    rest = " --langs {} {}".format(*needed) if needed else "" if trial.source else " talk.mp3"
    parity = "" if result.difference is None else f" Its logits are within {result.difference:.1g} of the original's."
    shown = [f"  In:  {harmless(trial.source)}", f"  Out: {harmless(trial.text, 500)}"]
    write_lines(
        [
            f"Saved the model in {out}.{parity}",
            f"Try it: dragoman translate {shlex.quote(str(out))}{rest}",
            *(["A trial translation:", *shown] if trial.source else []),
            *(f"  Warning: {note}" for note in trial.notes),
        ]
    )


def export(
    model: options.Model,
    *,
    to: Annotated[
        str,
        Option(
            metavar="NAME",
            help="dragoman (one int8 file), ctranslate2, huggingface or argos.",
            autocompletion=options.completions("dragoman", "ctranslate2", "huggingface", "argos"),
        ),
    ],
    out: Annotated[Path, Option(metavar="PATH", help="The new folder, .dragoman file or .argosmodel file.")],
    langs: options.Langs = None,
    check: Annotated[
        Path | None,
        options.input_option(
            metavar="FILE",
            help="Inputs for the parity check of the two engines, one a line. Default: lines made up from the "
            "vocabulary.",
        ),
    ] = None,
    encoding: options.Encoding = None,
    threads: options.Threads = None,
) -> None:
    """Make one small file of a model, or convert it for another engine.

    Examples:
      dragoman export en-de --to dragoman --out en-de.dragoman
      dragoman export en-de --to ctranslate2 --out en-de-ct2 --check test.en
      dragoman export en-de --to argos --out en-de.argosmodel --langs en de
    """
    with busy("Exporting and checking"):
        result = dragoman.export(model, to=to, out=out, langs=langs, check=check, encoding=encoding, threads=threads)
    write_notes(result.notes)
    ties = f" Near ties, where rounding chooses, explain {result.near_ties:,} more." if result.near_ties else ""
    write_lines(
        [
            f"Saved {out}. In {result.engine}, {result.same:,} of {result.lines:,} greedy outputs "
            f"({result.same / result.lines:.1%}) are the same, on {check or 'made-up lines'}.{ties}"
        ]
    )
