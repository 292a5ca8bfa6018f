"""Whisper's language identification and no-speech probability, from the first steps of the search itself."""

from collections.abc import Sequence

import torch
from torch import Tensor

from dragoman.engines.engine import Detection, Source
from dragoman.nn.seq2seq import DecoderState
from dragoman.text.tokenizer import BOS


class Detector:
    """A DecoderState around another. It takes the first step at once, and puts each source's language in its prefix.

    A search of `sources` then fills in `detections`.
    """

    def __init__(self, state: DecoderState, sources: Sequence[Source], no_speech: int, device: torch.device) -> None:
        self._state, self._length, self._owners = state, 0, list(range(len(sources)))
        self._first = state.step(torch.full((len(sources),), BOS, device=device))
        self.sources: list[Source] = []
        self.detections: list[Detection] = []
        for source, logits in zip(sources, self._first, strict=True):
            language, share = [], 1.0
            if source.languages:
                shares = logits[list(source.languages)].softmax(-1)
                language, share = [source.languages[int(shares.argmax())]], float(shares.max())
            self.sources.append(source._replace(prefix=(*language, *source.prefix), languages=()))
            self.detections.append(Detection(float(logits.softmax(-1)[no_speech]), share, 0.0))

    def step(self, tokens: Tensor) -> Tensor:
        logits = self._state.step(tokens) if self._length else self._first
        for owner in set(self._owners):
            prefix, found = self.sources[owner].prefix, self.detections[owner]
            if self._length < len(prefix):
                # While tokens are forced, a beam's first row is its only hypothesis.
                log_prob = float(logits[self._owners.index(owner)].log_softmax(-1)[prefix[self._length]])
                self.detections[owner] = found._replace(forced=found.forced + log_prob)
        self._length += 1
        return logits

    def select(self, rows: Tensor) -> None:
        self._state.select(rows)
        self._owners = [self._owners[row] for row in rows.tolist()]
