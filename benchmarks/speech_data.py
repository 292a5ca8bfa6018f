"""Real speech from Debian's packages, as lists of recordings: Asterisk's prompts, and pocketsphinx's LibriVox files."""

import gzip
import random
import re
import zlib
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from benchmarks.harness import read_lines, write_lines

PAUSES = (0.2, 1.0)  # seconds, between the prompts of a long recording

_SHARES = {"train": 60, "dev": 15, "test": 25}  # per cent
_SOUNDS = "usr/share/asterisk/sounds/en_US_f_Allison"
_NO_SPEECH = ("silence/10", "beep", "beeperr", "ascending-2tone", "confbridge-join", "tt-monkeys")
_NOT_SPOKEN = re.compile(r"\[.*?\]|\(.*?\)|<.*?>")
_KEYS = {"*": "star", "#": "pound"}


class Row(NamedTuple):
    path: Path
    text: str


def prompts(data: Path) -> dict[str, list[Row]]:
    """By split. A transcript's normalised words alone decide its split, so none is in two."""
    from dragoman.evaluation.transcripts import normalize

    listing = gzip.decompress((data / "usr/share/doc/asterisk-core-sounds-en/core-sounds-en.txt.gz").read_bytes())
    places = [split for split, share in _SHARES.items() for _ in range(share)]
    splits: dict[str, list[Row]] = {split: [] for split in _SHARES}
    for line in listing.decode().splitlines():
        name, _, text = line.partition(":")
        text = " ".join(_KEYS.get(word, word) for word in _NOT_SPOKEN.sub("", text).split())
        path = data.resolve() / _SOUNDS / f"{name}.wav"
        if path.is_file() and (words := normalize([text], "en")[0]):
            splits[places[zlib.crc32(words.encode()) % len(places)]].append(Row(path, text))
    return splits


def librivox(data: Path) -> list[Row]:
    """Another voice, another subject and twice the sample rate."""
    folder = data.resolve() / "usr/share/pocketsphinx/test/data/librivox"
    rows = re.findall(r"<s> (.*) </s> \((.*)\)", "\n".join(read_lines(folder / "transcription")))
    return [Row(folder / f"{name}.wav", text) for text, name in rows]


def joined(rows: Sequence[Row], path: Path) -> Row:
    """One long recording of them all, in a random order and with pauses between."""
    import numpy as np
    import soundfile

    draw, parts, rate = random.Random(0), [], soundfile.info(rows[0].path).samplerate
    rows = draw.sample(rows, len(rows))
    for row in rows:
        parts += [soundfile.read(row.path)[0], np.zeros(round(rate * draw.uniform(*PAUSES)))]
    soundfile.write(path, np.concatenate(parts), rate)
    return Row(path.resolve(), " ".join(row.text for row in rows))


def without_speech(data: Path, out: Path) -> list[Path]:
    """Asterisk's silence, tones and monkeys; and hiss, rumble, hum, knocks and a tune, which are made in `out`."""
    import numpy as np
    import soundfile

    rate, draw = 16_000, np.random.default_rng(0)
    seconds = np.arange(12 * rate) / rate
    hiss, notes = draw.normal(size=len(seconds)), 220 * 2 ** (draw.integers(0, 13, 48) / 12)
    made = {
        "hiss": hiss,
        "rumble": np.convolve(hiss, np.ones(40), "same"),
        "hum": sum(np.sin(2 * np.pi * 50 * n * seconds) / n for n in range(1, 12)),
        "gusts": hiss * (1.1 + np.sin(2 * np.pi * 0.6 * seconds)),
        "knocks": np.convolve(hiss, np.ones(20), "same") * np.exp(-40 * (seconds % 0.7)),
        "tune": sum(np.sin(2 * np.pi * n * notes.repeat(rate // 4) * seconds) / n for n in (1, 2, 3))
        * np.exp(-8 * (seconds % 0.25)),
    }
    for name, samples in made.items():
        soundfile.write(out / f"{name}.wav", 0.3 * samples / np.abs(samples).max(), rate)
    return [*(data / _SOUNDS / f"{name}.wav" for name in _NO_SPEECH), *(out / f"{name}.wav" for name in made)]


def write_list(path: Path, rows: Sequence[Row]) -> Path:
    return write_lines(path, (f"{row.path}\t{row.text}" for row in rows))
