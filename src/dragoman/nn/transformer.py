"""The Transformer of "Attention Is All You Need" (Vaswani et al. 2017), in the paper's words.

Sentences are packed end to end, so a batch of vectors is [tokens, d_model] and a Layout says where each lies.
"""

import math
from collections.abc import Callable

import torch
from torch import Tensor, nn

from dragoman import ops
from dragoman.nn.decoding import CachedDecoder, Context, Past
from dragoman.nn.seq2seq import DecoderState, Seq2Seq
from dragoman.nn.shortlist import shortlist
from dragoman.ops.packed import Layout, Packed
from dragoman.settings import MAX_TOKENS, ModelSettings


def sinusoids(length: int, d_model: int) -> Tensor:
    """§3.5. PE(pos, 2i) = sin(pos / 10000^(2i / d_model)), and PE(pos, 2i + 1) is the cosine."""
    frequencies = 10000 ** -(torch.arange(0, d_model, 2, dtype=torch.float64) / d_model)
    angles = torch.arange(length)[:, None] * frequencies
    return torch.stack([angles.sin(), angles.cos()], dim=-1).flatten(1).float()


def linear(inputs: int, outputs: int, last: bool = False) -> nn.Linear:
    """Small weights learn sooner. A sublayer's last matrix starts at zero, so a new layer passes its input on."""
    layer = nn.Linear(inputs, outputs)
    nn.init.xavier_uniform_(layer.weight, gain=0 if last else 0.5)
    nn.init.zeros_(layer.bias)
    return layer


class PositionalEmbedding(nn.Module):
    """§3.4, §3.5. Dropout(√d_model E[token] + PE(position)): [tokens] -> [tokens, d_model]."""

    encoding: Tensor

    def __init__(self, settings: ModelSettings) -> None:
        super().__init__()
        self.dropout = settings.dropout
        self.register_buffer("encoding", sinusoids(MAX_TOKENS, settings.d_model), persistent=False)

    def forward(self, table: Tensor, tokens: Tensor, positions: Tensor) -> Tensor:
        scale = math.sqrt(table.shape[1])
        x = torch.add(self.encoding.index_select(0, positions), ops.look_up(table, tokens), alpha=scale)
        return ops.add(None, x, self.dropout if self.training else 0)


class MultiHeadAttention(nn.Module):
    """§3.2.2. Concat(head_1, ..., head_h) W^O, where head_i = Attention(Q W_i^Q, K W_i^K, V W_i^V)."""

    def __init__(self, settings: ModelSettings) -> None:
        super().__init__()
        d_model, self.heads = settings.d_model, settings.heads
        self.query, self.key, self.value = (linear(d_model, d_model) for _ in range(3))
        self.output = linear(d_model, d_model, last=True)

    def attend(self, q: Tensor, queries: Layout, context: Context, causal: bool = False) -> Tensor:
        heads = ops.attention(q, context.keys, context.values, queries, context.layout, self.heads, causal)
        return ops.project(heads, [self.output])[0]


class SelfAttention(MultiHeadAttention):
    """§3.2.3. Each token attends to its own sentence: all of it or, if causal, the part up to itself."""

    def forward(self, x: Tensor, layout: Layout, causal: bool = False, past: Past | None = None) -> Tensor:
        q, k, v = ops.project(x, [self.query, self.key, self.value])
        if past is None:
            return self.attend(q, layout, Context(k, v, layout), causal)
        return self.attend(q, *past.extend(k, v))


class CrossAttention(MultiHeadAttention):
    """§3.2.3. The decoder asks the queries; the keys and values come from the encoder's output."""

    def read(self, memory: Packed) -> Context:
        keys, values = ops.project(memory.values, [self.key, self.value])
        return Context(keys, values, memory.layout)

    def forward(self, x: Tensor, layout: Layout, source: Context) -> Tensor:
        return self.attend(ops.project(x, [self.query])[0], layout, source)


class FeedForward(nn.Module):
    """§3.3. FFN(x) = max(0, x W_1 + b_1) W_2 + b_2, for each position alone."""

    def __init__(self, settings: ModelSettings) -> None:
        super().__init__()
        self.inner = linear(settings.d_model, settings.d_ff)
        self.output = linear(settings.d_ff, settings.d_model, last=True)

    def forward(self, x: Tensor) -> Tensor:
        [hidden] = ops.project(x, [self.inner], relu=True)
        return ops.project(hidden, [self.output])[0]


class Residuals(nn.Module):
    """§3.1. Runs a layer's sublayers in turn, each with a residual connection and a LayerNorm of its own.

    post-norm, as in the paper:  x ← LayerNorm(x + Dropout(Sublayer(x)))
    pre-norm, easier to train:   x ← x + Dropout(Sublayer(LayerNorm(x)))
    """

    def __init__(self, settings: ModelSettings, sublayers: int) -> None:
        super().__init__()
        self.post_norm, self.dropout = settings.norm == "post", settings.dropout
        self.norms = [nn.LayerNorm(settings.d_model) for _ in range(sublayers)]
        for index, norm in enumerate(self.norms):
            self.add_module(f"norm_{index}", norm)

    def forward(self, x: Tensor, *sublayers: Callable[[Tensor], Tensor]) -> Tensor:
        dropout = self.dropout if self.training else 0
        if self.post_norm:
            for sublayer, norm in zip(sublayers, self.norms, strict=True):
                _, x = ops.add_norm(x, sublayer(x), dropout, norm)
            return x
        update = None
        for sublayer, norm in zip(sublayers, self.norms, strict=True):
            x, normed = ops.add_norm(x, update, dropout, norm)
            update = sublayer(normed)
        assert update is not None
        return ops.add(x, update, dropout)


class EncoderLayer(nn.Module):
    """§3.1. Self-attention, then feed-forward."""

    def __init__(self, settings: ModelSettings) -> None:
        super().__init__()
        self.self_attention = SelfAttention(settings)
        self.feed_forward = FeedForward(settings)
        self.residuals = Residuals(settings, 2)

    def forward(self, x: Tensor, layout: Layout) -> Tensor:
        return self.residuals(x, lambda x: self.self_attention(x, layout), self.feed_forward)


class DecoderLayer(nn.Module):
    """§3.1. Masked self-attention, attention to the source, then feed-forward."""

    def __init__(self, settings: ModelSettings) -> None:
        super().__init__()
        self.self_attention = SelfAttention(settings)
        self.cross_attention = CrossAttention(settings)
        self.feed_forward = FeedForward(settings)
        self.residuals = Residuals(settings, 3)

    def forward(self, x: Tensor, layout: Layout, source: Context, past: Past | None) -> Tensor:
        return self.residuals(
            x,
            lambda x: self.self_attention(x, layout, causal=True, past=past),
            lambda x: self.cross_attention(x, layout, source),
            self.feed_forward,
        )


class Stack(nn.Module):
    """N layers of one kind. With pre-norm, nothing has normalised the last layer's sum, so the stack does."""

    def __init__(self, settings: ModelSettings, kind: Callable[[ModelSettings], nn.Module], count: int) -> None:
        super().__init__()
        self.layers = nn.ModuleList(kind(settings) for _ in range(count))
        self.norm = nn.LayerNorm(settings.d_model) if settings.norm == "pre" else None

    def finish(self, x: Tensor) -> Tensor:
        return x if self.norm is None else ops.add_norm(x, None, 0, self.norm)[1]


class Encoder(Stack):
    def forward(self, x: Tensor, layout: Layout) -> Tensor:
        for layer in self.layers:
            x = layer(x, layout)
        return self.finish(x)


class Decoder(Stack):
    def read(self, memory: Packed) -> list[Context]:
        """What each layer sees of the source. It is the same for every target token."""
        return [module.read(memory) for module in self.modules() if isinstance(module, CrossAttention)]

    def forward(self, x: Tensor, layout: Layout, source: list[Context], past: list[Past] | None = None) -> Tensor:
        for index, layer in enumerate(self.layers):
            x = layer(x, layout, source[index], past[index] if past else None)
        return self.finish(x)


class Generator(nn.Module):
    """§3.4. P(next token) = softmax(x Eᵀ + b), over the tokens that are `allowed`.

    Training allows only the tokens of the target side, which spares it the source's half of the vocabulary.
    """

    allowed: Tensor

    def __init__(self, vocab_size: int) -> None:
        super().__init__()
        self.bias = nn.Parameter(torch.zeros(vocab_size))
        self.register_buffer("allowed", torch.ones(vocab_size, dtype=torch.bool))

    def forward(self, table: Tensor, x: Tensor) -> Tensor:
        """[tokens, d_model] -> logits, [tokens, vocab_size]."""
        return nn.functional.linear(x, table, self.bias.masked_fill(~self.allowed, -math.inf)).float()

    def loss(self, table: Tensor, x: Tensor, labels: Tensor, smoothing: float, samples: int) -> Tensor:
        """§5.4. Cross-entropy with label smoothing, over the allowed tokens or a shortlist that stands for them."""
        tokens, counts, places = shortlist(self.allowed, labels, samples)
        spread, boost = counts / counts.sum(), counts.log()
        weight, bias = ops.look_up(table, tokens), self.bias.index_select(0, tokens) + boost
        return ops.projected_loss(x, weight, bias, places, spread, smoothing) + smoothing * spread @ boost


class Transformer(Seq2Seq):
    """Figure 1: embed the source and encode it; embed the target so far, decode it, and predict its next token."""

    def __init__(self, settings: ModelSettings) -> None:
        super().__init__()
        # §3.4. One table may serve the source, the target and the generator.
        self.tied = settings.tie_embeddings
        self.embeddings = nn.ParameterDict()
        for name in ["shared"] if self.tied else ["source", "target", "output"]:
            self.embeddings[name] = torch.randn(settings.vocab_size, settings.d_model) / (4 * settings.d_model**0.5)
        self.embed = PositionalEmbedding(settings)
        self.encoder = Encoder(settings, EncoderLayer, settings.encoder_layers)
        self.decoder = Decoder(settings, DecoderLayer, settings.decoder_layers)
        self.generator = Generator(settings.vocab_size)

    def table(self, use: str) -> Tensor:
        return self.embeddings["shared" if self.tied else use]

    def encode(self, source: Packed) -> list[Context]:
        x = self.embed(self.table("source"), source.values, source.layout.positions)
        return self.decoder.read(Packed(self.encoder(x, source.layout), source.layout))

    def decode(self, source: list[Context], inputs: Packed) -> Tensor:
        x = self.embed(self.table("target"), inputs.values, inputs.layout.positions)
        return self.decoder(x, inputs.layout, source)

    def forward(self, source: Packed, inputs: Packed) -> Tensor:
        return self.generator(self.table("output"), self.decode(self.encode(source), inputs))

    def loss(self, source: Packed, inputs: Packed, labels: Tensor, smoothing: float = 0.0, samples: int = 0) -> Tensor:
        return self.generator.loss(
            self.table("output"), self.decode(self.encode(source), inputs), labels, smoothing, samples
        )

    def start(self, source: Packed) -> DecoderState:
        contexts = self.encode(source)

        def predict(tokens: Tensor, positions: Tensor, layout: Layout, past: list[Past]) -> Tensor:
            x = self.embed(self.table("target"), tokens, positions)
            return self.generator(self.table("output"), self.decoder(x, layout, contexts, past))

        return CachedDecoder(predict, sources=len(source.layout), layers=len(contexts))

    def hidden_matrices(self) -> list[nn.Parameter]:
        return [weight for stack in (self.encoder, self.decoder) for weight in stack.parameters() if weight.ndim == 2]
