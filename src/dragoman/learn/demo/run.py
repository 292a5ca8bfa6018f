"""The demo: the ordinary trainer and translator, on the synthetic phrasebook."""

import itertools
import shlex
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from dragoman.corpus import Corpus
from dragoman.errors import DragomanError
from dragoman.evaluation import metrics
from dragoman.learn.demo.phrasebook import phrasebook
from dragoman.training import layout
from dragoman.training.budget import Budget
from dragoman.training.output import FILES
from dragoman.training.train import Job, run_job
from dragoman.translator import load

_BUDGET = Budget(0.4, "minutes")
_GREETING = "早上好"
_SHOWN = 6


def run_demo(out: Path | None, started: float) -> Iterator[str]:
    """Yields the report line by line. Training shows its own progress in between."""
    out = out or _fresh_folder()
    if any((out / name).exists() for name in FILES):
        raise DragomanError(f"{out} already holds a model.", "Choose another --out, or leave that out.")
    pairs, unseen = phrasebook()
    yield "This demo learns a synthetic phrasebook, which a small grammar generates. Real text is much harder."
    run_job(Job(out, _BUDGET, layout.PAPER, started=started), lambda *_: _split(pairs))

    translator = load(out)
    translations = translator.translate(unseen.sources)
    yield f"\n  {_GREETING}  →  {translator.translate(_GREETING)}"
    yield "\nSentences that it never saw:"
    for index in range(0, len(unseen), len(unseen) // _SHOWN + 1):
        wanted = "" if translations[index] == unseen.targets[index] else f"  (should be: {unseen.targets[index]})"
        yield f"  {unseen.sources[index]}  →  {translations[index]}{wanted}"
    bleu, chrf, exact = (m(translations, unseen.targets) for m in (metrics.bleu, metrics.chrf, metrics.exact_match))
    yield f"\nOn all {len(unseen)} unseen sentences: BLEU {bleu:.1f}, chrF {chrf:.1f}, {exact:.0f}% exactly right."
    yield f"\nNext, try it yourself:\n  echo {_GREETING} | dragoman translate {shlex.quote(str(out))}"
    yield "Then train on real text:\n  dragoman train multi30k --out en-de --minutes 5"


def _split(pairs: Corpus) -> tuple[Corpus, Corpus]:
    """Hold out generated sentences alone: nothing else could teach the fixed phrases, which are the repeated ones."""
    counts = Counter(pairs.sources)
    held = [index for index, source in enumerate(pairs.sources) if counts[source] == 1][::40]
    return pairs.part(sorted(set(range(len(pairs))) - set(held))), pairs.part(held, "a held-out part of it")


def _fresh_folder() -> Path:
    names = itertools.chain(["dragoman-demo"], (f"dragoman-demo-{n}" for n in itertools.count(2)))
    return next(path for path in map(Path, names) if not path.exists())
