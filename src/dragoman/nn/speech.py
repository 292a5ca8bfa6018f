"""The Speech-Transformer (after Dong et al. 2018) and Whisper: convolutions in place of the source's embedding."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from dragoman.audio.frames import BANDS
from dragoman.config.settings import ModelSettings
from dragoman.nn.transformer import Embedding, Transformer


class SpeechTransformer(Transformer):
    """A Transformer whose source is log-mel frames, a few to a position: [batch, length, frames * bands]."""

    def make_embeddings(self, settings: ModelSettings) -> tuple[nn.Module, Embedding]:
        table = Embedding(settings.vocab_size, settings.d_model, scaled=settings.scale_embeddings)
        if settings.front_end == "whisper":
            return WhisperFrontEnd(settings.mel_bands, settings.d_model), table
        return FrontEnd(settings.d_model), table

    def encode(self, source: Tensor, source_mask: Tensor) -> Tensor:
        return self.encoder(self.positions(self.source_embedding(source, source_mask)), source_mask)


class FrontEnd(nn.Module):
    """Two convolutions, each 6 wide with a stride of 2, turn every four frames into one vector.

    A convolution is written as a linear layer on a pair of frames and the pairs on either side.
    """

    def __init__(self, d_model: int) -> None:
        super().__init__()
        self.first = nn.Linear(6 * BANDS, d_model)
        self.second = nn.Linear(6 * d_model, d_model)
        self.norm = nn.LayerNorm(d_model)

    def forward(self, frames: Tensor, mask: Tensor) -> Tensor:
        batch, length, _ = frames.shape
        x = self.first(_with_neighbours(frames.reshape(batch, 2 * length, -1))).relu()
        x = x.reshape(batch, length, -1) * mask.mT  # what follows a recording's end is silence again
        return self.norm(self.second(_with_neighbours(x)))


class WhisperFrontEnd(nn.Module):
    """Radford et al. 2022. Two convolutions, each 3 wide and followed by a GELU. The second has a stride of 2.

    A convolution is written as a linear layer on a frame and the frames on either side.
    """

    def __init__(self, bands: int, d_model: int) -> None:
        super().__init__()
        self.first = nn.Linear(3 * bands, d_model)
        self.second = nn.Linear(3 * d_model, d_model)

    def forward(self, frames: Tensor, mask: Tensor) -> Tensor:
        batch, length, _ = frames.shape
        x = functional.gelu(self.first(_with_neighbours(frames.reshape(batch, 2 * length, -1))))
        return functional.gelu(self.second(_with_neighbours(x)[:, ::2]))


def _with_neighbours(x: Tensor) -> Tensor:
    """Each row between those before and after it, or zeros at the ends: [batch, rows, n] -> [batch, rows, 3 n]."""
    padded = functional.pad(x, (0, 0, 1, 1))
    return torch.cat([padded[:, :-2], x, padded[:, 2:]], dim=-1)
