"""Audio files, read with soundfile."""

import os
import unicodedata
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cache, cached_property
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
_LOUDEST = 2.0**31  # some programs save floats on the scale of integers
_ID3V1_BYTES, _LEAST_PART_BYTES = 128, 2048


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

    def check_length(self, seconds: float | None = None) -> None:
        if (seconds := seconds or self.measures[0]) > LONGEST_SECONDS:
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
        kept, count = [], 0
        for block in self.blocks(rate):
            if (count := count + len(block)) <= LONGEST_SECONDS * rate:
                kept.append(block)
        self.check_length(count / rate)  # since an MP3 can be longer than its header says
        return np.concatenate(kept)

    def blocks(self, rate: int) -> Iterator["NDArray[np.float32]"]:
        """In one channel, resampled, in pieces of a bounded size."""
        import numpy as np

        damaged, is_empty = BadRecordingError(self, "is damaged", "Record or convert it again."), True
        with self._open() as first:
            for file in _parts(first):
                size, left = min(_BLOCK_SECONDS * file.samplerate, _BLOCK_SAMPLES // file.channels), file.frames
                resampler = import_extra("soxr", "speech").ResampleStream(file.samplerate, rate, 1)
                while len(block := file.read(min(size, left), dtype="float32", always_2d=True)):
                    if not np.abs(block).max() <= _LOUDEST:  # or NaN
                        raise damaged
                    samples, left, is_empty = _mono(block), left - len(block), False
                    yield samples if file.samplerate == rate else resampler.resample_chunk(samples)
                yield resampler.resample_chunk(np.empty(0, np.float32), last=True)
        if is_empty:
            raise damaged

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
            with path.open("rb") as raw, _sound_file()(raw.fileno(), closefd=False) as file:
                if not file.frames:
                    raise empty
                yield file
        except OSError as error:
            raise BadRecordingError(self, f"cannot be read: {error.strerror}", "Check its permissions.") from None
        except soundfile.SoundFileError:
            raise BadRecordingError(self, "is damaged, or in an unknown format", "Save it as WAV or FLAC.") from None


@cache
def _sound_file() -> Any:
    class SoundFile(import_extra("soundfile", "speech").SoundFile):  # type: ignore[misc]
        def seekable(self) -> bool:
            """If it may, soundfile seeks after each read, and that garbles an MP3's next frames."""
            return False

    return SoundFile


def _parts(file: Any) -> Iterator[Any]:
    """The open file and, once that has been read, what else it holds.

    libsndfile ends an MP3 where its header says, which in joined files is after the first. Without a header, it guesses
    the length from the first frame's bit rate.
    """
    yield file
    descriptor, start = file.name, 0
    while file.format == "MP3" and (end := os.lseek(descriptor, 0, os.SEEK_CUR)) > start:
        start = end + _ID3V1_BYTES if os.read(descriptor, 3) == b"TAG" else end
        if os.fstat(descriptor).st_size - start < _LEAST_PART_BYTES:
            return
        os.lseek(descriptor, start, os.SEEK_SET)
        try:
            part = _sound_file()(descriptor, closefd=False)
        except import_extra("soundfile", "speech").SoundFileError:  # what is left is no sound, but a picture or lyrics
            return
        with part:
            yield part


def _mono(block: "NDArray[np.float32]") -> "NDArray[np.float32]":
    """The mean of the channels, unless they cancel, as when a balanced microphone is plugged into a stereo socket."""
    mean: NDArray[np.float32] = block.mean(1)
    return block[:, 0].copy() if block.shape[1] == 2 and mean.std() < block[:, 0].std() / 10 else mean
