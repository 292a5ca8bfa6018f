"""The fused loss and the sampled softmax, against the plain model's logits."""

import numpy as np
import pytest
import torch

from dragoman import accelerate
from dragoman.kernels import builds
from dragoman.nn import Generator, LabelSmoothing, Packed
from dragoman.training import criterion, sampled_softmax
from dragoman.training.sampled_softmax import HardNegatives, sample_candidates
from tests.support.fakes import VOCABULARY, perturbed_model


@pytest.mark.parametrize("path", builds.paths())
@pytest.mark.parametrize("variant", [{"norm": "pre"}, {"norm": "post"}, {"architecture": "rnn"}], ids=str)
def test_every_path_gives_the_plain_models_loss_and_gradients(path, variant, monkeypatch):
    monkeypatch.setenv(builds.SWITCH, path)
    model = perturbed_model(**variant)
    source, inputs = (Packed.of([torch.randint(VOCABULARY, (n,)).tolist() for n in range(1, 25)]) for _ in range(2))
    labels = inputs.values.roll(1)
    losses = (
        criterion.loss(accelerate(model), source, inputs, labels, 0.1),
        LabelSmoothing(0.1)(model(source, inputs), labels),
    )
    found, wanted = (
        torch.cat([g.flatten() for g in torch.autograd.grad(loss, list(model.parameters()))]) for loss in losses
    )
    error = 0.1 if "bf16" in path else 0.01
    assert losses[0].item() == pytest.approx(losses[1].item(), rel=error / 10)
    assert (found - wanted).norm() < error * wanted.norm()


@torch.no_grad()
def test_the_loss_is_smoothed_over_the_allowed_tokens_alone():
    model = perturbed_model()
    model.generator.allowed[::2] = False
    source, inputs, labels = Packed.of([[3, 4, 2]]), Packed.of([[1, 5, 7]]), torch.tensor([5, 7, 9])
    log_p = model(source, inputs).log_softmax(-1)
    assert log_p[:, ::2].isneginf().all()
    wanted = -0.8 * log_p[range(3), labels].mean() - 0.2 * log_p[:, 1::2].mean()
    assert criterion.loss(accelerate(model), source, inputs, labels, 0.2).item() == pytest.approx(
        wanted.item(), rel=5e-3
    )


@torch.no_grad()
def test_the_sampled_softmax_is_exact_when_the_tokens_left_out_are_alike():
    model = perturbed_model()
    model.generator.weight[10:] = model.generator.weight[10].clone()
    model.generator.bias[10:] = 2.0
    batch = Packed.of([range(10)])
    exact = criterion.loss(accelerate(model), batch, batch, batch.values.flip(0), 0.2).item()
    assert criterion.loss(
        accelerate(model), batch, batch, batch.values.flip(0), 0.2, samples=3
    ).item() == pytest.approx(exact, rel=1e-3)


@pytest.mark.parametrize("mode", [torch.enable_grad, torch.no_grad])
def test_hard_negatives_make_the_sampled_softmax_exact_when_a_few_tokens_stand_out(mode, monkeypatch):
    monkeypatch.setattr(sampled_softmax, "_SEARCHED", 4)
    model, batch = perturbed_model(), Packed.of([range(10)])
    with torch.no_grad():
        model.generator.weight[10:] = model.generator.weight[10].clone()
        model.generator.bias[10:] = 2.0
        model.generator.bias[[12, 15]] = 6.0
    with mode():
        exact, sampled, with_negatives = (
            criterion.loss(accelerate(model), batch, batch, batch.values.flip(0), 0.2, *sizes).item()
            for sizes in ((0, None), (3, None), (1, HardNegatives(model.generator, 2)))
        )
    assert with_negatives == pytest.approx(exact, rel=1e-3) != sampled


@pytest.mark.parametrize("frozen", [False, True])
def test_the_pieces_of_the_corpus_are_searched_at_every_position_and_the_others_at_a_few(frozen, monkeypatch):
    monkeypatch.setattr(sampled_softmax, "_SEARCHED", 2)
    generator = Generator(8, 8).requires_grad_(not frozen)
    generator.weight.data.copy_(torch.eye(8))
    generator.bias.data[0] = 2
    negatives = HardNegatives(generator, 3)
    negatives.pieces[4:] = False
    x = 5 * torch.eye(8)[[6, 1, 7, 5, 2, 0]]  # each position likes one token; the first and the fourth are searched
    for _ in range(2):
        found = negatives.hardness(x, "16bit").round()
        assert found.tolist() == [0, 0, 0, -2, -5, 0, 0, -5]


@pytest.mark.parametrize("fixed_number", [False, True])
def test_a_proposal_draws_common_tokens_more_often_and_counts_them_for_less(fixed_number):
    torch.manual_seed(0)
    allowed, labels, proposal = torch.arange(200) >= 4, torch.tensor([9, 5]), 1 / (1 + torch.arange(200.0)) ** 0.6
    drawn, total = torch.zeros(200), torch.zeros(200)
    for _ in range(500):
        tokens, counts, places = sample_candidates(allowed, labels, 60, proposal, fixed_number=fixed_number)
        assert torch.equal(tokens[places], labels)
        drawn[tokens] += 1 / 500
        total[tokens] += counts / 500
    assert drawn[10:20].mean() > 3 * drawn[150:].mean()
    torch.testing.assert_close(total.view(10, 20).mean(1), allowed.float().view(10, 20).mean(1), atol=0.06, rtol=0)


def test_the_sampled_softmax_holds_the_labels_and_draws_evenly_from_the_other_allowed_tokens():
    torch.manual_seed(0)
    allowed, labels, total = torch.arange(20) >= 4, torch.tensor([9, 5, 9]), torch.zeros(20)
    for _ in range(2000):
        tokens, counts, places = sample_candidates(allowed, labels, samples=4)
        assert len(tokens.unique()) == 6
        assert torch.equal(tokens[places], labels)
        total[tokens] += counts / 2000
    torch.testing.assert_close(total, allowed.float(), atol=0.15, rtol=0)


def test_what_all_output_rows_have_in_common_does_not_spoil_the_rounded_gradient():
    model = perturbed_model(d_model=96, tie_embeddings=False)
    source, inputs = (Packed.of([torch.randint(VOCABULARY, (n,)).tolist() for n in range(1, 25)]) for _ in range(2))

    def gradient():
        loss = criterion.loss(accelerate(model, "int8"), source, inputs, inputs.values.roll(1), 0.1)
        return torch.autograd.grad(loss, model.decoder.layers[-1].feed_forward.output.weight)[0]

    wanted = gradient()
    model.generator.weight.data += 10 * torch.randn(96)
    assert (gradient() - wanted).norm() < 0.02 * wanted.norm()


def test_the_rarest_token_is_drawn_often_enough_to_be_kept_down():
    weights = sampled_softmax.proposal_for(np.array([0, 1, *[10**4] * 98]))
    assert weights[1] / weights[1:].mean() == pytest.approx(0.25, abs=0.01)
