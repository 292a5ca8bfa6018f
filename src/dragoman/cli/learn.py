"""dragoman demo, dragoman inspect and dragoman lab"""

from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from dragoman.cli import options
from dragoman.cli.output import busy, write_lines, write_notes
from dragoman.cli.train import command_start
from dragoman.errors import DragomanError
from dragoman.learn.lab.experiments import QUESTIONS


def demo(
    out: Annotated[
        Path | None, Option(metavar="DIR", help="The folder for the model. Default: a new dragoman-demo.")
    ] = None,
) -> None:
    """Train and try a Chinese-English model, in under a minute.

    Examples:
      dragoman demo
      dragoman demo --out zh-en
    """
    started = command_start()
    from dragoman.learn.demo.run import run_demo

    for line in run_demo(out, started):
        write_lines([line])


def inspect(
    model: options.Model,
    output: Annotated[
        str, Option("--output", "-o", metavar="PAGE.html", help="The page to write, or a folder for it.")
    ],
    text: Annotated[
        str | None,
        Argument(
            metavar="TEXT",
            help="One sentence in quotes, or a speech model's recording. Without it, the page shows the model alone.",
        ),
    ] = None,
    langs: options.Direction = None,
    beam: options.Beam = None,
    threads: options.Threads = None,
) -> None:
    """Show a sentence's attention and beam search on a web page.

    The page is one file, and works offline.

    Examples:
      dragoman inspect en-de "The ferry leaves at noon." -o page.html
      dragoman inspect en-de -o model.html
    """
    from dragoman.kernels.devices import use_threads
    from dragoman.learn import inspector
    from dragoman.translator.outputs import output_path

    def page() -> Iterator[str]:
        with busy("Inspecting"):
            use_threads(threads)
            html = inspector.inspect(model, text, beam=beam, langs=langs).html
        yield html.removesuffix("\n")

    if output == "-":
        write_lines(page())
    else:
        with output_path(output, "page.html") as path:
            inspector.check_destination(path, model)
            write_lines(page(), path)
        write_notes([f"Wrote {path}. Open it in a browser."])


def lab(
    experiment: Annotated[
        str | None,
        Argument(
            metavar="EXPERIMENT",
            help="The one to run. Without it, they are listed.",
            autocompletion=lambda: list(QUESTIONS.items()),
        ),
    ] = None,
    out: Annotated[Path | None, Option(metavar="DIR", help="The folder for its figure, numbers and verdict.")] = None,
    seed: Annotated[int, Option(metavar="N", min=0, max=2**32 - 1, help="Fixes every random choice.")] = 1,
    threads: options.Threads = None,
) -> None:
    """Test a claim about the Transformer, in three minutes or less.

    Examples:
      dragoman lab
      dragoman lab scaling --out lab
    """
    from dragoman.config.validation import check_name
    from dragoman.learn.lab.run import run_experiment

    if experiment is None:
        write_lines(f"{name:<13}{question}" for name, question in QUESTIONS.items())
        write_lines(["", "Run one: dragoman lab copy --out lab"])
        return
    check_name("experiment", name := experiment.strip().lower(), QUESTIONS)
    if out is None:
        raise DragomanError(
            "The experiment has no --out.", f"Name a folder for the results: dragoman lab {name} --out DIR"
        )
    write_lines(run_experiment(name, out, seed, threads))
    write_notes([f"Wrote {out / name}.png, .json and .txt."])
