"""The arguments and options that several commands share."""

from pathlib import Path
from typing import Annotated

from typer import Argument, BadParameter, Option


def _two_codes(langs: tuple[str, str] | None) -> tuple[str, str] | None:
    """Given zh-en or zh,en alone, the option would take the next word as well."""
    if langs and ("," in langs[0] or langs[1].startswith("-")):
        raise BadParameter("give two codes with a space between them, such as --langs zh en.")
    return langs


Model = Annotated[Path, Argument(metavar="MODEL", help="A folder that `dragoman train` or `import` wrote.")]
CorpusFile = Annotated[
    Path, Argument(metavar="CORPUS", help="Pairs in a table, a translation memory or a folder; or the sources alone.")
]
TargetFile = Annotated[
    Path | None, Argument(metavar="TARGET", help="The targets, line for line, if CORPUS holds the sources.")
]

Beam = Annotated[
    int | None,
    Option("--beam", metavar="N", help="The beam's width; 1 is greedy. Default: 5, or an imported model's own."),
]
Task = Annotated[
    str | None,
    Option("--task", metavar="NAME", help="translation, or other for a model whose input is never split or altered."),
]
Columns = Annotated[
    str | None,
    Option("--columns", metavar="SRC,TGT", help="The two columns, by position from 1 or by name: 2,1 or en,de."),
]
Encoding = Annotated[
    str | None,
    Option("--encoding", metavar="NAME", help="The input's encoding, such as cp1252. Default: UTF-8."),
]
Langs = Annotated[
    tuple[str, str] | None,
    Option("--langs", metavar="SRC TGT", callback=_two_codes, help="The codes of the two languages, such as zh en."),
]
Threads = Annotated[
    int | None,
    Option("--threads", metavar="N", min=1, help="CPU threads to use. Default: one for each core."),
]
Device = Annotated[str, Option("--device", metavar="NAME", help="cpu, cuda, cuda:N or mps.")]
Engine = Annotated[
    str, Option("--engine", metavar="NAME", help="native, torch, or auto for the native engine wherever it can serve.")
]
Precision = Annotated[
    str | None,
    Option("--precision", metavar="NAME", help="int8, the native engine's default, or the slower and exact float32."),
]
Verbatim = Annotated[
    bool, Option("--verbatim", help="Give each line to the model as it is: no splitting, protection or loop guard.")
]
Protect = Annotated[
    list[str] | None,
    Option("--protect", metavar="REGEX", help="Copy whatever matches this regular expression. May be repeated."),
]
