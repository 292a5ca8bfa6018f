"""The arguments and options that several commands share."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

Model = Annotated[Path, Argument(metavar="MODEL", help="A folder that `dragoman train` wrote.")]
CorpusFile = Annotated[
    Path, Argument(metavar="CORPUS", help="A TSV, CSV or JSON Lines file of pairs, or the sources alone.")
]
TargetFile = Annotated[
    Path | None, Argument(metavar="TARGET", help="The targets, line for line, if CORPUS holds the sources.")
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
    Option("--langs", metavar="SRC TGT", help="The codes of the two languages, such as zh en."),
]
Threads = Annotated[
    int | None,
    Option("--threads", metavar="N", min=1, help="CPU threads to use. Default: one for each core."),
]
Device = Annotated[str, Option("--device", metavar="NAME", help="cpu, cuda, cuda:N or mps.")]
