"""dragoman train"""

import os
import shlex
import time
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option
from typer.core import TyperCommand

from dragoman.cli import options
from dragoman.cli.output import write_lines
from dragoman.config.presets import PRESETS

if TYPE_CHECKING:
    from dragoman.training.train import TrainingResult

_budget_option = partial(Option, rich_help_panel="Budget")
_recipe_option = partial(Option, rich_help_panel="Model and recipe")
_fine_tuning_option = partial(Option, rich_help_panel="Fine-tuning")


class HelpWithSettings(TyperCommand):
    """Its --help ends with the keys that --set takes."""

    def format_help(self, ctx: Any, formatter: Any) -> None:
        from rich.console import Console
        from rich.panel import Panel
        from rich.table import Column, Table

        from dragoman.config.settings import ModelSettings, TrainingSettings, describe_settings

        super().format_help(ctx, formatter)
        for owner, kind in (("model", ModelSettings), ("recipe", TrainingSettings)):
            key = Column("Key", style="bold cyan", no_wrap=True)
            table = Table(key, Column("Default", no_wrap=True), "Meaning", box=None, pad_edge=False)
            for setting in describe_settings(kind):
                is_choice = not setting.values.startswith(("a number", "a whole number", "true"))
                meaning = f"{setting.meaning} [dim]({setting.values})" if is_choice else setting.meaning
                table.add_row(setting.name, setting.default, meaning)
            Console().print(Panel(table, title=f"--set keys of the {owner}", title_align="left", border_style="dim"))


def _set_keys(incomplete: str) -> list[tuple[str, str]]:
    from dragoman.config.settings import ModelSettings, TrainingSettings, describe_settings

    settings = [*describe_settings(ModelSettings), *describe_settings(TrainingSettings)]
    keys = [(f"{setting.name}=", setting.meaning) for setting in settings if setting.name.startswith(incomplete)]
    if len(keys) == 1 and "COMP_WORDS" in os.environ:  # Bash puts a space after a lone match, where the value belongs
        keys.append((f"{keys[0][0]}VALUE", ""))
    return keys


def command_start() -> float:
    """When this process began, by the stopwatch. So far it has had one thread, and has hardly waited."""
    from dragoman.training.budget import stopwatch

    return stopwatch.now() - time.process_time()


def train(
    corpus: Annotated[
        str,
        Argument(
            metavar="CORPUS",
            help="A parallel corpus in TSV, CSV, JSON Lines, XLSX, TMX, XLIFF or PO, or a folder of these; the "
            "sources alone; or multi30k to download that corpus. Sources may be paths of recordings.",
        ),
    ],
    target: options.TargetFile = None,
    *,
    out: options.ModelOut,
    langs: options.Langs = None,
    task: options.Task = None,
    resume: Annotated[bool, Option("--resume", metavar="", help="Go on from the checkpoint in DIR.")] = False,
    minutes: Annotated[float | None, _budget_option(metavar="M", help="The time for the whole command.")] = None,
    steps: Annotated[int | None, _budget_option(metavar="N", help="Or so many updates, repeatably.")] = None,
    epochs: Annotated[int | None, _budget_option(metavar="N", help="Or so many passes over the corpus.")] = None,
    dev: Annotated[
        list[Path] | None,
        options.input_option(
            metavar="FILE", help="The validation set; twice for two files. Default: hold some pairs out."
        ),
    ] = None,
    monolingual: Annotated[
        list[Path] | None,
        options.input_option(
            metavar="FILE", help="Text in the target language, for back-translation. May be repeated."
        ),
    ] = None,
    columns: options.Columns = None,
    encoding: options.Encoding = None,
    preset: Annotated[
        str | None,
        _recipe_option(
            metavar="NAME",
            help="The paper's base or big, annotated, or rnn. Default: a planned model.",
            autocompletion=options.completions(*PRESETS),
        ),
    ] = None,
    config: Annotated[
        Path | None, _recipe_option(metavar="FILE.toml", help="A file of settings, which wins over the preset.")
    ] = None,
    assignments: Annotated[
        list[str] | None,
        _recipe_option(
            "--set",
            metavar="KEY=VALUE",
            help="One hyperparameter, which wins over both. The keys are below. May be repeated.",
            autocompletion=_set_keys,
        ),
    ] = None,
    seed: Annotated[int | None, _recipe_option(metavar="N", help="Fixes every random choice. Default: 1.")] = None,
    base: Annotated[
        Path | None,
        _fine_tuning_option("--from", metavar="MODEL", help="Fine-tune this model: one of ours, or an imported one."),
    ] = None,
    forget: Annotated[
        bool,
        _fine_tuning_option(
            "--forget", metavar="", help="With few pairs: allow catastrophic forgetting, to fit these alone."
        ),
    ] = False,
    threads: options.Threads = None,
    device: options.Device = "cpu",
) -> None:
    """Train a model on a parallel corpus, or fine-tune one.

    Its size and recipe are planned from the corpus and the budget.

    Examples:
      dragoman train pairs.tsv --out en-de --minutes 5
      dragoman train train.en train.de --dev val.en --dev val.de --out en-de
      dragoman train memory.tmx --langs en de --from t5-de --out tuned
      dragoman train pairs.tsv --out paper --preset base --set dropout=0.2
    """
    from dragoman.config.settings import check_task, parse_overrides
    from dragoman.training.budget import Budget
    from dragoman.training.corpora import corpus_name, read_corpora
    from dragoman.training.train import Job, merge_settings, run_job, under_torchrun

    started, read = command_start(), partial(read_corpora, corpus, target, dev, langs, columns, encoding)
    with under_torchrun(device, threads, read) as world:
        job = Job(
            out,
            Budget.of(minutes, steps, epochs),
            merge_settings(preset, config, parse_overrides(assignments or [])),
            seed=seed,
            threads=threads,
            device=device,
            resume=resume,
            task=check_task(task),
            base=base,
            forget=forget,
            monolingual=tuple(monolingual or ()),
            encoding=encoding,
            corpus_name=corpus_name(corpus, target),
            started=started,
        )
        result = run_job(job, read, world)
        is_self_contained = not (target or columns or encoding)  # --memory takes one path, and no options for it
        write_lines([*_summary(result), *(_memory_hint(result.folder, corpus) if is_self_contained else ())])


def _summary(result: "TrainingResult") -> list[str]:
    from dragoman.training.display import describe_scores, format_time

    before = {name.removesuffix("_before"): score for name, score in vars(result).items() if name.endswith("_before")}
    change = f"; before fine-tuning, {describe_scores(before)}" if result.clear_gain else ""
    which = "the starting weights" if result.kept_start else "the best model"
    scores = "" if result.dev_chrf is None else f" ({describe_scores(vars(result))}{change})"
    return [
        f"Saved {which}{scores} in {result.folder}, after {format_time(result.seconds)}.",
        f"Try it: dragoman translate {_word(result.folder)}",
    ]


def _memory_hint(model: Path, corpus: str) -> list[str]:
    """For a translator whose corpus can be read again, which a pipe cannot."""
    from dragoman.corpus.multi30k import is_multi30k
    from dragoman.storage.folder import read_config

    path = Path(corpus)
    lasts = (path.is_file() or path.is_dir()) and not path.absolute().is_relative_to("/dev")  # such as /dev/stdin
    if not lasts or is_multi30k(corpus) or read_config(model).task != "translation":
        return []
    return [
        "The model does not store your translations. To get them back as approved, give it the corpus as a memory:",
        f"  dragoman translate {_word(model)} --memory {_word(path)}",
    ]


def _word(path: Path) -> str:
    """As a shell's word that is not taken for an option."""
    return shlex.quote(f"./{path}" if str(path).startswith("-") else str(path))
