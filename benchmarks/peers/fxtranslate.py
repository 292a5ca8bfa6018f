"""fxtranslate, a port of Firefox's engine. It takes one sentence at a time, so each core gets a process."""

import multiprocessing
from collections.abc import Callable
from pathlib import Path
from typing import Any

_CHUNK = 10  # sentences

_translator: Any = None  # which the processes inherit


def open_translator(files: Path, shortlist: bool = True) -> Any:
    import fxtranslate

    model, vocab, lex = ((files / name).read_bytes() for name in ("bergamot.bin", "vocab.spm", "lex.bin"))
    return fxtranslate.Translator(model, vocab, vocab, lex if shortlist else None)


def load(files: Path, processes: int) -> Callable[[list[str], int], list[str]]:
    """Its search is always greedy."""
    global _translator
    _translator = open_translator(files)
    if processes == 1:
        return lambda texts, beam: list(map(_translate, texts))
    pool = multiprocessing.get_context("fork").Pool(processes)
    return lambda texts, beam: pool.map(_translate, texts, _CHUNK)


def _translate(text: str) -> str:
    return _translator.translate(text)
