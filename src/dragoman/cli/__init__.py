"""The command line: thin commands, which `app.py` lists. Each imports what is slow only when it runs."""

import gc
import io
import signal
import sys

from dragoman import DragomanError

_NOT_IN_LIGHT = {"torch": "PyTorch", "matplotlib": "Matplotlib", "psutil": "PyTorch", "rouge_score": "rouge-score"}


def main() -> None:
    """Run a command. It ends quietly on Ctrl-C and on a closed pipe."""
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors="backslashreplace")
    gc.set_threshold(100_000)  # importing PyTorch makes many lasting objects, which the default keeps rescanning
    for ending in ("SIGTERM", "SIGHUP"):  # so that unfinished files are cleared away
        number = getattr(signal, ending, None)
        if number and signal.getsignal(number) != signal.SIG_IGN:  # as under nohup
            signal.signal(number, signal.default_int_handler)
    try:
        from dragoman.cli.shortcut import take_shortcut

        take_shortcut(sys.argv[1:])
        from dragoman.cli.app import run

        sys.exit(run())
    except DragomanError as error:
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(1)
    except ModuleNotFoundError as error:
        if error.name not in _NOT_IN_LIGHT:
            raise
        print(
            f"Error: This needs {_NOT_IN_LIGHT[error.name]}, which the light install leaves out. "
            "In Dragoman's folder, run: pip uninstall dragoman-light && pip install .",
            file=sys.stderr,
        )
        sys.exit(1)
