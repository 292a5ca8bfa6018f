"""The speed trial: a quick measure of the machine, from which a budget in minutes becomes a budget in tokens."""

import time

import torch

from dragoman.config.settings import ModelSettings, TrainingSettings
from dragoman.kernels.accelerate import accelerate
from dragoman.nn.packed import Packed
from dragoman.nn.transformer import Transformer
from dragoman.training import criterion
from dragoman.training.cost import time_per_token
from dragoman.training.optimizer import Optimizer

_TRIAL = ModelSettings(vocab_size=1500, d_model=192, d_ff=384, heads=6, encoder_layers=2, decoder_layers=1, dropout=0)
_LENGTH = 24  # of its sentences
_FEWEST_STEPS, _SECONDS = 3, 0.25
_SUSTAINED = 0.85  # of the speed of the fastest step, over a run


def operations_per_second(device: torch.device, threads: int) -> float:
    """In the units of `time_per_token`, from whole steps of a small model.

    The fastest step counts, since noise only ever slows one down.
    """
    sentences = min(16 * threads + 32, 256) if device.type == "cpu" else 512
    model = accelerate(Transformer(_TRIAL), quiet=True).to(device)
    optimizer = Optimizer(model, TrainingSettings(average_share=0))
    tokens = torch.randint(_TRIAL.vocab_size, (sentences, _LENGTH), generator=torch.Generator().manual_seed(0))
    batch = Packed.of(tokens.tolist(), device)
    times: list[float] = []
    while len(times) < _FEWEST_STEPS or sum(times) < _SECONDS:
        start = time.perf_counter()
        criterion.loss(model, batch, batch, batch.values).backward()
        optimizer.step(rate=0.01)
        optimizer.weights[0].item()  # waits for a GPU
        times.append(time.perf_counter() - start)
    return _SUSTAINED * time_per_token(_TRIAL, batch=tokens.numel()) * tokens.numel() / min(times)
