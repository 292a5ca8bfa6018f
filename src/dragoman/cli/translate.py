"""dragoman translate"""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from dragoman.cli.options import Beam, Device, Encoding, Engine, Model, Precision, Protect, Threads, Verbatim

_INPUT = "Text or a document. For a speech model, recordings or a list of them. Default: standard input."
_FORMAT = "text, markdown, html, srt, vtt, po, xliff or docx. Default: what INPUT's name shows."
_OUTPUT = "A file, or a folder to write into, such as de/. Default: standard output."
_FORCE = "Replace an output that is write-protected, or that holds work which would be lost."


def translate(
    model: Model,
    inputs: Annotated[list[Path] | None, Argument(metavar="INPUT", help=_INPUT)] = None,
    # Not a Path, which would drop the slash that makes it a folder.
    output: Annotated[str | None, Option("--output", "-o", metavar="PATH", help=_OUTPUT)] = None,
    force: Annotated[bool, Option("--force", help=_FORCE)] = False,
    format: Annotated[str | None, Option("--format", metavar="NAME", help=_FORMAT)] = None,
    glossary: Annotated[Path | None, Option(metavar="FILE", help="Terms to use: CSV, TSV, XLSX or TBX.")] = None,
    protect: Protect = None,
    verbatim: Verbatim = False,
    beam: Beam = None,
    n_best: Annotated[int, Option(metavar="N", help="Give the N best translations, or N samples, as JSON Lines.")] = 1,
    sample: Annotated[bool, Option("--sample", help="Draw a translation at random.")] = False,
    temperature: Annotated[
        float | None, Option(metavar="T", help="Below 1 is safer, above 1 is wilder. Default: 1.")
    ] = None,
    top_k: Annotated[int | None, Option(metavar="K", help="Draw from the K likeliest tokens only.")] = None,
    top_p: Annotated[float | None, Option(metavar="P", help="Draw from the likeliest tokens that add up to P.")] = None,
    seed: Annotated[int | None, Option(metavar="N", help="Make the samples repeatable.")] = None,
    json: Annotated[bool, Option("--json", help="Write JSON Lines, with scores, alignments and warnings.")] = False,
    encoding: Encoding = None,
    threads: Threads = None,
    device: Device = "cpu",
    engine: Engine = "auto",
    precision: Precision = None,
) -> None:
    """Translate text, one line out for each line in; or a document, keeping its form."""
    from dragoman.cli.translating import run

    run(
        model,
        inputs,
        output=output,
        force=force,
        format=format,
        glossary=glossary,
        protect=protect or None,
        verbatim=verbatim,
        beam=beam,
        n_best=n_best,
        sample=sample,
        temperature=temperature,
        top_k=top_k,
        top_p=top_p,
        seed=seed,
        json=json,
        encoding=encoding,
        threads=threads,
        device=device,
        engine=engine,
        precision=precision,
    )
