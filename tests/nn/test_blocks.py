"""Each block of dragoman.nn, alone and on padded tensors, is its equation or PyTorch's own version of it."""

import math

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.nn import functional
from torch.testing import assert_close

import dragoman
from dragoman import DragomanError, nn
from dragoman.nn.transformer import make_score

seeds = st.integers(0, 2**31)
sizes = st.integers(1, 7)


def randn(seed, *shapes):
    torch.manual_seed(seed)
    return [torch.randn(shape) for shape in shapes]


def test_the_blocks_are_reached_from_the_package_and_each_is_documented():
    assert all(getattr(dragoman.nn, name).__doc__ for name in dragoman.nn.__all__)


@given(seeds, sizes, sizes, sizes)
def test_attention_equals_pytorchs_and_its_weights_make_its_output(seed, queries, keys, d_k):
    q, k, v, noise = randn(seed, (2, queries, d_k), (2, keys, d_k), (2, keys, 3), (2, queries, keys))
    mask = noise > 0
    output, weights = nn.attention(q, k, v, mask)
    assert_close(output, functional.scaled_dot_product_attention(q, k, v, mask))
    assert_close(output, weights @ v)
    assert not weights[~mask].any()
    assert_close(weights.sum(-1), mask.any(-1).float())


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16, torch.float32])
def test_a_query_that_sees_no_key_gets_zeros_and_finite_gradients(dtype):
    x = torch.randn(3, 4, dtype=dtype, requires_grad=True)
    output, _ = nn.attention(x, x, x, nn.causal_mask(3).tril(-1))
    output.sum().backward()
    assert not output[0].any()
    assert x.grad.isfinite().all()


def test_attention_dropout_thins_the_values_and_returns_whole_weights():
    x, values = torch.zeros(1000, 2), torch.eye(1000)
    output, weights = nn.attention(x, x, values, dropout=0.25)
    assert (output == 0).float().mean().item() == pytest.approx(0.25, abs=0.01)
    assert_close(weights.sum(-1), torch.ones(1000))


@pytest.mark.parametrize(
    ("mask", "message"),
    [
        (torch.ones(5, 5), "True where a query may see"),
        (torch.ones(5, 5, dtype=torch.int64), "mask == 0.*mask == 1"),
        (torch.ones(2, 5, dtype=torch.bool), r"\[batch, 1, keys\]"),
        (torch.ones(3, 5, 5, dtype=torch.bool), r"\[batch, 1, keys\]"),
    ],
)
def test_a_mask_of_numbers_or_of_the_wrong_shape_is_refused(mask, message):
    x = torch.randn(2, 5, 8)
    with pytest.raises(DragomanError, match=message):
        nn.MultiHeadAttention(8, 2)(x, x, x, mask)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: nn.MultiHeadAttention(10, 4), "multiple of heads"),
        (lambda: nn.MultiHeadAttention(8, 4, score="cosine"), "scaled_dot or dot"),
        (lambda: nn.MultiHeadAttention(8, 4.0), "whole number"),
        (lambda: nn.Transformer({"d_model": 8}), "must be a ModelSettings"),
        (lambda: nn.Packed.of([1, 2]), "list of sentences"),
        (lambda: nn.Packed.of([[1.5]]), "token ids"),
        (lambda: nn.Residual(8, norm="both"), "pre or post"),
        (lambda: nn.PositionalEncoding(8, max_length=4)(torch.zeros(5, 8)), "max_length"),
        (lambda: nn.attention(*[torch.ones(2, 2)] * 3, score="dot"), "DotScore"),
        (lambda: nn.LabelSmoothing(1.5), "from 0 to 1"),
        (lambda: nn.LabelSmoothing()(torch.ones(2, 5), torch.tensor([0, 5])), "label 5 is not from 0 to 4"),
        (lambda: nn.LabelSmoothing(pad=0)(torch.ones(2, 5), torch.tensor([0, -100])), "label -100"),
        (lambda: nn.LabelSmoothing()(torch.ones(2, 5), torch.tensor([[0], [1]])), r"need labels of \[2\]"),
    ],
)
def test_an_impossible_block_or_call_is_refused(make, message):
    with pytest.raises(DragomanError, match=message):
        make()


EQUATIONS = {
    "scaled_dot": lambda s, q, k: q @ k / math.sqrt(len(q)),
    "dot": lambda s, q, k: q @ k,
    "bilinear": lambda s, q, k: q @ (s.weight @ k),
    "concat": lambda s, q, k: s.v @ (s.joint.weight @ torch.cat([q, k])).tanh(),
    "additive": lambda s, q, k: s.v @ (s.query.weight @ q + s.key.weight @ k + s.key.bias).tanh(),
}


@pytest.mark.parametrize("name", EQUATIONS)
@given(seeds, sizes)
def test_a_score_is_its_equation_for_each_pair(name, seed, d_k):
    q, k = randn(seed, (2, 3, d_k), (2, 4, d_k))
    score = make_score(name, d_k)
    for weight in score.parameters():
        weight.data.normal_()
    wanted = [EQUATIONS[name](score, q[b, i], k[b, j]) for b in range(2) for i in range(3) for j in range(4)]
    assert_close(score(q, k), torch.stack(wanted).view(2, 3, 4), atol=1e-4, rtol=1e-4)


@given(seeds, st.integers(1, 3), sizes, sizes)
def test_multi_head_attention_equals_pytorchs_in_output_and_weights(seed, heads, queries, keys):
    # As many sentences as heads, so that a mask applied along the wrong one of the two would still fit.
    query, key, value = randn(seed, (heads, queries, 12), (heads, keys, 12), (heads, keys, 12))
    ours, theirs = nn.MultiHeadAttention(12, heads), torch.nn.MultiheadAttention(12, heads, batch_first=True)
    theirs.in_proj_weight.data = torch.cat([ours.query.weight, ours.key.weight, ours.value.weight])
    theirs.in_proj_bias.data = torch.cat([ours.query.bias, ours.key.bias, ours.value.bias])
    theirs.out_proj = ours.output
    tokens = (torch.arange(keys) <= torch.randint(keys, (heads, 1))).long()
    wanted = theirs(query, key, value, key_padding_mask=tokens == 0, average_attn_weights=False)
    assert_close(ours(query, key, value, nn.padding_mask(tokens, 0)), wanted)


@pytest.mark.parametrize("shape", [(5, 8), (2, 5, 8), (3, 2, 5, 8)])
def test_the_position_wise_blocks_are_their_equations_in_full_precision(shape):
    [x] = randn(0, shape)
    ffn, post, pre = nn.FeedForward(8, 20), nn.Residual(8), nn.Residual(8, norm="pre")

    def normed(x):
        return (x - x.mean(-1, keepdim=True)) / (x.var(-1, correction=0, keepdim=True) + 1e-5).sqrt()

    assert_close(ffn(x), (x @ ffn.inner.weight.T + ffn.inner.bias).relu() @ ffn.output.weight.T + ffn.output.bias)
    assert_close(nn.LayerNorm(8)(x), normed(x))
    assert_close(post(x, ffn), normed(x + ffn(x)))
    assert_close(pre(x, ffn), x + ffn(normed(x)))
    assert_close(nn.PositionalEncoding(8)(x), x + nn.sinusoids(5, 8))


def test_sinusoids_follow_the_paper():
    table = nn.sinusoids(50, 8)
    assert table[37, 4].item() == pytest.approx(math.sin(37 / 10000 ** (4 / 8)))
    assert table[37, 5].item() == pytest.approx(math.cos(37 / 10000 ** (4 / 8)))
    assert nn.sinusoids(50, 7).shape == (50, 7)


def test_an_embedding_is_scaled_and_a_tied_generator_shares_its_table():
    embedding, x = nn.Embedding(11, 16), torch.randn(2, 3, 16)
    assert_close(embedding(torch.tensor([[7]]))[0, 0], 4 * embedding.weight[7])
    assert_close(nn.Generator(16, 11, tied_to=embedding)(x), x @ embedding.weight.T)
    assert nn.Generator(16, 11).weight is not embedding.weight


@pytest.mark.parametrize("mask", [None, nn.padding_mask(torch.ones(2, 5), 0), torch.ones(5, 5, dtype=torch.bool)])
@pytest.mark.parametrize("causal", [True, False])
def test_a_decoder_is_causal_under_any_mask_until_it_is_told_not_to_be(mask, causal):
    x, memory = randn(0, (2, 5, 8), (2, 3, 8))
    decoder, changed = nn.Decoder(nn.ModelSettings(d_model=8)).eval(), torch.cat([x[:, :4], -x[:, 4:]], dim=1)
    before, after = (decoder(y, memory, None, mask, causal=causal)[:, :4] for y in (x, changed))
    assert torch.allclose(before, after, atol=1e-6) == causal


def test_a_padding_mask_holds_for_every_head_of_its_own_sentence():
    [x], mask = randn(0, (2, 2, 3, 4)), nn.padding_mask(torch.tensor([[1, 1, 1], [1, 0, 0]]), 0)
    assert torch.equal(nn.attention(x, x, x, mask)[1] > 0, mask[:, None].expand(2, 2, 3, 3))


def test_a_layer_alone_is_open_to_hooks_other_norms_and_second_derivatives():
    layer, called = nn.EncoderLayer(nn.ModelSettings(d_model=8, dropout=0)), []
    layer.residuals[0].norm = torch.nn.RMSNorm(8)
    for module in (layer.self_attention.key, layer.feed_forward.inner, layer.residuals[1].norm):
        module.register_forward_hook(lambda module, *_: called.append(module))
    x = torch.randn(5, 8, requires_grad=True)
    [gradient] = torch.autograd.grad(layer(x).pow(3).sum(), x, create_graph=True)
    gradient.square().sum().backward()
    assert len(called) == 3
    assert x.grad.any()


@given(seeds, st.floats(0, 0.9), st.sampled_from([0, -100]))
def test_label_smoothing_equals_pytorchs_and_skips_padding(seed, smoothing, pad):
    [logits] = randn(seed, (3, 5, 7))
    labels = torch.randint(7, (3, 5)).index_fill(1, torch.tensor(0), 1).index_fill(1, torch.tensor(4), pad)
    wanted = functional.cross_entropy(logits.mT, labels, ignore_index=pad, label_smoothing=smoothing)
    assert_close(nn.LabelSmoothing(smoothing, pad=pad)(logits, labels), wanted)


def test_the_warm_up_rises_to_its_peak_and_halves_in_four_times_the_steps():
    peak = nn.warmup_rate(4000, 512)
    assert peak == pytest.approx(1 / math.sqrt(512 * 4000))
    assert nn.warmup_rate(1000, 512) == pytest.approx(peak / 4)
    assert nn.warmup_rate(16_000, 512, factor=2) == pytest.approx(peak)
    assert nn.warmup_rate(0, 512) == nn.warmup_rate(1, 512)


def test_tensor2tensors_sinusoids_end_at_one_in_ten_thousand_and_may_start_later():
    table = nn.sinusoids(3, 8, kind="tensor2tensor", offset=2)
    angles = torch.tensor([[2.0], [3.0], [4.0]]) * torch.logspace(0, -4, 4)
    assert_close(table[:, 0::2], angles.sin())
    assert_close(table[:, 1::2], angles.cos())
