"""Audio files, read with soundfile."""

import os
import unicodedata
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from dragoman.audio.frames import Frames
from dragoman.errors import DragomanError, import_extra
from dragoman.text.lines import harmless

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

SUFFIXES: tuple[str, ...] = (".wav", ".flac", ".mp3", ".ogg", ".opus", ".aif", ".aiff", ".caf", ".sph")
SUFFIXES += (".m4a", ".aac", ".mp4", ".webm", ".wma", ".amr")  # unreadable, but no more to be learnt as text
LONGEST_SECONDS = 40  # 1,000 tokens, for a model that hears a recording whole

_BLOCK_SECONDS, _BLOCK_SAMPLES = 30, 1 << 22  # that are read at once, at most


def names_recording(text: str) -> bool:
    return text.rstrip()[-5:].lower().endswith(SUFFIXES)


def are_recordings(sources: Sequence[str]) -> bool:
    """A corpus's sources are all of one kind."""
    return len(sources) > 0 and isinstance(sources[0], Recording)


class BadRecordingError(DragomanError):
    def __init__(self, recording: "Recording", fault: str, advice: str) -> None:
        where = f" ({recording.row})" if recording.row else ""
        super().__init__(f"The recording {harmless(str(recording.path), 300)}{where} {fault}.", advice)

    def __reduce__(self) -> tuple[type, tuple[str, str]]:
        """So that it can come back from a worker process."""
        return DragomanError, (self.cause, self.advice)


class Recording(str):
    """A file's name as the user wrote it, so that it can stand wherever a source text does.

    It also knows the folder that the name starts from, and the row of the list that gave it.
    """

    folder: Path
    row: str

    def __new__(cls, name: str, folder: Path = Path(), row: str = "") -> "Recording":
        self = super().__new__(cls, name)
        self.folder, self.row = folder, row
        return self

    @classmethod
    def of(cls, source: str) -> "Recording":
        return source if isinstance(source, Recording) else cls(source)

    @property
    def path(self) -> Path:
        """A list is read in NFC, while the disk may spell accents apart; and Windows writes backslashes."""
        names = (str(self), self.strip(), unicodedata.normalize("NFD", self.strip()), self.strip().replace("\\", "/"))
        return self.folder / next((name for name in names if os.path.lexists(self.folder / name)), self.strip())

    @cached_property
    def measures(self) -> tuple[float, int]:
        """The seconds and the sample rate, from the file's header."""
        with self._open() as file:
            if file.format == "FLAC":  # whose header still claims every frame when the file is cut short
                file.seek(file.frames - 1)
            return file.frames / file.samplerate, file.samplerate

    def check_length(self) -> None:
        if (seconds := self.measures[0]) > LONGEST_SECONDS:
            fault = f"is too long: {seconds:,.1f} seconds, where the most is {LONGEST_SECONDS}"
            raise BadRecordingError(self, fault, "Cut it at its pauses.")

    def frames(self, rate: int) -> Frames:
        """What one of our own models hears, at this sample rate."""
        from dragoman.audio.features import log_mel

        return log_mel(self.samples(rate), rate)

    def samples(self, rate: int) -> "NDArray[np.float32]":
        """All of a short recording."""
        import numpy as np

        self.check_length()
        return np.concatenate(list(self.blocks(rate)))

    def blocks(self, rate: int) -> Iterator["NDArray[np.float32]"]:
        """The mean of the channels, resampled, in pieces of a bounded size."""
        import numpy as np

        damaged = BadRecordingError(self, "is damaged", "Record or convert it again.")
        with self._open() as file:
            size = min(_BLOCK_SECONDS * file.samplerate, _BLOCK_SAMPLES // file.channels)
            resampler = import_extra("soxr", "speech").ResampleStream(file.samplerate, rate, 1)
            is_first = True
            while len(block := file.read(size, dtype="float32", always_2d=True)):
                if not np.isfinite(samples := block.mean(1)).all():
                    raise damaged
                yield samples if file.samplerate == rate else resampler.resample_chunk(samples)
                is_first = False
            if is_first:
                raise damaged
            yield resampler.resample_chunk(np.empty(0, np.float32), last=True)

    @contextmanager
    def _open(self) -> Iterator[Any]:
        soundfile, path = import_extra("soundfile", "speech"), self.path
        if not os.path.isfile(path):  # noqa: PTH113  # which, unlike Path's, takes any name
            advice = "A path starts from the list's own folder." if self.row else "This model takes audio files."
            raise BadRecordingError(self, "is missing", advice)
        empty = BadRecordingError(self, "is empty", "Record it again, or take it out.")
        try:
            if not path.stat().st_size:
                raise empty
            with path.open("rb") as raw, soundfile.SoundFile(raw.fileno(), closefd=False) as file:
                if not file.frames:
                    raise empty
                yield file
        except OSError as error:
            raise BadRecordingError(self, f"cannot be read: {error.strerror}", "Check its permissions.") from None
        except soundfile.SoundFileError:
            raise BadRecordingError(self, "is damaged, or in an unknown format", "Save it as WAV or FLAC.") from None
