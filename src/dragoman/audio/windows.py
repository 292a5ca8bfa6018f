"""Voice activity detection and chunking: a recording of any length as windows that are cut at its pauses.

Speech rises and falls several times a second, and silence, hiss and hum do not. So a moment is active if some band of
pitch is well above its lowest level nearby, however quiet both are. Whether that is speech is the model's to say.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from dragoman.audio.whisper_features import POSITIONS_A_SECOND, RATE, SAMPLES_A_POSITION, power_spectrum

Samples = NDArray[np.float32]

# Lengths are in the encoder's positions, of 20 ms each.
_SMOOTHING = 9
_NEARBY = 64  # on either side. A power of two
_LONG_PAUSE = 100  # ends a window
_MARGIN = 20  # of a pause, that stays with the speech beside it
_BRIEF = 50  # too short a recording to show a level to rise from
_PAUSE = 21  # over which a cut's loudness is judged
_SNAP = 25  # how far a time may move to reach a pause

_BAND_EDGES = np.array([100, 450, 800, 1200, 1700, 2300, 3000, 3800]) // POSITIONS_A_SECOND  # from hertz
_RISE, _WAVER = 10 ** (8 / 10), 10 ** (5 / 10)  # 8 dB, and the 5 by which steady noise wavers
_LEAST_POWER = 1e-7  # in a band: a little over what rounding to 16 bits leaves there


@dataclass(frozen=True)
class Window:
    """A stretch of a recording at 16 kHz. `start` and its `len` count positions."""

    start: int
    samples: Samples
    power: Samples  # at each position
    active: NDArray[np.bool_]

    def __len__(self) -> int:
        return len(self.active)

    @property
    def seconds(self) -> float:
        return len(self) / POSITIONS_A_SECOND

    def part(self, start: int, end: int) -> "Window":
        samples = self.samples[start * SAMPLES_A_POSITION : end * SAMPLES_A_POSITION].copy()
        return Window(self.start + start, samples, self.power[start:end], self.active[start:end])

    def quietest(self, start: int, end: int) -> int:
        """Where to cut, in this range: in the deepest pause, or else between two words."""
        level = np.log(self.power + _LEAST_POWER)
        wide = _smoothed(level, _PAUSE)
        middle = start + int(wide[start:end].argmin())  # which may be a short word between two gaps
        start, end = max(middle - _PAUSE, start), min(middle + _PAUSE, end)
        return start + int((_smoothed(level, 3) + wide / 10)[start:end].argmin())

    def halves(self) -> list["Window"]:
        cut = self.quietest(len(self) // 4, len(self) - len(self) // 4)
        return [self.part(0, cut), self.part(cut, len(self))]

    def nearest_pause(self, position: int) -> int:
        """The position itself, if no pause is near."""
        first = max(position - _SNAP, 0)
        quiet = first + np.flatnonzero(~self.active[first : position + _SNAP])
        return int(quiet[np.abs(quiet - position).argmin()]) if len(quiet) else position

    def trimmed(self, start: int, end: int) -> tuple[int, int] | None:
        """This range without the pauses at its ends, or None if it is all pause."""
        heard = start + np.flatnonzero(self.active[start:end])
        return (int(heard[0]), int(heard[-1]) + 1) if len(heard) else None


def cut_windows(blocks: Iterable[Samples], longest: int) -> Iterator[Window]:
    """All that is active, in windows of up to `longest` positions that never overlap. It holds only a few at a time."""
    held, start, done = np.empty(0, np.float32), 0, 0  # `held` begins at `start`, and is dealt with up to `done`
    blocks, has_ended = iter(blocks), False
    while not has_ended:
        while not has_ended and len(held) < (4 * longest + 2 * _NEARBY) * SAMPLES_A_POSITION:
            block = next(blocks, None)
            held, has_ended = (held, True) if block is None else (np.concatenate([held, block]), False)
        if not len(held):
            return
        whole = _measured(held, start)
        known = len(whole) if has_ended else len(whole) - _NEARBY  # what comes later may still change the rest
        while heard := whole.trimmed(done, known):
            done = max(heard[0] - _MARGIN, done)
            if not has_ended and done + longest > known:
                break
            end = _end_of_window(whole, done, longest)
            yield whole.part(done, end)
            done = end
        else:
            done = max(done, known - _MARGIN)
        dropped = max(done - _NEARBY, 0)
        held, start, done = held[dropped * SAMPLES_A_POSITION :], start + dropped, done - dropped


def windows_without_speech() -> list[Window]:
    """A second each of silence, a beep and a hiss."""
    beep, hiss = 0.2 * np.sin(2 * np.pi * 700 * np.arange(RATE) / RATE), np.random.default_rng(0).normal(0, 0.05, RATE)
    return [_measured(samples.astype(np.float32), 0) for samples in (np.zeros(RATE), beep, hiss)]


def _end_of_window(whole: Window, start: int, longest: int) -> int:
    heard = start + np.flatnonzero(whole.active[start : start + longest + _LONG_PAUSE])
    last = int(heard[np.append(np.diff(heard) > _LONG_PAUSE, True).argmax()]) + 1
    if last <= start + longest and (last + _MARGIN <= start + longest or len(whole) <= start + longest):
        return min(last + _MARGIN, len(whole))
    return whole.quietest(start + longest // 2, start + longest)


def _measured(samples: Samples, start: int) -> Window:
    frames = np.pad(samples, (0, -len(samples) % SAMPLES_A_POSITION), "edge").reshape(-1, SAMPLES_A_POSITION)
    bands = np.add.reduceat(power_spectrum(frames)[:, : _BAND_EDGES[-1]], _BAND_EDGES[:-1], axis=1).T
    levels = _smoothed(bands, _SMOOTHING)
    floor = np.zeros_like(levels) if len(frames) < _BRIEF else _noise_floor(levels)
    return Window(start, samples, bands.sum(0), (levels / np.maximum(floor, _LEAST_POWER)).max(0) > _RISE)


def _smoothed(values: Samples, width: int) -> Samples:
    """The moving average, along the last axis."""
    sums = _mirrored(values, width).cumsum(-1, np.float64)
    return ((sums[..., width:] - sums[..., :-width]) / width).astype(np.float32)


def _noise_floor(levels: Samples) -> Samples:
    """The lowest level nearby. It is higher where one side stays loud, as after a noise has started."""
    lowest = _mirrored(levels, 2 * _NEARBY)
    for power in range(_NEARBY.bit_length() - 1):  # a moving minimum, whose width doubles in each round
        lowest = np.minimum(lowest[..., 2**power :], lowest[..., : -(2**power)])
    before, after = lowest[..., : levels.shape[-1]], lowest[..., -levels.shape[-1] :]
    return np.maximum(np.minimum(before, after), np.maximum(before, after) * (_WAVER / _RISE))


def _mirrored(values: Samples, added: int) -> Samples:
    return np.pad(values, [(0, 0)] * (values.ndim - 1) + [(added - added // 2, added // 2)], "symmetric")
