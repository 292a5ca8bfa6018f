"""What holds for every model, Transformer or RNN: packing, caching and watching change nothing."""

import dataclasses

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch.testing import assert_close

from dragoman import DragomanError, accelerate, nn
from dragoman.nn import Packed
from dragoman.nn.models import build_model
from tests.support.fakes import VOCABULARY, perturbed_model

SCORES = ["dot", "bilinear", "concat", "additive"]
VARIANTS = [
    {"norm": "post"},
    {"norm": "pre", "tie_embeddings": False},
    {"positions": "relative", "norm_type": "rms", "biases": False, "d_k": 5, "gated": True, "activation": "gelu_tanh"},
    {"positions": "relative", "score": "additive"},
    {"positions": "learned", "embedding_norm": True, "scale_embeddings": False, "activation": "swish"},
    {"decoder": "ssru", "sinusoids": "tensor2tensor", "position_offset": 2},
    {"decoder": "ssru", "norm": "pre", "biases": False},
    *({"score": score} for score in SCORES),
    *({"architecture": "rnn", "score": score} for score in ["scaled_dot", *SCORES]),
    {"architecture": "rnn", "cell": "lstm", "tie_embeddings": False},
    *(
        {"architecture": "rnn", "cell": cell, "context": context}
        for cell in ("gru", "lstm")
        for context in ("first_state", "every_step")
    ),
]
every_model = pytest.mark.parametrize("variant", VARIANTS, ids=lambda variant: "-".join(map(str, variant.values())))
sentences = st.lists(st.integers(0, VOCABULARY - 1), min_size=1, max_size=30)
BATCH = Packed.of([[3, 4, 5, 2], [7, 2]])


@every_model
@settings(max_examples=8)
@given(st.lists(st.tuples(sentences, sentences), min_size=1, max_size=5))
@torch.no_grad()
def test_a_batch_equals_one_at_a_time_plain_or_accelerated(variant, batch):
    model = perturbed_model(**variant)
    alone = torch.cat([model(Packed.of([source]), Packed.of([inputs])) for source, inputs in batch])
    fast = accelerate(model)
    assert fast.plain_parts() == []
    for each in (model, fast):
        assert_close(each(*map(Packed.of, zip(*batch, strict=True))), alone, atol=3e-4, rtol=0)


@every_model
@settings(max_examples=6)
@given(st.lists(sentences, min_size=1, max_size=4), st.randoms(use_true_random=False))
@torch.no_grad()
def test_cached_steps_equal_teacher_forcing_while_rows_branch_and_end(variant, sources, random):
    model = perturbed_model(**variant)
    state, rows = accelerate(model).start(Packed.of(sources)), [(owner, []) for owner in range(len(sources))]
    for _ in range(5):
        rows = [(owner, [*written, random.randrange(VOCABULARY)]) for owner, written in rows]
        logits = state.step(torch.tensor([written[-1] for _, written in rows]))
        wanted = [model(Packed.of([sources[owner]]), Packed.of([written]))[-1] for owner, written in rows]
        assert_close(logits, torch.stack(wanted), atol=3e-4, rtol=0)
        kept = sorted(random.choices(range(len(rows)), k=random.randint(1, 6)), key=lambda row: rows[row][0])
        state.select(torch.tensor(kept))
        rows = [rows[row] for row in kept]


@every_model
def test_every_weight_gets_a_gradient_from_the_loss_of_the_logits(variant):
    model = perturbed_model(**variant)
    nn.LabelSmoothing(0.1)(model(BATCH, BATCH), BATCH.values.roll(1)).backward()
    assert [name for name, weight in model.named_parameters() if weight.grad is None] == []


@every_model
@torch.no_grad()
def test_watching_shows_each_attention_and_changes_nothing(variant):
    model, inputs = perturbed_model(**variant), Packed.of([[1, 5, 6], [1]])
    with nn.watch(model) as seen:
        logits = model(BATCH, inputs)
    assert_close(model(BATCH, inputs), logits, atol=3e-4, rtol=0)
    attentions = 4 if "decoder" in variant else 6  # an SSRU is none
    assert len(seen) == (attentions if "architecture" not in variant else "context" not in variant)
    for name, [use] in seen.items():
        assert use.weights.shape[2:] == (
            4 if "encoder" in name else 3,
            3 if "decoder" in name and "self" in name else 4,
        )
        assert_close(use.weights.sum(-1), torch.ones(use.weights.shape[:-1]))


@pytest.mark.parametrize("architecture", ["transformer", "rnn"])
@pytest.mark.parametrize("name", ["dropout", "embedding_dropout", "attention_dropout", "feed_forward_dropout", None])
def test_each_dropout_acts_by_itself_and_in_training_alone(architecture, name):
    rates = {"dropout": 0, "embedding_dropout": 0} | ({name: 0.3} if name else {})
    model = perturbed_model(architecture=architecture, **rates)
    assert torch.equal(model(BATCH, BATCH), model(BATCH, BATCH))
    acts = name is not None and (architecture, name) != ("rnn", "feed_forward_dropout")
    assert torch.equal(model.train()(BATCH, BATCH), model(BATCH, BATCH)) != acts


@pytest.mark.parametrize("architecture", ["transformer", "rnn"])
@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda model: model(torch.ones(2, 3, dtype=torch.int64), BATCH), "Packed.of"),
        (lambda model: model(BATCH, Packed.of([[1]])), "2 sources, but inputs for 1"),
        (lambda model: model(BATCH, Packed.of([[1], []])), "1 to 1,024 tokens"),
        (lambda model: model.start(Packed.of([[5] * 1025])), "1 to 1,024 tokens"),
        (lambda model: model.start(BATCH).step(torch.tensor([1])), "one token for each row"),
    ],
)
def test_a_wrong_batch_is_named(architecture, call, message):
    model = perturbed_model(architecture=architecture)
    for each in (model, accelerate(model)):
        with pytest.raises(DragomanError, match=message):
            call(each)


def test_the_embeddings_dropout_follows_the_residuals_until_it_is_set():
    shape = nn.ModelSettings(dropout=0.3)
    assert nn.Transformer(shape).positions.dropout.p == 0.3
    assert nn.Transformer(dataclasses.replace(shape, embedding_dropout=0)).positions.dropout.p == 0


@pytest.mark.parametrize("cell", ["gru", "lstm"])
@pytest.mark.parametrize("context", ["first_state", "every_step", "attention"])
@torch.no_grad()
def test_an_rnn_follows_its_equations_one_token_at_a_time(cell, context):
    model = perturbed_model(architecture="rnn", cell=cell, context=context)
    source, inputs = torch.tensor([3, 9, 4, 2]), torch.tensor([1, 5, 6])
    memory, _ = model.encoder(model.source_embedding(source))
    fixed = torch.cat([memory[-1, :12], memory[0, 12:]])
    h = model.bridge(fixed).tanh().view(2, 24)
    state, wanted = (h, 0 * h) if cell == "lstm" else h, []
    for x in model.target_embedding(inputs):
        [h], state = model.decoder((torch.cat([x, fixed]) if context == "every_step" else x)[None], state)
        if context == "attention":
            h = torch.cat([h, (memory @ h / 24**0.5).softmax(0) @ memory])
        wanted.append(model.generator(model.norm(model.combine(h).tanh())))
    assert_close(model(Packed.of([source]), Packed.of([inputs])), torch.stack(wanted), atol=1e-4, rtol=0)


@pytest.mark.parametrize(("init", "variance"), [("xavier", 2 / 640), ("he", 2 / 128), ("small", 0.5 / 640)])
def test_the_first_weights_have_their_schemes_variance(init, variance):
    torch.manual_seed(0)
    feed_forward = build_model(nn.ModelSettings(d_ff=512, init=init)).encoder.layers[0].feed_forward
    assert feed_forward.inner.weight.var().item() == pytest.approx(variance, rel=0.03)
    assert feed_forward.output.weight.any() == (init != "small")
    assert not feed_forward.inner.bias.any()
