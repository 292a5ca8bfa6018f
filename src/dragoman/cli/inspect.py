"""dragoman inspect"""

import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from dragoman.cli.options import Beam, Model, Threads
from dragoman.cli.output import busy, write_lines


def inspect(
    model: Model,
    output: Annotated[Path, Option("--output", "-o", metavar="PAGE.html", help="The page to write.")],
    text: Annotated[
        str | None,
        Argument(
            metavar="TEXT",
            help="One sentence in quotes, or a speech model's recording. Without it, the page shows the model alone.",
        ),
    ] = None,
    beam: Beam = None,
    threads: Threads = None,
) -> None:
    """Look inside a model as it translates a sentence, on a web page that works offline."""
    from dragoman import inspection
    from dragoman.inspection.destination import check_destination
    from dragoman.ops.devices import use_threads

    def page() -> Iterator[str]:
        with busy("Inspecting"):
            use_threads(threads)
            html = inspection.inspect(model, text, beam=beam).html
        yield html.removesuffix("\n")

    if str(output) == "-":
        write_lines(page())
    else:
        check_destination(output, model)
        write_lines(page(), output)
        print(f"Wrote {output}. Open it in a browser.", file=sys.stderr)
