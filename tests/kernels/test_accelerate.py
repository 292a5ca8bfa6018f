"""A user's own model is accelerated around its changes, and computes what it did."""

import copy
import pickle
from unittest import mock

import pytest
import torch
from torch.testing import assert_close

from dragoman import DragomanError, accelerate, nn
from dragoman.kernels import builds, fused, gradient_buffers, ops
from dragoman.training import criterion
from tests.support.fakes import VOCABULARY, perturbed_model

SOURCE, INPUTS = nn.Packed.of([[5, 8, 6, 9, 2], [7, 2]]), nn.Packed.of([[1, 4, 9], [1, 5, 3, 3, 8, 4]])
LABELS = torch.arange(9)


class ByPosition(nn.ScaledDotScore):
    """Counts its queries from 0, which a plain key-value cache would break."""

    def forward(self, q, k):
        return super().forward(q, k) * torch.arange(1, q.shape[-2] + 1)[:, None]


class Running(nn.FeedForward):
    def forward(self, x):
        return super().forward(x).cumsum(-2) / 3


class Halved(nn.MultiHeadAttention):
    def forward(self, query, key, value, mask=None):
        output, weights = super().forward(query, key, value, mask)
        return output / 2, weights


class Gated(nn.Residual):
    def forward(self, x, sublayer):
        return self.norm(x + sublayer(x).tanh())


class OwnLayer(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.cross_attention = nn.MultiHeadAttention(24, 3)

    def forward(self, x, memory, source_mask, target_mask):
        return x.cumsum(1) / 3 + self.cross_attention(x, memory, memory, source_mask)[0]


class LowRank(torch.nn.Linear):
    def __init__(self):
        super().__init__(24, 24)
        self.down = torch.nn.Parameter(torch.randn(24, 2) / 5)

    def forward(self, x):
        return super().forward(x) + x @ self.down @ self.down.T


class BatchNorm(torch.nn.BatchNorm1d):
    def forward(self, x):
        return super().forward(x.mT).mT


CHANGES = {
    "decoder.layers.0.self_attention.heads.score": (ByPosition, "decoder.layers.self_attention.heads"),
    "decoder.layers.1.cross_attention.heads.score": (ByPosition, "decoder.layers.cross_attention.heads"),
    "decoder.layers.0.feed_forward": (lambda: Running(24, 40), "decoder.layers.feed_forward"),
    "decoder.layers.0.self_attention": (lambda: Halved(24, 3), "decoder.layers.self_attention"),
    "decoder.layers.0.cross_attention": (lambda: Halved(24, 3), "decoder.layers.cross_attention"),
    "decoder.layers.1.residuals.0": (lambda: Gated(24), "decoder.layers.residuals"),
    "decoder.layers.1.residuals.2.norm": (torch.nn.Tanh, "decoder.layers.residuals.norm"),
    "decoder.layers.1": (OwnLayer, "decoder.layers"),
    "encoder.layers.0.self_attention.query": (LowRank, "encoder.layers.self_attention"),
    "target_positions": (lambda: nn.PositionalEncoding(24, max_length=20), None),
    "target_embedding": (lambda: torch.nn.Embedding(VOCABULARY, 24), "target_embedding"),
    "encoder.layers.0.residuals.0.norm": (lambda: torch.nn.RMSNorm(24, 1e-6), None),
    "encoder.layers.1.residuals.0.norm": (torch.nn.Identity, None),
}


def assert_same_function(fast, model):
    with builds.using("portable" if "portable" in builds.paths() else builds.PYTORCH):
        losses = (
            criterion.loss(fast, SOURCE, INPUTS, LABELS, 0.1),
            nn.LabelSmoothing(0.1)(model(SOURCE, INPUTS), LABELS),
        )
        found, wanted = ([loss, *torch.autograd.grad(loss, list(model.parameters()))] for loss in losses)
    assert_close(found, wanted, atol=1e-4, rtol=1e-3)
    with torch.no_grad():
        state = fast.start(SOURCE)
        steps = torch.stack([state.step(tokens) for tokens in INPUTS.padded().T.contiguous()], 1)
        assert_close(INPUTS.layout.unpad(steps), model(SOURCE, INPUTS), atol=2e-4, rtol=0)


@pytest.mark.parametrize("name", CHANGES)
def test_a_changed_part_alone_stays_plain_and_the_user_is_told(name, caplog):
    model, (make, plain) = perturbed_model(), CHANGES[name]
    model.set_submodule(name, make().eval())
    fast = accelerate(model)
    assert fast.plain_parts() == ([plain] if plain else [])
    assert [plain in message for message in caplog.messages] == ([True] if plain else [])
    assert_same_function(fast, model)


@pytest.mark.skipif(builds.path() == builds.PYTORCH, reason="there is no fused stack")
def test_the_sublayers_around_a_change_still_go_to_the_fused_stack():
    model = perturbed_model()
    model.decoder.layers[1].self_attention.heads.score = ByPosition()
    fast = accelerate(model)
    with mock.patch.object(fused, "fused_stack", wraps=fused.fused_stack) as spy:
        fast(SOURCE, INPUTS)
    assert [len(call.args[0]) for call in spy.call_args_list] == [4, 3, 2]


def test_a_norm_with_running_statistics_leaves_the_other_half_fast_and_keeps_them():
    model = perturbed_model()
    model.decoder.norm = BatchNorm(24)
    # Its statistics take in the padding, which only the plain decoder fills alike.
    assert accelerate(model).plain_parts() == ["decoder"]
    assert model.decoder.norm.num_batches_tracked == 0


def test_layers_that_share_their_weights_keep_their_own_caches_and_sum_their_gradients():
    model = perturbed_model()
    model.decoder.layers[1] = model.decoder.layers[0]
    fast = accelerate(model)
    assert fast.plain_parts() == []
    assert_same_function(fast, model)
    wanted = torch.autograd.grad(nn.LabelSmoothing(0)(model(SOURCE, INPUTS), LABELS), list(model.parameters()))
    for weight in model.parameters():
        gradient_buffers.attach(weight, torch.zeros_like(weight))
    criterion.loss(fast, SOURCE, INPUTS, LABELS).backward()
    assert_close([weight.grad for weight in model.parameters()], list(wanted), atol=0.02, rtol=0.05)


class Rescaled(nn.Transformer):
    def decode(self, inputs, memory, source_mask):
        return 2 * super().decode(inputs, memory, source_mask)


class BagOfWords(nn.Seq2Seq):
    def __init__(self, settings):
        super().__init__(settings)
        self.table = nn.Embedding(settings.vocab_size, settings.d_model)
        self.generator = nn.Generator(settings.d_model, settings.vocab_size, tied_to=self.table)

    def hidden_states(self, source, inputs):
        bags = source.layout.pad(self.table(source.values)).sum(1)
        return self.table(inputs.values) + bags[inputs.layout.owners]


@pytest.mark.parametrize(("kind", "plain"), [(Rescaled, "Rescaled.decode"), (BagOfWords, "BagOfWords.hidden_states")])
def test_a_models_own_methods_are_called(kind, plain):
    model = kind(nn.ModelSettings(vocab_size=VOCABULARY, d_model=24, init="xavier")).eval()
    fast = accelerate(model)
    assert fast.plain_parts() == [plain]
    assert_same_function(fast, model)


@pytest.mark.parametrize("when", ["before", "after"])
@pytest.mark.parametrize(
    "name",
    ["", "encoder", "generator", "encoder.layers.1.feed_forward.inner"]
    + [f"decoder.layers.0.cross_attention{part}" for part in ("", ".heads", ".heads.score", ".key")],
)
def test_a_hook_fires_once_and_sees_what_it_would_in_the_plain_model(name, when):
    model, seen = perturbed_model(), []
    fast = accelerate(model) if when == "after" else None
    model.get_submodule(name).register_forward_hook(lambda module, inputs, output: seen.append(output))
    fast = fast or accelerate(model)
    assert fast.is_bypassed() == (when == "after")
    criterion.loss(fast, SOURCE, INPUTS, LABELS)
    model(SOURCE, INPUTS)
    found, wanted = (output[1] if isinstance(output, tuple) else output for output in seen)
    assert found.shape == wanted.shape
    # The first sentence's first tokens are never padding.
    assert_close(*(x[0, ..., :3, :3] if x.ndim > 2 else x for x in (found, wanted)), atol=0.1, rtol=0.05)


def test_a_hook_on_a_residual_connection_sees_whole_prefixes_in_decoding():
    model = perturbed_model()
    model.decoder.layers[0].residuals[0].register_forward_hook(lambda *call: call[2].index_fill(1, torch.tensor(0), 0))
    assert_same_function(accelerate(model), model)


def test_a_hook_on_a_parameter_gets_its_gradient_though_it_has_a_buffer():
    model = perturbed_model()
    masked = model.source_embedding.weight, model.encoder.layers[0].feed_forward.inner.weight
    for weight in masked:
        weight.register_hook(torch.zeros_like)
    for weight in model.parameters():
        gradient_buffers.attach(weight, torch.zeros_like(weight))
    criterion.loss(accelerate(model), SOURCE, INPUTS, LABELS).backward()
    assert [bool(weight.grad.any()) for weight in (*masked, model.generator.bias)] == [False, False, True]


@pytest.mark.parametrize(
    "options", [{"padding_idx": 2}, {"scale_grad_by_freq": True}, {"scale": torch.nn.Parameter(torch.tensor(3.0))}]
)
def test_an_embeddings_options_are_kept(options):
    model = perturbed_model()
    for name, value in options.items():
        setattr(model.source_embedding, name, value)
    assert_same_function(accelerate(model), model)


@pytest.mark.parametrize(
    "change",
    [
        lambda layer: layer.set_submodule("self_attention.query", LowRank()),
        lambda layer: setattr(layer.feed_forward, "forward", torch.tanh),
        lambda layer: layer.set_submodule("feed_forward.dropout", torch.nn.Identity()),
    ],
)
def test_a_change_after_accelerate_is_run_and_can_be_accelerated_around(change):
    model = perturbed_model()
    fast = accelerate(model)
    change(model.encoder.layers[0])
    assert_close(fast(SOURCE, INPUTS), model(SOURCE, INPUTS), atol=0, rtol=0)
    again = accelerate(fast)
    assert (len(again.plain_parts()), again.is_bypassed()) == (1, False)


class GrowingTable(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.length = 0

    def forward(self, x):
        if x.shape[1] > self.length:
            self.length = x.shape[1]
            self.register_buffer("table", nn.sinusoids(self.length, 24), persistent=False)
        return x + self.table[: x.shape[1]]


def test_the_check_leaves_a_modules_own_cache_as_it_was():
    model = perturbed_model()
    model.positions = GrowingTable()
    assert accelerate(model).plain_parts() == ["positions"]
    assert (model.positions.length, list(model.positions.buffers())) == (0, [])


def test_it_has_the_plain_models_attributes_and_state():
    model = perturbed_model()
    fast = accelerate(model)
    assert fast.encoder is model.encoder
    assert fast.load_state_dict(model.state_dict()) == model.load_state_dict(fast.state_dict()) == ([], [])


def test_a_kernel_that_is_wrong_is_noticed(monkeypatch):
    attention = ops.attention
    monkeypatch.setattr(ops, "attention", lambda *arguments: attention(*arguments) / 2)
    model = nn.Transformer(nn.ModelSettings(vocab_size=VOCABULARY, d_model=24)).eval()
    assert {name.rpartition(".")[2] for name in accelerate(model).plain_parts()} == {"heads"}


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda model: pickle.loads(pickle.dumps(model))])
def test_a_copy_is_accelerated_too_and_stands_alone(duplicate):
    fast = accelerate(perturbed_model())
    twin = duplicate(fast)
    twin.plain.encoder.register_forward_hook(lambda module, inputs, output: -output)
    assert twin.plain_parts() == []
    assert (twin.is_bypassed(), fast.is_bypassed()) == (True, False)


def test_a_fault_in_the_users_model_is_raised_as_it_is():
    model = perturbed_model()
    model.encoder.layers[0].feed_forward = torch.nn.Linear(5, 5)
    with pytest.raises(RuntimeError, match="shapes cannot be multiplied"):
        accelerate(model)
    assert model.generator.weight is model.source_embedding.weight


def test_only_a_whole_model_and_a_known_precision_are_taken():
    with pytest.raises(DragomanError, match="whole model"):
        accelerate(nn.FeedForward(4, 4))
    with pytest.raises(DragomanError, match="16bit"):
        accelerate(perturbed_model(), "fp8")
