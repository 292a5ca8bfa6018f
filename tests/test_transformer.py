"""The model equals PyTorch's own Transformer, however its input is packed or its steps are cached."""

import math

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch import nn

from dragoman import native, ops
from dragoman.nn.shortlist import shortlist
from dragoman.nn.transformer import Transformer, sinusoids
from dragoman.ops import reference
from dragoman.ops.packed import Packed
from dragoman.settings import ModelSettings

VOCABULARY = 23
SHAPE = {"vocab_size": VOCABULARY, "d_model": 24, "d_ff": 40, "heads": 3, "encoder_layers": 2, "decoder_layers": 2}

sentences = st.lists(st.integers(0, VOCABULARY - 1), min_size=1, max_size=20)
pairs = st.lists(st.tuples(sentences, sentences), min_size=1, max_size=5)
variants = st.fixed_dictionaries({"norm": st.sampled_from(["pre", "post"]), "tie_embeddings": st.booleans()})


def random_model(**settings):
    torch.manual_seed(0)
    model = Transformer(ModelSettings(**SHAPE, **settings)).eval()
    for parameter in model.parameters():
        parameter.data += 0.2 * torch.randn_like(parameter)
    return model


def as_torch_layers(ours, theirs):
    def copy_attention(our, their):
        parts = (our.query, our.key, our.value)
        their.in_proj_weight.data = torch.cat([part.weight for part in parts])
        their.in_proj_bias.data = torch.cat([part.bias for part in parts])
        their.out_proj = our.output

    theirs.norm = ours.norm
    for our, their in zip(ours.layers, theirs.layers, strict=True):
        copy_attention(our.self_attention, their.self_attn)
        if hasattr(our, "cross_attention"):
            copy_attention(our.cross_attention, their.multihead_attn)
        their.linear1, their.linear2 = our.feed_forward.inner, our.feed_forward.output
        for number, norm in enumerate(our.residuals.norms, 1):
            setattr(their, f"norm{number}", norm)


@pytest.mark.filterwarnings("ignore:enable_nested_tensor")
@given(variants, sentences, sentences)
@torch.no_grad()
def test_equals_torch_transformer_with_the_same_weights(variant, source, inputs):
    model = random_model(**variant)
    theirs = nn.Transformer(24, 3, 2, 2, 40, dropout=0, norm_first=variant["norm"] == "pre")
    as_torch_layers(model.encoder, theirs.encoder)
    as_torch_layers(model.decoder, theirs.decoder)

    def embed(use, ids):
        return model.table(use)[ids] * math.sqrt(24) + sinusoids(len(ids), 24)

    mask = nn.Transformer.generate_square_subsequent_mask(len(inputs))
    hidden = theirs(embed("source", source), embed("target", inputs), tgt_mask=mask)
    wanted = hidden @ model.table("output").T + model.generator.bias
    torch.testing.assert_close(model(Packed.of([source]), Packed.of([inputs])), wanted, atol=2e-4, rtol=0)


def test_sinusoids_follow_the_paper():
    table = sinusoids(50, 8)
    assert table[37, 4].item() == pytest.approx(math.sin(37 / 10000 ** (4 / 8)))
    assert table[37, 5].item() == pytest.approx(math.cos(37 / 10000 ** (4 / 8)))


@given(variants, pairs)
@torch.no_grad()
def test_packed_equals_one_at_a_time(variant, batch):
    model = random_model(**variant)
    alone = torch.cat([model(Packed.of([source]), Packed.of([inputs])) for source, inputs in batch])
    torch.testing.assert_close(model(*map(Packed.of, zip(*batch, strict=True))), alone, atol=2e-4, rtol=0)


@given(variants, st.lists(sentences, min_size=1, max_size=4), st.randoms(use_true_random=False))
@torch.no_grad()
def test_cached_steps_equal_teacher_forcing_while_rows_branch_and_end(variant, sources, random):
    model = random_model(**variant)
    state, rows = model.start(Packed.of(sources)), [(owner, []) for owner in range(len(sources))]
    for _ in range(5):
        rows = [(owner, [*written, random.randrange(VOCABULARY)]) for owner, written in rows]
        logits = state.step(torch.tensor([written[-1] for _, written in rows]))
        wanted = [model(Packed.of([sources[owner]]), Packed.of([written]))[-1] for owner, written in rows]
        torch.testing.assert_close(logits, torch.stack(wanted), atol=2e-4, rtol=0)
        kept = sorted(random.choices(range(len(rows)), k=random.randint(1, 6)), key=lambda row: rows[row][0])
        state.select(torch.tensor(kept))
        rows = [rows[row] for row in kept]


@pytest.mark.parametrize("path", native.paths())
@pytest.mark.parametrize("norm", ["pre", "post"])
def test_every_path_gives_the_reference_loss_and_gradients(path, norm, monkeypatch):
    model = random_model(norm=norm)
    source, inputs = (Packed.of([torch.randint(VOCABULARY, (n,)).tolist() for n in range(1, 25)]) for _ in range(2))

    def gradient():
        loss = model.loss(source, inputs, inputs.values.roll(1), 0.1)
        return loss.item(), torch.cat([g.flatten() for g in torch.autograd.grad(loss, list(model.parameters()))])

    monkeypatch.setenv(native.SWITCH, path)
    loss, found = gradient()
    monkeypatch.setattr(ops, "_backend", lambda x: reference)
    wanted_loss, wanted = gradient()
    error = 0.1 if "bf16" in path else 0.01
    assert loss == pytest.approx(wanted_loss, rel=error / 10)
    assert (found - wanted).norm() < error * wanted.norm()


@torch.no_grad()
def test_the_loss_is_smoothed_over_the_allowed_tokens_alone():
    model = random_model()
    model.generator.allowed[::2] = False
    source, inputs, labels = Packed.of([[3, 4, 2]]), Packed.of([[1, 5, 7]]), torch.tensor([5, 7, 9])
    log_p = model(source, inputs).log_softmax(-1)
    assert log_p[:, ::2].isneginf().all()
    wanted = -0.8 * log_p[range(3), labels].mean() - 0.2 * log_p[:, 1::2].mean()
    assert model.loss(source, inputs, labels, 0.2).item() == pytest.approx(wanted.item(), rel=5e-3)


@torch.no_grad()
def test_a_shortlist_is_exact_when_the_tokens_left_out_are_alike():
    model = random_model()
    model.table("output")[10:] = model.table("output")[10].clone()
    model.generator.bias[10:] = 2.0
    batch = Packed.of([range(10)])
    exact = model.loss(batch, batch, batch.values.flip(0), 0.2).item()
    assert model.loss(batch, batch, batch.values.flip(0), 0.2, samples=3).item() == pytest.approx(exact, rel=1e-3)


def test_a_shortlist_holds_the_labels_and_draws_evenly_from_the_other_allowed_tokens():
    torch.manual_seed(0)
    allowed, labels, total = torch.arange(20) >= 4, torch.tensor([9, 5, 9]), torch.zeros(20)
    for _ in range(2000):
        tokens, counts, places = shortlist(allowed, labels, samples=4)
        assert len(tokens.unique()) == 6
        assert torch.equal(tokens[places], labels)
        total[tokens] += counts / 2000
    torch.testing.assert_close(total, allowed.float(), atol=0.15, rtol=0)


def test_dropout_acts_in_training_alone():
    model, batch = random_model(dropout=0.3), Packed.of([[3, 4, 5, 2]])
    assert torch.equal(model(batch, batch), model(batch, batch))
    assert not torch.equal(model.train()(batch, batch), model(batch, batch))


def test_a_step_runs_on_another_device_without_touching_the_cpu_kernels():
    """The meta device computes shapes alone, but like a GPU it refuses tensors that were left on the CPU."""
    model, batch = random_model().train().to("meta"), Packed.of([[3, 4, 2], [5, 2]], "meta")
    model(batch, batch).sum().backward()
    assert all(parameter.grad.is_meta for parameter in model.parameters())
    assert model.start(batch).step(torch.ones(2, dtype=torch.int64, device="meta")).shape == (2, VOCABULARY)
