"""The arguments and options that several commands share, and the panels of --help.

A flag has an empty metavar, or --help would show <bool> as if it took a value. A name such as an engine's is a plain
string with completions, not a choice: the library checks it, as it does for callers from Python.
"""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Annotated

from typer import Argument, BadParameter, Option

input_option = partial(Option, rich_help_panel="Reading files")
search_option = partial(Option, rich_help_panel="Search")
masking_option = partial(Option, rich_help_panel="Memory, terms and placeholders")
hardware_option = partial(Option, rich_help_panel="Hardware")


def completions(*names: str) -> Callable[[], list[str]]:
    return lambda: list(names)


def _two_codes(langs: tuple[str, str] | None) -> tuple[str, str] | None:
    """Given zh-en or zh,en alone, the option would take the next word as well."""
    if langs and ("," in langs[0] or langs[1].startswith("-")):
        raise BadParameter("give two codes with a space between them, such as --langs zh en.")
    return langs


Model = Annotated[Path, Argument(metavar="MODEL", help="A model's folder, or its .dragoman file.")]
CorpusFile = Annotated[
    Path, Argument(metavar="CORPUS", help="Pairs in a table, a translation memory or a folder; or the sources alone.")
]
TargetFile = Annotated[
    Path | None, Argument(metavar="TARGET", help="The targets, line for line, if CORPUS holds the sources.")
]
ModelOut = Annotated[Path, Option("--out", metavar="DIR", help="The folder to save the model in.")]
Langs = Annotated[
    tuple[str, str] | None,
    Option("--langs", metavar="SRC TGT", callback=_two_codes, help="The codes of the two languages, such as zh en."),
]
Direction = Annotated[
    tuple[str, str] | None,
    Option(
        "--langs",
        metavar="SRC TGT",
        callback=_two_codes,
        help="The direction, such as en de, for a model with many languages. Default: its own, or what a file states.",
    ),
]
Task = Annotated[
    str | None,
    Option(
        "--task",
        metavar="NAME",
        help="translation, or other for a model whose input is never split or altered.",
        autocompletion=completions("translation", "other"),
    ),
]
Columns = Annotated[
    str | None,
    input_option("--columns", metavar="SRC,TGT", help="The two columns, by position from 1 or by name: 2,1 or en,de."),
]
Encoding = Annotated[
    str | None, input_option("--encoding", metavar="NAME", help="The input's encoding, such as cp1252. Default: UTF-8.")
]
Beam = Annotated[
    int | None,
    search_option("--beam", metavar="N", help="Beam size; 1 is greedy search. Default: 5, or an imported model's own."),
]
Memory = Annotated[
    list[Path] | None,
    masking_option(
        "--memory",
        metavar="FILE",
        help="A translation memory, which answers first: a store, or a corpus that `train` reads. May be repeated.",
    ),
]
Glossary = Annotated[
    Path | None, masking_option("--glossary", metavar="FILE", help="Terminology to use: CSV, TSV, XLSX or TBX.")
]
Protect = Annotated[
    list[str] | None,
    masking_option(
        "--protect",
        metavar="REGEX",
        help="Do not translate what matches: mask it with a placeholder, and copy it. May be repeated.",
    ),
]
Verbatim = Annotated[
    bool,
    masking_option(
        "--verbatim",
        metavar="",
        help="Give each line to the model as it is: no sentence splitting, masking or checks.",
    ),
]
Threads = Annotated[
    int | None, hardware_option("--threads", metavar="N", min=1, help="CPU threads. Default: one for each core.")
]
Device = Annotated[
    str,
    hardware_option(
        "--device", metavar="NAME", help="cpu, cuda, cuda:N or mps.", autocompletion=completions("cpu", "cuda", "mps")
    ),
]
Engine = Annotated[
    str,
    hardware_option(
        "--engine",
        metavar="NAME",
        help="The inference engine: native (C++), torch, or auto for native wherever it can serve.",
        autocompletion=completions("auto", "native", "torch"),
    ),
]
Precision = Annotated[
    str | None,
    hardware_option(
        "--precision",
        metavar="NAME",
        help="int8 quantization, the native engine's default, or the slower and exact float32.",
        autocompletion=completions("int8", "float32"),
    ),
]
