"""A recording as a model hears it. Text models meet this type too, so it imports NumPy only when it is used."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

BANDS = 40
FRAMES_A_SECOND = 100
FRAMES_A_TOKEN = 4
TOKENS_A_SECOND = FRAMES_A_SECOND / FRAMES_A_TOKEN

SILENCE = -0.7
"""Whisper's frames in a pause, at a usual volume. The native engine's cached padding is a window of nothing else."""


@dataclass(frozen=True)
class Frames:
    """It holds bytes so that, like a tuple of ids, it can be compared and hashed."""

    data: bytes
    width: int = FRAMES_A_TOKEN * BANDS  # of the frames that make one position of the encoder, side by side

    @property
    def values(self) -> "NDArray[np.float16]":
        """[positions, width]"""
        import numpy as np

        return np.frombuffer(self.data, np.float16).reshape(-1, self.width)

    def padded(self, positions: int) -> "Frames":
        """With its last position, which is to be silent, repeated up to so many."""
        return Frames(self.data + self.data[-2 * self.width :] * (positions - len(self)), self.width)

    def __len__(self) -> int:
        return len(self.data) // (2 * self.width)
