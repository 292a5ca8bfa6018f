"""From settings to a model."""

from dragoman.nn.rnn import RNN
from dragoman.nn.seq2seq import Seq2Seq
from dragoman.nn.transformer import Transformer
from dragoman.settings import ModelSettings


def build_model(settings: ModelSettings) -> Seq2Seq:
    return RNN(settings) if settings.architecture == "rnn" else Transformer(settings)
