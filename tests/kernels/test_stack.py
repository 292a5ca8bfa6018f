"""A stack that the kernels take in one call equals its layers taken one by one."""

import os
from unittest import mock

import pytest
import torch
from hypothesis import example, given, settings
from hypothesis import strategies as st
from torch import nn

from dragoman.config.settings import ModelSettings
from dragoman.kernels import builds, fused, gradient_buffers, native, ops
from dragoman.kernels.accelerate import accelerate
from dragoman.kernels.devices import return_tape_memory
from dragoman.kernels.stack import Kind, fused_stack
from dragoman.nn.adapters import LoRA
from dragoman.nn.packed import Layout, Packed
from dragoman.nn.transformer import FeedForward, Residual, Transformer
from tests.support.engines import KERNELS

ERROR = {"portable": 1e-3, "avx2": 0.02, "avx-vnni": 0.02, "avx512-vnni": 0.02}  # rounding flips a few ReLUs
SHAPE = {"vocab_size": 30, "d_model": 12, "d_ff": 20, "heads": 2, "encoder_layers": 2, "decoder_layers": 2}
T5 = {"norm": "pre", "norm_type": "rms", "biases": False, "positions": "relative", "score": "dot", "d_k": 5}
FAMILIES = {
    "t5": T5,
    "flan": T5 | {"gated": True, "activation": "gelu_tanh", "feed_forward_dropout": 0.2},
    "bart": {"activation": "gelu", "positions": "learned", "norm": "post"},
    "marian": {"activation": "swish", "norm": "post", "feed_forward_dropout": 0.2},
    "student": {"decoder": "ssru", "norm": "post"},
    "mixed": {"decoder": "ssru", "norm": "pre", "gated": True, "positions": "relative"},
}


@pytest.fixture(scope="module", params=KERNELS)
def path(request):
    threads = torch.get_num_threads()
    torch.set_num_threads(3)
    with mock.patch.dict(os.environ, {builds.SWITCH: request.param}):
        yield request.param
    torch.set_num_threads(threads)


def add_adapters(model, rank=3, chosen=lambda: True):
    for module in list(model.modules()):
        for name, child in module.named_children():
            if type(child) is nn.Linear and chosen():
                setattr(module, name, LoRA(child, rank, scale=0.5))


def make(lengths=((5, 7), (9, 3)), adapt=lambda model: None, precision="auto", **changes):
    torch.manual_seed(0)
    model = Transformer(ModelSettings(**SHAPE | changes))
    adapt(model)
    for parameter in model.parameters():
        parameter.data += 0.05 * torch.randn_like(parameter)
    return accelerate(model, precision), *(
        Packed.of([torch.randint(30, (n,)).tolist() for n in side]) for side in zip(*lengths, strict=True)
    )


def learn(model, source, inputs):
    """The decoder's output, then the gradient of each trained parameter but the generator's bias."""
    torch.manual_seed(1)
    y = model.hidden_states(source, inputs)
    y.backward(torch.randn_like(y))
    trained = [p for p in model.parameters() if p.requires_grad and p is not model.generator.bias]
    found = [y.detach(), *(p.grad.clone() for p in trained)]
    assert all(p.grad is None for p in model.parameters() if not p.requires_grad)
    for parameter in model.parameters():
        if parameter.grad is not None:
            parameter.grad.zero_()
    return found


def one_by_one(*arguments):
    with mock.patch.object(ops, "trains_natively", return_value=False):
        return learn(*arguments)


def assert_near(found, wanted, error):
    typical = torch.stack([tensor.norm() for tensor in wanted]).median()  # some gradients are zero but for rounding
    for ours, theirs in zip(found, wanted, strict=True):
        assert (ours - theirs).norm() <= error * max(theirs.norm(), typical)


def assert_equals_its_layers(path, model, batch, direct):
    wanted = one_by_one(model, *batch)
    for parameter in filter(gradient_buffers.is_trained, model.parameters()):
        gradient_buffers.attach(parameter, torch.zeros_like(parameter), direct)
    with mock.patch.object(fused, "fused_stack", wraps=fused.fused_stack) as spy:
        assert_near(learn(model, *batch), wanted, ERROR.get(path, 0.1))
    assert spy.call_count == 2


@settings(max_examples=10)
@given(
    st.lists(st.tuples(st.integers(1, 40), st.integers(1, 40)), min_size=1, max_size=20),
    st.sampled_from(["pre", "post"]),
    st.sampled_from([0.0, 0.2]),
    st.sampled_from([{}, {"d_k": 17, "heads": 3}, {"d_ff": 300, "feed_forward_dropout": 0.3}]),
    st.booleans(),
)
@example([(400, 2), (1, 1), (3, 250)], "post", 0.1, {}, True)
def test_a_stack_equals_its_layers(path, lengths, norm, dropout, changes, direct):
    model, *batch = make(lengths, norm=norm, dropout=dropout, **changes)
    assert_equals_its_layers(path, model, batch, direct)


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("adapt", [lambda model: None, add_adapters], ids=["whole", "adapted"])
def test_each_family_equals_its_layers(path, family, adapt):
    model, *batch = make([(5, 7), (19, 3), (1, 1), (8, 20)], adapt, dropout=0.1, **FAMILIES[family])
    assert_equals_its_layers(path, model, batch, direct=True)


@pytest.mark.parametrize("family", ["flan", "student"])
def test_long_sequences_equal_their_layers_and_repeat_their_bits(path, family):
    lengths, shape = [(401, 210), (7, 130), (129, 3)], {"encoder_layers": 1, "decoder_layers": 1}
    model, *batch = make(lengths, add_adapters, dropout=0.1, **FAMILIES[family] | shape)
    assert_equals_its_layers(path, model, batch, direct=True)
    assert all(map(torch.equal, learn(model, *batch), learn(model, *batch)))


@settings(max_examples=6)
@given(st.randoms(use_true_random=True), st.sampled_from(list(FAMILIES)), st.sampled_from([0.03, 0.5]), st.booleans())
def test_any_parameters_may_be_frozen_and_any_layers_adapted(path, random, family, share, direct):
    def adapt(model):
        add_adapters(model, random.choice([1, 16, 33]), lambda: random.random() < 0.5)
        for parameter in model.parameters():
            parameter.requires_grad_(random.random() < share)
        model.decoder.layers[-1].residuals[-1].norm.weight.requires_grad_()

    # In so small a batch, one ReLU that rounding flips would change a gradient by a tenth.
    smooth = {} if path == "portable" else {"activation": "gelu"}
    model, *batch = make(adapt=adapt, dropout=0.1, **FAMILIES[family] | smooth)
    assert_equals_its_layers(path, model, batch, direct)


def test_adapters_in_int8_stay_near_the_plain_model_and_show_a_change_far_below_a_weights_rounding(path):
    shape = {"d_model": 288, "d_ff": 520, "activation": "gelu", "encoder_layers": 1, "decoder_layers": 1}
    model, *batch = make([(30, 25), (70, 66)], lambda model: add_adapters(model, 16), "int8", dropout=0.0, **shape)
    assert_near(learn(model, *batch), learn(model.plain, *batch), 0.15)

    def change(model):
        up = model.decoder.layers[0].feed_forward.output.up
        up.data.zero_()
        before = model.hidden_states(*batch)
        up.data.copy_(1e-5 * torch.arange(up.numel()).view_as(up).sin())
        return [(model.hidden_states(*batch) - before).detach()]

    assert_near(change(model), change(model.plain), 0.1)


@pytest.mark.parametrize(("d_model", "rank", "norm"), [(330, 16, "pre"), (40, 70, "post")])
@pytest.mark.parametrize(("bias", "is_sparse"), [(-9, True), (-1.3, True), (0, False)])
def test_a_frozen_relu_layer_with_few_active_units_equals_a_dense_one(path, d_model, rank, norm, bias, is_sparse):
    torch.manual_seed(0)
    layer, residual = FeedForward(d_model, 203, dropout=0.2), Residual(d_model, norm=norm)
    add_adapters(layer, rank)
    layer.inner.bias.data += bias
    layer.output.weight[1] *= 5  # an outlier feature
    for linear in (layer.inner, layer.output):
        linear.up.data.normal_(std=0.5 * rank**-0.5)
    x = Packed(torch.randn(90, d_model, requires_grad=True), Layout([50, 1, 39]))
    leaves = [x.values, *filter(gradient_buffers.is_trained, [*layer.parameters(), *residual.parameters()])]

    def compute():
        torch.manual_seed(1)
        y = fused_stack([fused.Step(Kind.FEED_FORWARD, layer, residual).for_fused_stack()], x, None, None, "int8")
        return [y.detach() - x.values.detach(), *torch.autograd.grad(y, leaves, torch.randn_like(y))]

    found = compute()
    layer.requires_grad_()  # which makes it dense, and leaves the same units active
    wanted = compute()
    assert_near(found, wanted, 0.06)
    if bias > -9:  # or no unit is active
        assert torch.equal(found[0], wanted[0]) != (is_sparse and path.startswith("avx"))


def test_a_frozen_weight_is_packed_once_and_again_when_it_changes(path):
    model, *batch = make(adapt=add_adapters, dropout=0.0, activation="gelu")
    weight, first = model.encoder.layers[0].feed_forward.inner.weight, learn(model, *batch)
    values = weight.clone()
    weight.numpy()[:] = float("nan")  # unseen by PyTorch, so only a kernel that read it again would notice
    assert all(map(torch.equal, learn(model, *batch), first))
    weight.copy_(-values)
    assert_near(learn(model, *batch), learn(model.plain, *batch), ERROR.get(path, 0.1))
    weight.requires_grad_()
    learn(model, *batch)
    weight.data.copy_(values)  # as an optimizer's kernel does
    weight.requires_grad_(False).grad = None
    assert all(map(torch.equal, learn(model, *batch), first))


def test_without_a_gradient_a_rounded_pass_is_that_of_training_and_any_other_is_exact(path):
    model, *batch = make(adapt=add_adapters, precision="int8", dropout=0.0, **FAMILIES["flan"])
    in_training = model.eval().hidden_states(*batch)
    with torch.no_grad():
        assert torch.equal(model.hidden_states(*batch, rounded=True), in_training)
        assert_near([model.hidden_states(*batch)], [model.plain.hidden_states(*batch)], 1e-5)


@pytest.mark.parametrize(
    ("norm", "d_model", "d_ff"), [("pre", 96, 200), ("pre", 100, 200), ("post", 96, 200), ("post", 256, 512)]
)
def test_int8_products_stay_near_and_repeat_their_bits(path, norm, d_model, d_ff):
    case = make([(250, 9), *((n, 25 - n) for n in range(1, 25))], norm=norm, d_model=d_model, d_ff=d_ff)
    assert native.uses_int8("auto", d_model)
    found = learn(*case)
    assert_near(found, one_by_one(*case), 0.25)
    assert all(map(torch.equal, learn(*case), found))


@pytest.mark.parametrize("gated", [False, True])
def test_t5s_layout_in_int8_stays_near_and_repeats_its_bits(path, gated):
    """With GELU, since a ReLU that rounding flips would call for a loose bound."""
    layout = T5 | {"score": "scaled_dot", "d_k": 32, "gated": gated, "activation": "gelu"}
    case = make([(70, 41), *((n, 25 - n) for n in range(1, 25, 3))], d_model=96, d_ff=200, **layout)
    found = learn(*case)
    assert_near(found, one_by_one(*case), 0.1)
    assert all(map(torch.equal, learn(*case), found))


@pytest.mark.skipif(bool(os.environ.get("ASAN_OPTIONS")), reason="under the sanitizer a tape comes from malloc")
def test_later_steps_take_the_pages_of_earlier_ones_until_those_are_handed_back(path):
    case = make([(20, 20)] * 30, d_model=32, d_ff=32, encoder_layers=1, decoder_layers=1)

    def pages_after(steps):
        for _ in range(steps):
            learn(*case)
        return builds.kernels().release_spare_pages()

    learn(*case)
    return_tape_memory()
    assert pages_after(0) == 0
    assert 2 <= pages_after(8) <= 4 * torch.get_num_threads()  # at most one for each thread in each pass of a stack


@pytest.mark.parametrize("variant", [{"attention_dropout": 0.1}, {"score": "bilinear"}])
def test_a_stack_with_another_attention_is_taken_layer_by_layer(variant):
    case = make(**variant)
    assert all(map(torch.equal, learn(*case), one_by_one(*case)))


@pytest.mark.parametrize(("precision", "d_model", "is_int8"), [("16bit", 96, False), ("int8", 32, True)])
def test_the_precision_overrides_the_width(precision, d_model, is_int8):
    if builds.path() not in ("avx2", "avx-vnni", "avx512-vnni"):
        pytest.skip("this build has no 16-bit integers to hold the 8-bit ones against")
    model, *batch = make([(30, 30)] * 4, d_model=d_model, dropout=0.0)
    found, auto = learn(accelerate(model.plain, precision), *batch)[0], learn(model, *batch)[0]
    exact = model.plain.hidden_states(*batch)
    errors = (found - exact).norm(), (auto - exact).norm()
    assert errors[0] > 3 * errors[1] if is_int8 else errors[1] > 3 * errors[0]


def test_a_second_backward_pass_is_refused(path):
    model, *batch = make()
    total = model.hidden_states(*batch).sum()
    total.backward(retain_graph=True)
    with pytest.raises(RuntimeError, match="second"):
        total.backward()


def test_a_stack_refuses_parameters_of_the_wrong_shape(path):
    model, *batch = make()
    model.plain.decoder.layers[0].cross_attention.key.weight = nn.Parameter(torch.zeros(10, 12))
    with pytest.raises(ValueError, match="shape"):
        learn(model, *batch)
