"""dragoman memory add, search and export"""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import closing
from itertools import chain, islice
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option, Typer

from dragoman.cli import options
from dragoman.cli.output import json_line, write_lines, write_notes
from dragoman.errors import DragomanError
from dragoman.text.lines import MAX_LINE, extension_of, harmless

if TYPE_CHECKING:
    from dragoman.memory import Memory

app = Typer(
    no_args_is_help=True,
    help="""Keep a translation memory in a store, for --memory.

    Examples:
      dragoman memory add memory.db old-jobs.tmx reviewed.po
      dragoman memory search memory.db "Save the file."
      dragoman memory export memory.db -o memory.tmx
    """,
)

StoreFile = Annotated[Path, Argument(metavar="STORE", help="The store: one SQLite file, such as memory.db.")]


@app.command()
def add(
    store: StoreFile,
    files: Annotated[list[Path], Argument(metavar="FILE...", help="Translation memories, tables or folders of them.")],
    *,
    langs: options.Langs = None,
    columns: options.Columns = None,
    encoding: options.Encoding = None,
) -> None:
    """Add the approved translations of files. The store is made if it is missing.

    For a reviewed Word, PowerPoint, HTML or Markdown file, or an app's catalogue, give its source first.

    Examples:
      dragoman memory add memory.db old-jobs.tmx
      dragoman memory add memory.db locale/ --langs en de
      dragoman memory add memory.db job/manual.docx job-de/manual.docx --langs en de
    """
    from dragoman.corpus.options import ReadOptions, parse_columns, parse_langs
    from dragoman.corpus.progress import reporting
    from dragoman.memory.exchange import add_corpora

    read_options = ReadOptions(parse_columns(columns), parse_langs(langs), encoding=encoding)
    with reporting(lambda news: write_notes([news])):
        write_lines(add_corpora(store, files, read_options, _check_reviewed))


def _check_reviewed(source: Path, translation: Path) -> None:
    from dragoman.translator.manifest import Manifests, checksum_of

    manifests = Manifests()
    if checksum_of(translation) in {version.source_sha256 for version in manifests.versions(source)} - {""}:
        raise DragomanError(f"{source} was translated from {translation}.", "Name the source first.")
    if manifests.current(translation):
        raise DragomanError(
            f"{translation} is exactly as Dragoman wrote it, so it is taken for unreviewed machine output.",
            "Review and save it first. If it needed no change, add a copy of it under another name.",
        )


@app.command()
def search(
    store: StoreFile,
    text: Annotated[str, Argument(metavar="TEXT", help="A sentence or a paragraph in the source language.")],
    *,
    langs: options.Langs = None,
    count: Annotated[int, Option(metavar="N", min=1, help="The most matches to show.")] = 5,
    cutoff: Annotated[int, Option(metavar="PERCENT", min=1, max=100, help="The least similarity to show.")] = 50,
    as_json: Annotated[bool, Option("--json", metavar="", help="Write a JSON object for each match.")] = False,
) -> None:
    """Show the exact and fuzzy matches of a text, the best first.

    Examples:
      dragoman memory search memory.db "Save the file."
      dragoman memory search memory.db "Datei speichern" --langs de en --cutoff 30
    """
    from dragoman.memory import open_memory

    with open_memory(store, langs) as memory:
        write_notes(memory.notes)
        records = list(islice(_matches(memory, text, count, cutoff), count))
    write_lines(map(json_line if as_json else _shown, records))
    if not records:
        write_notes([f"Nothing in {store} matches by {cutoff}% or more."])


def _matches(memory: "Memory", text: str, count: int, cutoff: int) -> Iterator[dict[str, Any]]:
    """The exact ones, with the earlier wordings of the identical source, and then the fuzzy ones."""
    from dragoman.memory.keys import normalised, similarity
    from dragoman.text.passage import plain

    [exact], [similar] = memory.exact([text]), memory.similar([text], count, cutoff / 100)
    seen: dict[str, dict[object, set[str]]] = defaultdict(lambda: defaultdict(set))  # by source and context
    for entry in chain(exact, (each for each, _ in similar if normalised(plain(each.source)) not in seen)):
        source = plain(entry.source)
        targets = seen[normalised(source)][entry.context]
        if plain(entry.target) in targets:  # with other tags
            continue
        is_certain = normalised(source) == normalised(text) and not entry.is_doubtful
        yield {
            "percent": 100 if is_certain else min(int(100 * similarity(text, source) + 1e-9), 99),
            "source": source,
            "target": plain(entry.target),
            "date": entry.date.isoformat(timespec="seconds") if entry.date else None,
            "origin": entry.origin,
            "context": entry.context.name,
            "plural": entry.context.form,
            "superseded": bool(targets),
        }
        targets.add(plain(entry.target))


def _shown(match: dict[str, Any]) -> str:
    source, target, origin = (harmless(match[field], MAX_LINE) for field in ("source", "target", "origin"))
    labels = {
        "superseded": "superseded",
        "context": f"context {harmless(match['context'], MAX_LINE)}",
        "plural": f"plural {harmless(match['plural'], MAX_LINE)}",
        "date": (match["date"] or "")[:10],
        "origin": origin,
    }
    about = [label for field, label in labels.items() if match[field]]
    return f"{match['percent']:>3}%  {source}\n      {target}\n      ({'; '.join(about)})"


@app.command()
def export(
    store: StoreFile,
    *,
    output: Annotated[
        Path | None,
        Option("-o", "--output", metavar="FILE", help="The TMX file, which may end in .gz. Default: standard output."),
    ] = None,
    langs: options.Langs = None,
    force: Annotated[bool, Option("--force", metavar="", help="Replace the file if it exists.")] = False,
) -> None:
    """Write the store as TMX 1.4, with its inline tags, dates and origins.

    Examples:
      dragoman memory export memory.db -o memory.tmx
      dragoman memory export memory.db -o en-fr.tmx.gz --langs en fr
    """
    from dragoman.memory.exchange import exported
    from dragoman.memory.store import Store

    if output and extension_of(output.name) not in (".tmx", ".xml"):
        raise DragomanError(f"An export is TMX, so {output} is the wrong name for it.", "End the name in .tmx.")
    with closing(Store(store)) as opened:
        if output and output.is_file() and (not force or output.samefile(store)):
            raise DragomanError(f"{output} exists already.", "Choose another name, or replace an export with --force.")
        write_lines(exported(opened, langs), output, force)
    if output:
        write_lines([f"Saved {output}."])
