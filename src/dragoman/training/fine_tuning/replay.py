"""Generative replay, against forgetting a multilingual model's other directions while it learns one.

Shown one target language alone, a model soon writes that whatever its token says. So before the first step the base
translates some of the corpus's sentences into other languages, and those translations onward, and each batch gets a
few of these pairs.
"""

import random
from pathlib import Path

import numpy as np

from dragoman.config.search import Greedy
from dragoman.engines.engine import Source
from dragoman.engines.loading import load_engine
from dragoman.nn.models import Build
from dragoman.sources import Ids
from dragoman.storage.folder import Weights, read_config
from dragoman.text.languages import WIDELY_USED
from dragoman.text.multilingual import Multilingual
from dragoman.text.tokenizer import EOS, UNK
from dragoman.training.batches import BatchBuilder
from dragoman.training.budget import stopwatch
from dragoman.training.checkpoint import Checkpoint
from dragoman.training.dataset import Examples, Sequences
from dragoman.training.distributed import World

_ARRAYS = ("replayed sources", "replayed source offsets", "replayed targets", "replayed target offsets")
_TOKEN_SHARE, _TIME_SHARE = 0.1, 0.05  # of the run's: the most that the base writes, and the most that it may take
_MOST_SENTENCES = 20_000
_CHUNK = 64  # sentences, between which a stop or the time is noticed
_LONGEST = 60  # tokens of a sentence that is translated
_RATIO, _SPARE_TOKENS = 2, 5  # of the length cap


def replays(checkpoint: Checkpoint, is_resumed: bool, forget: bool) -> bool:
    """A model that writes one language has no others to lose."""
    if is_resumed:
        return _ARRAYS[0] in checkpoint.arrays
    return bool(checkpoint.multilingual and not checkpoint.multilingual.only_target and not forget)


class Replay:
    """Makes the batches' `replayed` pairs, or takes them from the checkpoint. A finished run keeps none."""

    def __init__(self, batches: BatchBuilder, checkpoint: Checkpoint) -> None:
        self._batches, self._checkpoint = batches, checkpoint
        if _ARRAYS[0] in checkpoint.arrays:
            arrays = [checkpoint.arrays[name] for name in _ARRAYS]
            self._keep(Sequences(arrays[0], arrays[1]), Sequences(arrays[2], arrays[3]))

    def state(self) -> Weights:
        pairs = self._batches.replayed
        sides = (pairs.sources, pairs.targets) if pairs else [Sequences.from_inputs([])] * 2
        return dict(zip(_ARRAYS, (array for side in sides for array in (side.values, side.offsets)), strict=True))

    def translate(self, folder: Path, world: World, build: Build | None) -> None:
        """By the model in this folder, which must have a language of the corpus. Nothing, if the job is stopped."""
        config, checkpoint, examples = read_config(folder), self._checkpoint, self._batches.examples
        assert config.multilingual
        assert checkpoint.multilingual
        multilingual, plan, draw = config.multilingual, checkpoint.plan, random.Random(checkpoint.seed)
        own = [checkpoint.multilingual.find(label) for label in checkpoint.langs or ()]
        if not (sides := [side for side, language in enumerate(own) if language in multilingual.languages]):
            return
        build = build if config.custom else None
        engine, _ = load_engine(folder, config.model, world.threads, str(world.device), "auto", None, build=build)
        deadline = stopwatch.now() + _TIME_SHARE * checkpoint.budget.seconds
        room, languages = _TOKEN_SHARE * plan.steps * plan.training.batch_tokens, _languages_to_draw(multilingual)
        sources, targets = list[Ids](), list[Ids]()

        def request(is_onward: bool) -> Source | None:
            if is_onward and targets:
                ids = _as_source(draw.choice(targets), multilingual)
            elif draw.choice(sides):
                ids = _as_source(tuple(examples.targets[draw.randrange(len(examples))].tolist()), multilingual)
            else:
                ids = tuple(examples.sources[draw.randrange(len(examples))].tolist())
            target = draw.choice(draw.choice(languages))
            is_learnt = target == own[1].token and own[0].token in ids  # there the corpus knows better
            if is_learnt or target in ids or len(ids) > _LONGEST or max(ids) >= config.model.vocab_size:
                return None
            return Source(ids, min(_RATIO * len(ids) + _SPARE_TOKENS, plan.longest - 1), prefix=(target,))

        for _ in range(_MOST_SENTENCES // _CHUNK):
            chunk = list(filter(None, (request(number % 2 == 1) for number in range(_CHUNK))))
            found = engine.search(chunk, Greedy(False, generation=config.search)) if chunk else []
            for source, outputs in zip(chunk, found, strict=True):
                written = outputs[0].ids if outputs else ()
                room -= len(written)
                if 1 < len(written) < source.cap and UNK not in written:  # at the cap it was caught in repetition
                    assert isinstance(source.ids, tuple)
                    sources.append(source.ids)
                    targets.append((*written, EOS))
            if world.signals:
                return
            if room <= 0 or stopwatch.now() > deadline:
                break
        self._keep(Sequences.from_inputs(sources), Sequences.from_inputs(targets))

    def _keep(self, sources: Sequences, targets: Sequences) -> None:
        self._batches.replayed = Examples(sources, targets, np.arange(len(sources)), 0) or None


def _as_source(target: Ids, multilingual: Multilingual) -> Ids:
    """A target has its language's token first, where a source may have it last."""
    return (*target[1:], target[0]) if multilingual.source_token == "last" else target


def _languages_to_draw(multilingual: Multilingual) -> list[list[int]]:
    """The tokens of three lists that are drawn from equally: English, the widely used languages, and all."""
    lists = ["en"], WIDELY_USED, multilingual.tags
    found = ([language.token for language in map(multilingual.match, tags) if language] for tags in lists)
    return list(filter(None, found))
