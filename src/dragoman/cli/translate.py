"""dragoman translate"""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from dragoman.cli import options
from dragoman.cli.options import input_option, search_option


def _formats() -> list[str]:
    from dragoman.formats import EXTENSIONS

    return list(dict.fromkeys(EXTENSIONS.values()))


def translate(
    model: options.Model,
    inputs: Annotated[
        list[Path] | None,
        Argument(
            metavar="INPUT",
            help="Text, documents or folders. For a speech model, recordings or a list of them. "
            "Default: standard input.",
        ),
    ] = None,
    # Not a Path, which would drop the slash that makes it a folder.
    output: Annotated[
        str | None,
        Option(
            "--output",
            "-o",
            metavar="PATH",
            help="A file, or a folder such as de/, which several inputs need. Default: standard output.",
        ),
    ] = None,
    langs: options.Direction = None,
    report: Annotated[
        Path | None,
        Option(metavar="FILE", help="List the segments, those most in need of review first: an .html or .json file."),
    ] = None,
    force: Annotated[
        bool,
        Option(
            "--force",
            metavar="",
            help="Replace an output that is write-protected, or that holds work which would be lost.",
        ),
    ] = False,
    json: Annotated[
        bool, Option("--json", metavar="", help="Write JSON Lines, with matches, scores, alignments and warnings.")
    ] = False,
    format: Annotated[
        str | None,
        input_option(
            "--format",
            metavar="NAME",
            help="text, markdown, html, srt, vtt, po, xliff, docx, pptx, json, arb, android or properties. "
            "Default: what INPUT's name shows. For Whisper it is the output's: text, srt or vtt.",
            autocompletion=_formats,
        ),
    ] = None,
    encoding: options.Encoding = None,
    memory: options.Memory = None,
    glossary: options.Glossary = None,
    protect: options.Protect = None,
    verbatim: options.Verbatim = False,
    beam: options.Beam = None,
    n_best: Annotated[int, search_option(metavar="N", help="Write an n-best list, or N samples, as JSON Lines.")] = 1,
    sample: Annotated[
        bool, search_option("--sample", metavar="", help="Sample at random, in place of beam search.")
    ] = False,
    temperature: Annotated[
        float | None, search_option(metavar="T", help="Sampling temperature: below 1 is safer. Default: 1.")
    ] = None,
    top_k: Annotated[
        int | None, search_option(metavar="K", help="Top-k sampling: draw from the K likeliest tokens.")
    ] = None,
    top_p: Annotated[
        float | None,
        search_option(metavar="P", help="Nucleus sampling: draw from the likeliest tokens that add up to P."),
    ] = None,
    seed: Annotated[int | None, search_option(metavar="N", help="Make the samples repeatable.")] = None,
    threads: options.Threads = None,
    device: options.Device = "cpu",
    engine: options.Engine = "auto",
    precision: options.Precision = None,
) -> None:
    """Translate lines of text, documents or a whole folder.

    Examples:
      echo "Good morning." | dragoman translate en-de
      dragoman translate en-de input.txt -o output.txt --beam 1
      dragoman translate nllb input.txt --langs fr pt-BR
      dragoman translate en-de report.docx -o bericht.docx --glossary terms.csv
      dragoman translate en-de docs -o de --memory tm.tmx --report review.html
      dragoman translate whisper talk.mp3 -o talk.srt
      dragoman translate en-de input.txt --sample --top-p 0.9 --n-best 3
    """
    arguments = dict(locals())  # before the import adds to them
    from dragoman.cli.translating import run

    run(**arguments)
