"""Fast operations equal the reference, in values and gradients, on every path that this machine can run."""

import math
import os
from unittest import mock

import numpy as np
import pytest
import torch
from hypothesis import example, given, settings
from hypothesis import strategies as st
from torch import nn

from dragoman import DragomanError
from dragoman.kernels import builds, gradient_buffers, native, ops, pytorch, reference
from dragoman.nn.packed import Layout
from tests.support.engines import KERNELS

EXACT = 3e-5
WITH_INT16 = ("avx2", "avx-vnni", "avx512-vnni", "avx512-bf16")
PRODUCT_ERROR = dict.fromkeys(WITH_INT16, 1e-3) | {"avx512-bf16": 1e-2, "emulated-bf16": 1e-2}
INT8_ERROR = PRODUCT_ERROR | dict.fromkeys([*WITH_INT16, "neon-dot", "neon-i8mm"], 0.02) | {"avx2": 0.04}

quick = settings(max_examples=25)
seeds = st.integers(0, 2**31)
rows = st.one_of(st.integers(1, 70), st.sampled_from([191, 192, 193, 500]))
widths = st.one_of(st.integers(1, 50), st.sampled_from([64, 96, 128, 131]))


@pytest.fixture(scope="module", params=builds.paths())
def path(request):
    threads = torch.get_num_threads()
    torch.set_num_threads(3)  # an odd number, for uneven shares
    with mock.patch.dict(os.environ, {builds.SWITCH: request.param}):
        yield request.param
    torch.set_num_threads(threads)


def leaves(seed, *shapes):
    torch.manual_seed(seed)
    return [torch.randn(shape, requires_grad=True) for shape in shapes]


def assert_near(found, wanted, error):
    assert found.shape == wanted.shape
    assert (found - wanted).norm() <= error * (wanted.norm() + 1)


def product_error(path, width):
    """Of the loss and of Muon."""
    return (INT8_ERROR if native.uses_int8("auto", width) else PRODUCT_ERROR).get(path, EXACT)


def orthogonalize(x):
    """Muon's update from nothing, but for its factor for tall matrices."""
    weights, momentum = torch.zeros(2, x.numel())
    step = reference.MuonStep(1, 0, -(max(1, x.shape[1] / x.shape[2]) ** -0.5), 0)
    ops.muon(weights, x.flatten().clone(), momentum, [x.shape], step)
    return weights.view_as(x)


def assert_agree(compute, inputs, error):
    results = []
    for backend in (ops, reference):
        outputs = compute(backend)
        torch.manual_seed(0)
        slopes = [torch.randn(output.shape) for output in outputs]
        results.append([*outputs, *torch.autograd.grad(outputs, inputs, slopes)])
    for found, wanted in zip(*results, strict=True):
        assert_near(found, wanted, error)


@quick
@given(seeds, rows, widths, st.lists(widths, min_size=1, max_size=3), st.booleans())
@example(0, 200, 700, [600], True)
def test_projections_agree(path, seed, tokens, width, outputs, biases):
    [x] = leaves(seed, (tokens, width))
    layers = nn.ModuleList(nn.Linear(width, size, biases) for size in outputs)
    error = PRODUCT_ERROR.get(path, EXACT)
    assert_agree(lambda backend: backend.linear(x, list(layers)), [x, *layers.parameters()], error)


@quick
@given(seeds, rows, widths, st.lists(widths, min_size=1, max_size=3), st.booleans())
def test_projections_add_to_gradient_buffers(path, seed, tokens, width, outputs, x_learns):
    [x] = leaves(seed, (tokens, width))
    layers = nn.ModuleList(nn.Linear(width, size, bias=size % 3 > 0) for size in outputs)
    parameters, slopes = list(layers.parameters()), [torch.randn(tokens, size) for size in outputs]
    wanted = torch.autograd.grad(reference.linear(x, list(layers)), parameters, slopes)
    for parameter, gradient in zip(parameters, wanted, strict=True):
        gradient_buffers.attach(parameter, gradient.clone())
    torch.autograd.backward(ops.linear(x.requires_grad_(x_learns), list(layers)), slopes)
    for parameter, gradient in zip(parameters, wanted, strict=True):
        assert_near(parameter.grad, 2 * gradient, PRODUCT_ERROR.get(path, EXACT))


def test_the_bits_do_not_depend_on_which_thread_takes_a_block(path):
    """With more threads than cores, those that start first take most of the others' blocks."""
    x, slope = leaves(0, (3000, 40), (3000, 40))
    layer, layout = nn.Linear(40, 40), Layout(np.full(300, 10), torch.device("cpu"))

    def compute():
        [y] = ops.linear(x, [layer], relu=True)
        z = ops.attention(y, y, x, layout, layout, 2, True)
        return (
            z,
            *torch.autograd.grad(z, [x, *layer.parameters()], slope),
            orthogonalize(z.detach().view(30, 100, 40)),
        )

    first = compute()
    for _ in range(10):
        assert all(map(torch.equal, compute(), first))


@quick
@given(seeds, rows, widths, widths)
def test_relu_passes_gradients_where_its_output_is_positive(path, seed, tokens, width, outputs):
    x, slope = leaves(seed, (tokens, width), (tokens, outputs))
    layer, error = nn.Linear(width, outputs), PRODUCT_ERROR.get(path, EXACT)
    inputs = [x, *layer.parameters()]
    [y] = ops.linear(x, [layer], relu=True)
    assert_near(y, layer(x).relu(), error)
    # Rounding may put a value on the other side of zero, so the reference takes the same gate.
    wanted = torch.autograd.grad(layer(x), inputs, slope * (y > 0))
    for a, b in zip(torch.autograd.grad(y, inputs, slope), wanted, strict=True):
        assert_near(a, b, error)


@pytest.mark.parametrize("scale", [1e-9, 1, 1e9])
@pytest.mark.parametrize("row", [torch.ones(5000), torch.eye(5000)[7]], ids=["flat", "spike"])
def test_products_hold_at_the_extremes_of_the_integer_range(path, scale, row):
    layer = nn.Linear(5000, 2)
    layer.load_state_dict({"weight": torch.stack([row, -row]), "bias": torch.zeros(2)})
    x = torch.stack([row * scale, row * 0])
    assert_near(ops.linear(x, [layer])[0] / scale, layer(x) / scale, 1e-2)


@pytest.mark.parametrize("bad", [float("nan"), float("inf")])
def test_a_bad_number_shows_in_its_own_row_alone(path, bad):
    x = torch.ones(3, 20)
    x[1, 5] = bad
    [y] = ops.linear(x, [nn.Linear(20, 40)], relu=True)
    assert y.isfinite().all(1).tolist() == [True, False, True]


@quick
@given(
    seeds,
    st.lists(st.tuples(st.integers(0, 40), st.integers(0, 40)), max_size=12),
    st.integers(1, 4),
    st.one_of(st.integers(1, 20), st.sampled_from([32, 47, 64])),
    st.booleans(),
)
@example(0, [(5, 200), (60, 7), (0, 0), (9, 9), (0, 500), (130, 0), (110, 110)], 2, 8, True)
def test_attention_agrees(path, seed, lengths, heads, d_k, causal):
    queries, keys = (Layout(side) for side in zip((3, 2), *lengths, strict=True))
    q, k, v = leaves(seed, *[(layout.offsets[-1], heads * d_k) for layout in (queries, keys, keys)])
    assert_agree(lambda backend: [backend.attention(q, k, v, queries, keys, heads, causal)], [q, k, v], EXACT)


@quick
@given(
    seeds,
    st.lists(st.tuples(st.integers(0, 40), st.integers(0, 40)), max_size=8),
    st.integers(1, 4),
    st.integers(1, 20),
    st.booleans(),
    st.sampled_from([None, 1.0]),
    st.integers(0, 3),
)
@example(0, [(1, 130), (70, 70), (0, 0), (9, 0)], 2, 8, False, 1.0, 0)
def test_attention_with_a_bias_by_distance_agrees(path, seed, lengths, heads, d_k, causal, scale, spare):
    queries, keys = (Layout(side) for side in zip((2, 3), *lengths, strict=True))
    reach = max(queries.longest, keys.longest) - 1 + spare
    shapes = [(layout.offsets[-1], heads * d_k) for layout in (queries, keys, keys)]
    *qkv, bias = inputs = leaves(seed, *shapes, (heads, 2 * reach + 1))
    assert_agree(lambda backend: [backend.attention(*qkv, queries, keys, heads, causal, scale, bias)], inputs, 1e-4)


def int16_attention(path, q, k, v, d_y, queries, keys, heads, causal, bias=None):
    """y, and the gradients of q, k, v and any bias."""
    if path not in WITH_INT16:
        pytest.skip("this build has no 16-bit integers")
    found = [torch.full_like(like, math.nan) for like in (q, q, k, v)]
    d_bias = None if bias is None else torch.zeros(len(queries.lengths) * heads, bias.shape[1])
    shape = queries.offsets, keys.offsets, heads, causal, (q.shape[1] / heads) ** -0.5
    builds.kernels().int16_attention(q, k, v, *shape, bias, d_y, *found, d_bias)
    return found if bias is None else [*found, d_bias.view(-1, *bias.shape).sum(0)]


def assert_int16_attention_agrees(path, q, k, v, d_y, *shape, bias=None, error=0.005):
    inputs = [each.requires_grad_() for each in (q, k, v, bias) if each is not None]
    y = reference.attention(q, k, v, *shape, bias=bias)
    wanted = y, *torch.autograd.grad(y, inputs, d_y)
    for ours, theirs in zip(int16_attention(path, q, k, v, d_y, *shape, bias), wanted, strict=True):
        assert (ours - theirs).norm() <= error * max(theirs.norm(), 0.1 * d_y.norm())


@quick
@given(
    seeds,
    st.lists(st.tuples(st.integers(1, 50), st.integers(1, 50)), min_size=1, max_size=6),
    st.integers(1, 3),
    st.sampled_from([16, 32, 48, 64, 128]),
    st.booleans(),
    st.sampled_from([1e-9, 1, 1e6]),
    st.sampled_from([0, 1, 30]),
)
@example(0, [(320, 301), (1, 320), (319, 1)], 1, 32, False, 1, 0)
@example(0, [(320, 301), (1, 320), (319, 1)], 1, 32, False, 1, 1)
@example(0, [(320, 320), (1, 1), (97, 97)], 2, 64, True, 1, 0)
@example(0, [(320, 320), (1, 1), (97, 97)], 2, 64, True, 1, 30)
def test_attention_in_16_bit_integers_agrees(path, seed, lengths, heads, d_k, causal, slope, bias_size):
    queries, keys = (Layout(side) for side in zip(*lengths, strict=True))
    keys = queries if causal else keys
    q, k, v, d_y = leaves(seed, *[(layout.offsets[-1], heads * d_k) for layout in (queries, keys, keys, queries)])
    [bias] = leaves(seed + 1, (heads, 2 * max(queries.longest, keys.longest) - 1))
    bias = bias_size * bias.detach() if bias_size else None
    assert_int16_attention_agrees(path, q, k, v, slope * d_y, queries, keys, heads, causal, bias=bias)


@pytest.mark.parametrize("keys", [1, 2, 500])
def test_attention_in_16_bit_integers_holds_its_largest_sums(path, keys):
    q, d_y, v = torch.ones(500, 128), torch.ones(500, 128), torch.ones(keys, 128)
    v[1:2] = -1
    shape = Layout([500]), Layout([keys]), 1, False
    assert_int16_attention_agrees(path, q, torch.ones(keys, 128), v, d_y, *shape, error=0.05)  # all round one way


@pytest.mark.parametrize("bad", [math.nan, math.inf])
@pytest.mark.parametrize(
    ("spoilt", "shown"), [(0, [0]), (1, [0]), (2, [0]), (3, [1, 2, 3])], ids=["q", "k", "v", "d_y"]
)
def test_a_bad_number_survives_attention_in_16_bit_integers(path, bad, spoilt, shown):
    tensors, layout = torch.randn(4, 21, 32), Layout([21])
    tensors[spoilt, 17, 5] = bad
    found = int16_attention(path, *tensors, layout, layout, 1, False)
    assert not any(found[index].isfinite().all() for index in shown)


@pytest.mark.parametrize("backend", [reference, pytorch])
@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16, torch.float32])
def test_a_query_with_every_key_masked_gives_zeros_and_finite_gradients(backend, dtype):
    q, k, v = leaves(0, (4, 8), (3, 8), (3, 8))
    y = backend.attention(q.to(dtype), k.to(dtype), v.to(dtype), Layout([2, 2]), Layout([0, 3]), 2, False)
    assert not y[:2].any()
    assert all(gradient.isfinite().all() for gradient in torch.autograd.grad(y.square().sum(), [q, k, v]))


@quick
@given(seeds, rows, widths.filter(lambda width: width > 2), st.booleans(), st.sampled_from([0, 1]), st.booleans())
def test_add_norm_agrees(path, seed, tokens, width, has_update, first_output, rms):
    x, update = leaves(seed, (tokens, width), (tokens, width))
    norm = nn.RMSNorm(width, 1e-6) if rms else nn.LayerNorm(width)
    for parameter in norm.parameters():
        nn.init.normal_(parameter)
    assert_agree(
        lambda backend: backend.add_norm(x, update if has_update else None, 0, norm)[first_output:],
        [x, *norm.parameters()] + [update] * has_update,
        1e-4,
    )


@quick
@given(seeds, rows, widths.filter(lambda width: width > 2), st.sampled_from([0.1, 0.5]))
def test_dropout_uses_one_mask_forward_and_backward(path, seed, tokens, width, rate):
    x, update = leaves(seed, (tokens, width), (tokens, width))
    norm = nn.LayerNorm(width)
    torch.manual_seed(seed)
    mask = ops.add(None, torch.ones_like(x), rate)

    def compute(backend):
        torch.manual_seed(seed)
        arguments = (update, rate) if backend is ops else (update * mask, 0)
        outputs = backend.add_norm(x, *arguments, norm)
        torch.manual_seed(seed)
        return [*outputs, backend.add(x, *arguments)]

    assert_agree(compute, [x, update], 1e-4)


def test_dropout_keeps_its_share_of_entries_independently(path):
    torch.manual_seed(0)
    first, second = (ops.add(None, torch.ones(1000, 200), 0.3) for _ in range(2))
    assert first.unique().tolist() == pytest.approx([0, 1 / 0.7])
    assert float(first.mean()) == pytest.approx(1, abs=0.01)
    for other in (second, first.roll(1, 0), first.roll(1, 1), first.roll((1, -1), (0, 1))):
        assert abs(np.corrcoef(first.flatten(), other.flatten())[0, 1]) < 0.01


@quick
@given(seeds, rows, widths, st.one_of(st.integers(1, 70), st.just(900)), st.sampled_from([0, 0.1]))
def test_loss_agrees(path, seed, tokens, width, classes, smoothing):
    x, weight, bias = leaves(seed, (tokens, width), (classes, width), (classes,))
    labels, spread = torch.randint(classes, (tokens,)), torch.randn(classes).softmax(0)

    def compute(backend):
        return [tokens * backend.linear_cross_entropy(x, weight * width**-0.5, bias, labels, spread, smoothing)]

    assert_agree(compute, [x, weight, bias], product_error(path, width))
    with torch.no_grad():
        assert_near(compute(ops)[0], compute(reference)[0], PRODUCT_ERROR.get(path, EXACT))


@pytest.mark.parametrize("width", [40, 300])
def test_a_frozen_table_gives_the_same_loss_and_logits_until_it_changes(path, width):
    x, weight, bias = leaves(0, (70, width), (90, width), (90,))
    table, labels, spread = weight.detach() * width**-0.5, torch.randint(90, (70,)), torch.randn(90).softmax(0)

    def compute(backend):
        precision = ["int8"] if backend is ops else []
        return [70 * backend.linear_cross_entropy(x, table, bias, labels, spread, 0.1, *precision)]

    for _ in range(2):
        assert_agree(compute, [x, bias], INT8_ERROR.get(path, EXACT))
        assert_near(ops.project(x, table, bias, "int8"), (x @ table.T + bias).detach(), INT8_ERROR.get(path, EXACT))
        table.neg_()


@pytest.mark.parametrize("length", [96, 130, 192, 256])
@pytest.mark.parametrize("filled", [1, 2, 3, 4, 9, 32, 256])
@pytest.mark.parametrize("stride", [1, 8])
def test_int8_sums_neither_overflow_nor_saturate(path, length, filled, stride):
    """Equal rows have the largest product there is. Entries 8 apart share a word."""
    row = torch.zeros(length)
    row[::stride][:filled] = 1
    weight, labels, nothing = torch.stack([row, -row]), torch.tensor([1]), torch.zeros(2)
    for x in (row, -row):
        found, wanted = (
            backend.linear_cross_entropy(x[None].requires_grad_(), weight, nothing, labels, nothing + 0.5, 0.5)
            for backend in (ops, reference)
        )
        assert_near(found, wanted, 0.06)


@pytest.mark.parametrize("bad", [float("nan"), float("inf")])
@pytest.mark.parametrize("place", [0, 8, 16, 24, 99])
def test_a_bad_number_survives_int8_products(path, bad, place):
    x, weight = leaves(0, (3, 100), (5, 100))
    x.data[1, place] = bad
    assert not ops.linear_cross_entropy(x, weight, torch.zeros(5), torch.arange(3), torch.zeros(5), 0).isfinite()


@quick
@given(seeds, st.one_of(widths, st.just(20_001)))
def test_adamw_agrees(path, seed, size):
    found = [leaf.detach() for leaf in leaves(seed, size, size, size, size)]
    found[3].square_()
    wanted, step = [vector.clone() for vector in found], reference.AdamStep(0.5, 0.9, 0.98, 1e-3, 0.1, 0.99)
    ops.adamw(*found, step)
    reference.adamw(*wanted, step)
    torch.testing.assert_close(found, wanted)


def test_one_long_sequence_does_not_pad_the_others():
    layout, x = Layout([10] * 100 + [250]), torch.zeros(1250, 8)
    attend = nn.functional.scaled_dot_product_attention
    with mock.patch.object(nn.functional, "scaled_dot_product_attention", wraps=attend) as spy:
        pytorch.attention(x, x, x, layout, layout, 1, False)
    assert sum(call.args[0].numel() for call in spy.call_args_list) == x.numel()


@quick
@given(seeds, st.one_of(rows, st.just(1000)), widths, st.integers(1, 300), st.sampled_from([1, 2.5]))
def test_an_embedding_agrees_and_adds_to_a_gradient_buffer(path, seed, count, width, size, scale):
    table, slope = leaves(seed, (size, width), (count, width))
    tokens = torch.randint(size, (count,))
    [wanted] = torch.autograd.grad(table[tokens] * scale, table, slope)
    gradient_buffers.attach(table, wanted.clone())
    found = ops.embedding(table, tokens, scale)
    found.backward(slope)
    assert_near(found, table[tokens] * scale, EXACT)
    assert_near(table.grad, 2 * wanted, EXACT)


@pytest.mark.parametrize("buffered", [True, False])
def test_an_embedding_gives_the_dense_gradient_to_any_optimizer(buffered):
    [table], tokens = leaves(0, (9, 4)), torch.tensor([3, 3, 7])
    table.grad = torch.zeros(9, 4)
    if buffered:
        gradient_buffers.attach(table, table.grad)
    loss = (ops.embedding(table, tokens) * ops.embedding(table, tokens)).sum()
    if not buffered:
        torch.optim.AdamW([table]).zero_grad()
    loss.backward()
    torch.testing.assert_close(table.grad, 2 * table * tokens.bincount(minlength=9)[:, None])


def test_autocast_goes_to_pytorch(path):
    x, layer, norm = torch.randn(4, 8), nn.Linear(8, 8), nn.LayerNorm(8)
    with torch.no_grad(), torch.autocast("cpu"):
        _, normed = ops.add_norm(x, ops.linear(x, [layer])[0], 0, norm)
    assert_near(normed, norm(x + layer(x)), 1e-2)


@quick
@given(seeds, st.lists(st.tuples(st.integers(1, 3), widths, widths), min_size=1, max_size=2))
@example(0, [(1, 128, 300), (1, 256, 200)])
def test_muon_agrees(path, seed, stacks):
    size = sum(map(math.prod, stacks))
    weights, *rest = (leaf.detach() for leaf in leaves(seed, size, size, size))
    found = [weights / 100, *rest]
    wanted, step = [vector.clone() for vector in found], reference.MuonStep(0.5, 0.9, 1, 0.5)
    ops.muon(*found, stacks, step)
    reference.muon(*wanted, stacks, step)
    error = max(product_error(path, min(shape[1:])) for shape in stacks)
    assert_near(found[0], wanted[0], min(15 * error, 0.15))
    torch.testing.assert_close(found[1:], wanted[1:])


@pytest.mark.parametrize("shape", [(32, 96), (96, 32), (32, 32), (128, 128), (256, 128)])
def test_orthogonalizing_levels_the_singular_values(path, shape):
    u, _, v = torch.linalg.svd(leaves(0, shape)[0].detach(), full_matrices=False)
    x = u * torch.logspace(0, -1.1, len(v)) * 1e-6 @ v
    result, nothing = orthogonalize(torch.stack([x, x * 0]))
    assert torch.allclose(u.T @ result @ v.T, torch.eye(len(v)), atol=0.3)
    assert not nothing.any()


@pytest.mark.parametrize("name", KERNELS)
def test_kernels_refuse_what_they_cannot_safely_read(name, monkeypatch):
    monkeypatch.setenv(builds.SWITCH, name)
    x = torch.zeros(4, 8)
    with pytest.raises(ValueError, match="shape"):
        ops.linear(x, [nn.Linear(9, 3)])
    with pytest.raises(ValueError, match="offsets"):
        ops.attention(x, x, x, Layout([5]), Layout([4]), 2, False)
    with pytest.raises(ValueError, match="every distance"):
        ops.attention(x, x, x, Layout([4]), Layout([4]), 2, False, None, torch.zeros(2, 5))
    with pytest.raises(ValueError, match="fit"):
        ops.muon(x[0], x[1], x[2], [(1, 3, 3)], reference.MuonStep(1, 0, 1, 1))
    with pytest.raises(ValueError, match="label"):
        ops.linear_cross_entropy(x, x, x[:, 0], torch.tensor([0, 1, 2, 4]), x[:, 0], 0.1)
    with pytest.raises(ValueError, match="token"):
        native.embedding(x, torch.tensor([4]), 1.0)


def test_an_unknown_path_is_refused_with_the_choices(monkeypatch):
    monkeypatch.setenv(builds.SWITCH, "avx1024")
    with pytest.raises(DragomanError, match=r"avx1024.*pytorch"):
        builds.path()


@quick
@given(seed=seeds, length=st.integers(1, 200_000))
def test_the_norm_agrees(path, seed, length):
    x = torch.randn(length, generator=torch.Generator().manual_seed(seed))
    assert float(ops.norm(x)) == pytest.approx(float(reference.norm(x.double())), rel=1e-5)
