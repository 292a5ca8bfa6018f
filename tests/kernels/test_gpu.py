"""The path for GPUs: what can be shown of it on a CPU, and then the same on a GPU if there is one."""

import inspect
import math

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import dragoman
from dragoman.config.settings import TrainingSettings
from dragoman.kernels import devices, pytorch, reference
from dragoman.nn.packed import Layout, to_device
from dragoman.training import criterion, log, optimizer, trainer
from dragoman.training.distributed import World
from dragoman.training.sampled_softmax import sample_candidates
from dragoman.training.trainer import Trainer
from tests.support.fakes import perturbed_model
from tests.support.runs import (  # noqa: F401
    LENGTHS,
    corpus,
    loss_and_gradient,
    no_pictures,
    out,
    random_batch,
    records,
    spoil_losses,
    train,
)

needs_cuda = pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no CUDA device")
CUDA = torch.device("cuda", 0)
BATCH = random_batch([(9, 1), (2, 4), (1, 1), (60, 3), (3, 2)])
SHAPE = {"d_model": 32, "heads": 2}
RECIPES = [
    {"optimizer": "adam", "softmax_samples": 0},
    {"softmax_samples": 2, "softmax_rivals": 2, "word_dropout": 0.1, "accumulation": 2},
]


def sample_fixed_number(*arguments, fixed_number=False):
    return sample_candidates(*arguments, fixed_number=True)


def varlen_on_a_cpu(**given):
    """Keeps to what the kernel checks and computes, as PyTorch's flash_api.cpp has it."""
    q, k, v, window = given["query"], given["key"], given["value"], given["window_size"]
    assert q.dtype == k.dtype == v.dtype == torch.bfloat16
    assert q.ndim == 3
    assert q.shape[2] % 8 == 0
    assert q.stride(2) == k.stride(2) == v.stride(2) == 1
    assert given["cu_seq_q"].dtype == given["cu_seq_k"].dtype == torch.int32
    assert window in ((-1, -1), (-1, 0))
    asking, asked = (given[name].diff().tolist() for name in ("cu_seq_q", "cu_seq_k"))
    assert (given["max_q"], given["max_k"]) == (max(asking), max(asked))
    results = []
    for one_q, one_k, one_v in zip(
        q.float().split(asking), k.float().split(asked), v.float().split(asked), strict=True
    ):
        scores = torch.einsum("qhd,khd->hqk", one_q, one_k) * (given["scale"] or q.shape[2] ** -0.5)
        if window == (-1, 0):  # the last query stands at the last key
            scores = scores + torch.full_like(scores, -math.inf).triu(len(one_k) - len(one_q) + 1)
        results.append(torch.einsum("hqk,khd->qhd", scores.softmax(-1), one_v))
    return torch.cat(results).to(q.dtype)


def pretend_flash(patch):
    """Returns the list of calls, each bound to the signature of PyTorch's own function."""
    from torch.nn.attention import varlen

    signature, calls = inspect.signature(varlen.varlen_attn), []

    def stand_in(*arguments, **options):
        calls.append(signature.bind(*arguments, **options).arguments)
        return varlen_on_a_cpu(**calls[-1])

    patch.setattr(varlen, "varlen_attn", stand_in)
    patch.setattr(devices, "has_flash", lambda device: True)
    return calls


def assert_attends_as_the_reference(lengths, causal, scale, width, device):
    torch.manual_seed(0)
    asking, asked = zip(*lengths, strict=True)
    values = [torch.randn(sum(side), 2 * width).bfloat16() for side in (asking, asked, asked, asking)]
    results = []
    for backend, dtype, place in ((reference, torch.float32, "cpu"), (pytorch, torch.bfloat16, device)):
        *inputs, d_y = (x.to(place, dtype, copy=True).requires_grad_() for x in values)
        y = backend.attention(*inputs, Layout(asking, place), Layout(asked, place), 2, causal, scale)
        results.append([x.float().cpu() for x in (y, *torch.autograd.grad(y, inputs, d_y))])
    torch.testing.assert_close(results[1], results[0], atol=0.06, rtol=0.05)


@given(LENGTHS, st.booleans(), st.booleans(), st.sampled_from([None, 0.1]), st.sampled_from([8, 12, 16]))
def test_flash_attention_is_asked_for_the_reference_and_only_for_what_it_can_do(lengths, square, causal, scale, width):
    lengths = [(a, a if square else b) for a, b in lengths]
    with pytest.MonkeyPatch.context() as patch:
        calls = pretend_flash(patch)
        assert_attends_as_the_reference(lengths, causal, scale, width, "cpu")
    assert len(calls) == (width != 12 and not (causal and any(a != b for a, b in lengths)))


def test_a_step_in_bfloat16_with_flash_attention_is_near_the_float32_one(monkeypatch):
    loss, gradient = loss_and_gradient(perturbed_model(**SHAPE, dropout=0), BATCH, accumulation=2)
    calls = pretend_flash(monkeypatch)
    monkeypatch.setattr(trainer, "has_bf16", lambda device: True)
    monkeypatch.setattr(criterion, "sample_candidates", sample_fixed_number)
    rough_loss, rough = loss_and_gradient(perturbed_model(**SHAPE, dropout=0), BATCH, accumulation=2)
    assert calls
    assert rough_loss == pytest.approx(loss, rel=0.01)
    assert 0 < (rough - gradient).norm() < 0.1 * gradient.norm()


@pytest.mark.parametrize("settings", RECIPES, ids=str)
def test_a_step_reads_nothing_back_from_its_device(settings, monkeypatch):
    """The meta device holds no numbers, so item, unique, nonzero and a copy to the host all raise there."""
    monkeypatch.setattr(trainer, "reseed", lambda *arguments: None)
    model, spelling = perturbed_model(**SHAPE), torch.tensor([[4, 5], [0, 0]])
    proposal = torch.ones(model.settings.vocab_size)
    learner = Trainer(model, TrainingSettings(**settings), 1, World(torch.device("meta")), proposal, spelling)
    monkeypatch.setattr(optimizer, "SHARED_EVERY", 1)
    loss = learner.step(1, BATCH, 0)
    with pytest.raises(RuntimeError, match="meta"):
        loss.item()


def test_a_copy_to_a_gpu_is_pinned_and_does_not_block(monkeypatch):
    pinned = type("Pinned", (), {"to": lambda _, device, **options: (device, options)})
    monkeypatch.setattr(torch.Tensor, "pin_memory", lambda _: pinned())
    assert to_device(np.arange(3), CUDA) == Layout([2], CUDA).bounds == (CUDA, {"non_blocking": True})


def test_losses_that_are_read_late_are_counted_to_their_own_steps(corpus, out, monkeypatch, capsys):  # noqa: F811
    class Late:
        is_cpu = False

        def __init__(self, loss):
            self.item = lambda: (read_at.append(len(taken)), loss.item())[1]

    def step(*arguments, real=Trainer.step):
        taken.append(real(*arguments))
        return Late(taken[-1])

    read_at, taken = [], []
    monkeypatch.setattr(Trainer, "step", step)
    monkeypatch.setattr(trainer, "_RECORDS", 2)
    monkeypatch.setattr(log, "_DISPLAY_SECONDS", math.inf)
    spoil_losses(monkeypatch, lambda number: number == 5)
    train(corpus, out)
    assert read_at == [1] + [10] * 9 + [20] * 10
    assert "Skipped step 5:" in capsys.readouterr().err
    assert all(math.isfinite(record["loss"]) for record in records(out))


@pytest.mark.parametrize(("samples", "rivals"), [(0, 0), (3, 0), (2, 3), (12, 0), (40, 40)])
def test_a_sample_of_fixed_size_counts_each_allowed_token_once_on_average(samples, rivals):
    torch.manual_seed(0)
    allowed, labels, total = torch.arange(20) >= 6, torch.tensor([9, 7, 9]), torch.zeros(20)
    likely = -torch.arange(20.0) if rivals else None
    for _ in range(600):
        tokens, counts, places = sample_fixed_number(allowed, labels, samples, None, likely, rivals)
        assert torch.equal(tokens[places], labels)
        assert counts.sum() == pytest.approx(14)
        total.index_add_(0, tokens, counts / 600)
    torch.testing.assert_close(total, allowed.float(), atol=0.25, rtol=0)
    sure = [7, 9, *[6, 8, 10][:rivals]]
    torch.testing.assert_close(total[sure], torch.ones(len(sure)), atol=1e-3, rtol=0)


def test_tokens_that_count_for_nothing_change_neither_loss_nor_gradient(monkeypatch):
    def learn():
        model = perturbed_model(dropout=0)
        model.generator.allowed[:3] = False
        return loss_and_gradient(model, BATCH, softmax_samples=0)

    monkeypatch.setenv("DRAGOMAN_CPU", "pytorch")
    wanted = learn()
    monkeypatch.setattr(criterion, "sample_candidates", sample_fixed_number)
    torch.testing.assert_close(learn(), wanted, atol=1e-5, rtol=1e-4)


@needs_cuda
@pytest.mark.parametrize("width", [8, 12, 64])
@pytest.mark.parametrize(
    ("lengths", "causal"), [([(5, 5), (1, 1), (70, 70)], True), ([(5, 9), (1, 3), (70, 2)], False)]
)
def test_attention_on_a_gpu_is_the_reference(lengths, causal, width):
    assert_attends_as_the_reference(lengths, causal, None, width, CUDA)


@needs_cuda
@pytest.mark.parametrize("shape", [SHAPE, {**SHAPE, "positions": "relative"}, {"architecture": "rnn"}], ids=str)
def test_a_gpu_finds_the_loss_and_gradient_of_a_cpu(shape):
    (loss, gradient), (rough_loss, rough) = (
        loss_and_gradient(perturbed_model(**shape, dropout=0), BATCH, device) for device in (torch.device("cpu"), CUDA)
    )
    assert rough_loss == pytest.approx(loss, rel=0.01)
    assert (rough - gradient).norm() < 0.1 * gradient.norm()


@needs_cuda
@pytest.mark.parametrize("settings", RECIPES, ids=str)
def test_a_step_never_waits_for_a_gpu(settings):
    model, spelling = perturbed_model(**SHAPE), torch.tensor([[4, 5], [0, 0]])
    proposal = torch.ones(model.settings.vocab_size)
    learner = Trainer(model, TrainingSettings(**settings), 1, World(CUDA), proposal, spelling)
    learner.step(1, BATCH, 0)  # the libraries start up
    torch.cuda.set_sync_debug_mode("error")
    try:
        losses = [learner.step(number, BATCH, 0) for number in range(2, 12)]
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert torch.stack(losses).isfinite().all()


@needs_cuda
def test_a_gpu_learns_to_translate(corpus, out):  # noqa: F811
    assert train(corpus, out, {"dropout": 0.0}, steps=200, device="cuda").dev_chrf > 90
    assert dragoman.load(out).translate("old owl") == "alt Eule"
