"""The progress display, on standard error: a live panel on a terminal, and plain lines anywhere else."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass

from rich.console import Console, Group
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.table import Table
from rich.text import Text

from dragoman.text.lines import harmless
from dragoman.training.checkpoint import Record

_PLAIN_SECONDS = 15


@dataclass(frozen=True)
class Sample:
    """One dev pair, and what the model makes of it."""

    source: str
    translation: str
    reference: str


def format_time(seconds: float) -> str:
    minutes, rest = divmod(max(0, round(seconds)), 60)
    return f"{minutes // 60}:{minutes % 60:02}:{rest:02}" if minutes >= 60 else f"{minutes}:{rest:02}"


def describe_scores(record: Record) -> str:
    if record.get("dev_f1") is not None:
        return f"dev F1 {record['dev_f1']:.1f}"
    if record.get("dev_wer") is not None and not record["dev_bleu"]:  # BLEU and chrF mislead on lines of a word or two
        return f"dev word error {record['dev_wer']:.1f}%"
    errors = "" if record.get("dev_wer") is None else f", word error {record['dev_wer']:.1f}%"
    return f"dev BLEU {record['dev_bleu']:.1f}, chrF {record['dev_chrf']:.1f}{errors}"


class Display:
    def __init__(self, quiet: bool) -> None:
        self._quiet = quiet
        self._live: Live | None = None
        self._scores = "no dev score yet"
        self._sample: Sample | None = None
        self._last_line = -float(_PLAIN_SECONDS)

    def say(self, message: str) -> None:
        if self._live:
            self._live.console.print(Text(message), soft_wrap=True)
        elif not self._quiet:
            with suppress(OSError):  # a closed log is no reason to lose a run
                print(message, file=sys.stderr, flush=True)

    @contextmanager
    def running(self) -> Iterator[None]:
        console = Console(stderr=True)
        if self._quiet or not console.is_interactive or not sys.stderr.isatty():
            yield
            return
        with Live(console=console, auto_refresh=False, transient=True, redirect_stdout=False) as self._live:
            try:
                yield
            finally:
                self._live = None

    def update(self, record: Record, spent: float, seconds_left: float, sample: Sample | None = None) -> None:
        loss = "not finite" if record["loss"] is None else f"{record['loss']:.2f}"
        status = (
            f"step {record['step']:,}, loss {loss}, {record['tokens_per_second']:,} tokens/s, "
            f"{format_time(seconds_left)} left"
        )
        if sample:
            self._scores, self._sample = describe_scores(record), sample
            self.say(f"{format_time(record['seconds'])}  {status}, {self._scores}")
            if not self._live:
                self.say(f"      {harmless(sample.source)}  →  {harmless(sample.translation)}")
            self._last_line = record["seconds"]
        elif not self._live and record["seconds"] - self._last_line >= _PLAIN_SECONDS:
            self.say(f"{format_time(record['seconds'])}  {status}")
            self._last_line = record["seconds"]
        if self._live:
            bar = ProgressBar(total=1, completed=spent, width=min(60, self._live.console.width))
            self._live.update(Group(Text(), bar, Text(), Text(status, "bold"), self._details()), refresh=True)

    def _details(self) -> Table:
        table = Table.grid(padding=(0, 2))
        table.add_row(Text("score", "dim"), Text(self._scores))
        for name, text in vars(self._sample).items() if self._sample else ():
            table.add_row(Text(name, "dim"), Text(harmless(text), "green" if name == "translation" else ""))
        return table
