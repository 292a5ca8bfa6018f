"""Random models and requests, for comparing the engines."""

import math
import random

import pytest
import safetensors.numpy
import torch

from dragoman.config.settings import ModelSettings
from dragoman.engines.engine import Source
from dragoman.engines.native_engine import NativeEngine
from dragoman.engines.torch_engine import TorchEngine
from dragoman.kernels import builds
from dragoman.nn.models import build_model
from dragoman.storage.folder import WEIGHTS
from dragoman.text.tokenizer import EOS

KERNELS = [path for path in builds.paths() if path != builds.PYTORCH]
BUILDS = [path for path in KERNELS if "bf16" not in path]
needs_native = pytest.mark.skipif(not BUILDS, reason="the C++ was not built")
SCREENED = {"vocab_size": 6000, "d_ff": 32, "encoder_layers": 1, "decoder_layers": 1, "norm": "pre"}
"""A shape, less its width, whose output layer the native engine screens once it is `peaked`."""
SCREENED |= {"tie_generator": False, "tie_embeddings": False}


def make(folder, seed=0, change=lambda model: None, **shape):
    """A random model in which some tokens may not be written, and a function that opens it in the native engine."""
    torch.manual_seed(seed)
    described = ModelSettings(**{"vocab_size": 37, "d_model": 20, "d_ff": 33, "heads": 2} | shape)
    model = build_model(described).eval()
    for parameter in model.parameters():
        spread = 0.3 if parameter.ndim == 1 else min(0.5, 1 / math.sqrt(parameter.shape[1]))
        parameter.data = spread * torch.randn_like(parameter) + (parameter.data == 1).all()
    model.generator.allowed.copy_(torch.rand(described.vocab_size) < 0.8)[:5] = torch.tensor([0, 0, 1, 1, 1])
    change(model)
    safetensors.numpy.save_file({name: t.numpy() for name, t in model.tensors().items()}, folder / WEIGHTS)
    return TorchEngine(model), lambda exact, threads=1: NativeEngine(folder, described, exact, threads)


def peaked(model, strengths=(1, 1, 1)):
    """As in a trained model, a few tokens rival each other after any one, and they lie anywhere in the vocabulary."""
    embeddings = model.target_embedding.weight.data
    model.decoder.norm.weight.data.fill_(1)
    shares = (strength * (0.7 + 0.3 * torch.rand(len(embeddings), 1)) for strength in strengths)
    rivals = [embeddings[torch.randperm(len(embeddings))] * share for share in shares]
    model.generator.weight.data = sum(rivals) * 16 / embeddings.shape[1] ** 0.5
    embeddings *= 5


def sources(count, seed=0, vocabulary=37, longest=14, cap=9):
    draw = random.Random(seed)
    ids = ((*draw.choices(range(3, vocabulary), k=draw.randrange(longest)), EOS) for _ in range(count))
    return [Source(some, draw.randint(1, cap), draw.getrandbits(64)) for some in ids]


def assert_same_outputs(found, wanted):
    assert [[output.ids for output in outputs] for outputs in found] == [[o.ids for o in some] for some in wanted]
    totals = ([output.log_probability for outputs in side for output in outputs] for side in (found, wanted))
    assert next(totals) == pytest.approx(next(totals), abs=1e-3, nan_ok=True)
