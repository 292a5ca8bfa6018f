"""The blocks of the paper, each usable alone, and the models that are built from them. Start at transformer.py."""

import torch

from dragoman import edits
from dragoman.config.schedule import warmup_rate
from dragoman.config.settings import ModelSettings
from dragoman.nn import models  # noqa: F401  (so that it is in the snapshot)
from dragoman.nn.adapters import LoRA
from dragoman.nn.hooks import watch
from dragoman.nn.label_smoothing import LabelSmoothing
from dragoman.nn.masks import causal_mask, padding_mask
from dragoman.nn.packed import Packed
from dragoman.nn.rnn import RNN
from dragoman.nn.scores import AdditiveScore, BilinearScore, ConcatScore, DotScore
from dragoman.nn.seq2seq import Seq2Seq
from dragoman.nn.speech import SpeechTransformer
from dragoman.nn.transformer import (
    Decoder,
    DecoderLayer,
    Embedding,
    Encoder,
    EncoderLayer,
    FeedForward,
    Generator,
    LayerNorm,
    MultiHeadAttention,
    PositionalEncoding,
    Residual,
    ScaledDotScore,
    Transformer,
    attention,
    concat_heads,
    sinusoids,
    split_heads,
)

__all__ = [
    "RNN",
    "AdditiveScore",
    "BilinearScore",
    "ConcatScore",
    "Decoder",
    "DecoderLayer",
    "DotScore",
    "Embedding",
    "Encoder",
    "EncoderLayer",
    "FeedForward",
    "Generator",
    "LabelSmoothing",
    "LayerNorm",
    "LoRA",
    "ModelSettings",
    "MultiHeadAttention",
    "Packed",
    "PositionalEncoding",
    "Residual",
    "ScaledDotScore",
    "Seq2Seq",
    "SpeechTransformer",
    "Transformer",
    "attention",
    "causal_mask",
    "concat_heads",
    "padding_mask",
    "sinusoids",
    "split_heads",
    "warmup_rate",
    "watch",
]

edits.take_snapshot(also=[torch.nn.functional, torch.nn.Linear, torch.nn.LayerNorm, torch.nn.RMSNorm, torch.nn.Dropout])
