"""Synthetic sounds without speech: tones and coloured noise, which come and go."""

import numpy as np
from numpy.typing import NDArray

_SECONDS = (0.2, 15)
_BURST_SECONDS = (0.1, 2)
_HERTZ = (80, 3000)
_PEAK = (0.05, 0.9)


def random_noise(random: np.random.Generator, rate: int, most_seconds: float) -> NDArray[np.float32]:
    """Bursts of one timbre, each at a pitch of its own: beeps, tunes, knocks or gusts."""

    def between(low: float, high: float) -> float:
        return float(np.exp(random.uniform(np.log(low), np.log(high))))

    length, burst = int(rate * min(between(*_SECONDS), most_seconds)), between(*_BURST_SECONDS)
    is_tonal, harmonics = random.random() < 0.6, np.arange(1, random.integers(2, 9))
    decay, glide = random.uniform(0, 6), random.choice([0, random.uniform(-0.4, 0.4)])
    samples, start = np.zeros(length), 0
    while start < length:
        count, hertz = min(int(rate * burst * random.uniform(0.5, 1.5)), length - start), between(*_HERTZ)
        progress = np.arange(count) / count
        if is_tonal:
            phase = 2 * np.pi * hertz / rate * np.cumsum(1 + glide * progress)
            sound = sum(np.sin(harmonic * phase) / harmonic for harmonic in harmonics)
        else:
            spectrum = np.fft.rfft(random.normal(size=count)) / (1 + np.fft.rfftfreq(count, 1 / rate) / hertz)
            sound = np.fft.irfft(spectrum, count)
        samples[start : start + count] = sound * np.exp(-decay * progress)
        start += count + int(count * max(random.uniform(-1, 1), 0))
    return (samples * between(*_PEAK) / np.abs(samples).max()).astype(np.float32)
