"""Whisper's log-mel frames, as its pretraining defined them."""

from functools import cache

import numpy as np
from numpy.typing import NDArray

from dragoman.audio.frames import Frames
from dragoman.config.settings import ModelSettings

RATE = 16_000
HOP = 160
SAMPLES_A_POSITION = 2 * HOP
POSITIONS_A_SECOND = RATE // SAMPLES_A_POSITION
SILENT_END = 25  # positions of real silence after a recording, before any that an engine adds

_INAUDIBLE, _QUIET, _USUAL, _LOUD = 1e-6, 0.1, 0.3, 2.0  # peaks
_CLICK = 8  # times the level that a thousandth of the samples pass. Speech stays below it
_N_FFT = 400
_RANGE = 8  # powers of ten below the loudest band, where silence begins
_LEAST_POWER = 1e-10
_LINEAR_MELS, _LINEAR_HERTZ, _LOG_STEP = 15, 1000, np.log(6.4) / 27  # Slaney's scale is linear up to there


def window_frames(samples: NDArray[np.float32], model: ModelSettings) -> Frames:
    """What a search takes: the samples and a little silence. The engine fills up the rest of the window."""
    samples = _leveled(samples)
    positions = -(-len(samples) // SAMPLES_A_POSITION) + SILENT_END
    return whisper_frames(samples, model.mel_bands, min(positions, model.longest_source))


def _leveled(samples: NDArray[np.float32]) -> NDArray[np.float32]:
    """Whisper takes very quiet or loud speech for none. Neither a click nor a constant offset counts as volume."""
    if not len(samples):
        return samples
    centered = samples - samples.mean()
    sizes = np.abs(centered)
    peak = min(float(sizes.max()), _CLICK * float(np.quantile(sizes[::7], 0.999)))
    if peak <= _INAUDIBLE or _QUIET <= peak <= _LOUD:
        return samples
    return np.clip(centered * np.float32(_USUAL / peak), -1, 1)


def whisper_frames(samples: NDArray[np.float32], bands: int, positions: int) -> Frames:
    """Of the samples and then silence, up to `positions`, which must hold them."""
    # Frames that no sample reaches are all alike, and for a short recording they are most of the window.
    count = min(2 * positions, (len(samples) + _N_FFT) // HOP + 1)
    padded = np.pad(np.pad(samples, (0, count * HOP - len(samples))), _N_FFT // 2, "reflect")
    spectrum = power_spectrum(np.lib.stride_tricks.sliding_window_view(padded, _N_FFT)[::HOP][:count])
    bins, weights, starts = _mel_filterbank(bands)
    # Not `@`, which would wake NumPy's own pool of threads, and multiply mostly zeros.
    power = np.add.reduceat(spectrum.T[bins] * weights[:, None], starts)
    loudness = np.log10(np.maximum(power.T, _LEAST_POWER))
    floor = max(loudness.max() - _RANGE, np.log10(_LEAST_POWER))
    values = np.full((2 * positions, bands), (floor + 4) / 4, np.float16)
    values[:count] = (np.maximum(loudness, floor) + 4) / 4
    return Frames(values.tobytes(), 2 * bands)


def power_spectrum(frames: NDArray[np.float32]) -> NDArray[np.float32]:
    """Under a Hann window: [frames, samples] -> [frames, frequencies]."""
    # With a `norm`, which the window undoes, NumPy stays in float32 and takes half the time.
    spectrum = np.fft.rfft(frames * _hann(frames.shape[1]), norm="forward")
    return np.asarray(spectrum.real**2 + spectrum.imag**2, np.float32)


@cache
def _hann(width: int) -> NDArray[np.float32]:
    return (width * np.hanning(width + 1)[:-1]).astype(np.float32)


@cache
def _mel_filterbank(bands: int) -> tuple[NDArray[np.intp], NDArray[np.float32], NDArray[np.intp]]:
    """Triangles of equal area, without their zeros: the frequencies, their weights, and where each band's begin."""
    mels = np.linspace(0, _LINEAR_MELS + np.log(RATE / 2 / _LINEAR_HERTZ) / _LOG_STEP, bands + 2)
    shares = np.where(mels < _LINEAR_MELS, mels / _LINEAR_MELS, np.exp(_LOG_STEP * (mels - _LINEAR_MELS)))
    edges, hertz = _LINEAR_HERTZ * shares[:, None], np.fft.rfftfreq(_N_FFT, 1 / RATE)
    low, middle, high = edges[:-2], edges[1:-1], edges[2:]
    triangles = np.minimum((hertz - low) / (middle - low), (high - hertz) / (high - middle)) * 2 / (high - low)
    band, bins = np.nonzero(triangles > 0)
    return bins, triangles[band, bins].astype(np.float32), np.searchsorted(band, np.arange(bands))
