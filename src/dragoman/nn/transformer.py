"""The Transformer of "Attention Is All You Need" (Vaswani et al. 2017), in ordinary PyTorch and in the paper's order.

Vectors are [batch, length, d_model]. In a mask, True means that a query may see a key.

Edit any of it: the edit is what trains and translates. Speed comes from outside, through `dragoman.accelerate`, which
steps aside wherever it would compute something else.

Marian, T5 and BART are this same model under other settings. The functions at the end pick their parts.
"""

import math
from collections.abc import Callable

import torch
from torch import Tensor, nn
from torch.nn import functional

from dragoman.config.settings import MAX_TOKENS, Activation, ModelSettings, Norm, Score, Sinusoids, check_overrides
from dragoman.errors import DragomanError
from dragoman.nn.initialise import initialise
from dragoman.nn.masks import causal_mask, fit_mask, hide_future
from dragoman.nn.packed import Packed
from dragoman.nn.scores import AdditiveScore, BilinearScore, ConcatScore, DotScore
from dragoman.nn.seq2seq import Seq2Seq, check_batch
from dragoman.nn.variants import ACTIVATIONS, SSRU, LearnedPositions, NoPositions, RelativePositions


class Transformer(Seq2Seq):
    """§3, Figure 1. Encode the source; decode the target so far; and let the generator predict each next token."""

    def __init__(self, settings: ModelSettings) -> None:
        super().__init__(settings)
        self.source_embedding, self.target_embedding = self.make_embeddings(settings)
        self.positions = _positions(settings, settings.longest_source)
        is_learned = settings.positions == "learned"
        self.target_positions = _positions(settings, settings.max_positions) if is_learned else self.positions
        self.encoder = Encoder(settings)
        self.decoder = Decoder(settings)
        tied_to = self.target_embedding if settings.tie_embeddings and settings.tie_generator else None
        self.generator = Generator(settings.d_model, settings.vocab_size, tied_to=tied_to, bias=settings.biases)
        initialise(self, settings.init, tables=(Embedding, Generator))  # by default, each sublayer starts at zero

    def make_embeddings(self, settings: ModelSettings) -> tuple[nn.Module, "Embedding"]:
        """§3.4. Of the source and of the target. One table may serve both."""
        if settings.sample_rate:
            raise DragomanError("A Transformer reads tokens.", "With a sample_rate, build a SpeechTransformer.")
        shape, scaled = (settings.vocab_size, settings.d_model), settings.scale_embeddings
        table = Embedding(*shape, scaled=scaled)
        return table, table if settings.tie_embeddings else Embedding(*shape, scaled=scaled)

    def forward(self, source: Packed, inputs: Packed) -> Tensor:
        """The logits that follow each input token: [tokens, vocab_size]. The inputs are the target shifted right."""
        return self.generator(self.hidden_states(source, inputs))

    def hidden_states(self, source: Packed, inputs: Packed) -> Tensor:
        """Sentences come and go packed end to end. In between they are padded, and the source's padding is masked."""
        check_batch(source, inputs)
        source_mask = source.layout.mask[:, None]  # [batch, 1, length]
        memory = self.encode(source.padded(), source_mask)
        return inputs.layout.unpad(self.decode(inputs.padded(), memory, source_mask))

    def encode(self, source: Tensor, source_mask: Tensor) -> Tensor:
        """The left half of the figure: from tokens, [batch, length], to the memory."""
        return self.encoder(self.positions(self.source_embedding(source)), source_mask)

    def decode(self, inputs: Tensor, memory: Tensor, source_mask: Tensor) -> Tensor:
        """The right half. To see the future leak, give the decoder causal=False, and no target_mask."""
        target_mask = causal_mask(inputs.shape[1], inputs.device)
        return self.decoder(self.target_positions(self.target_embedding(inputs)), memory, source_mask, target_mask)


# §3.1 Encoder and decoder stacks


class Encoder(nn.Module):
    """§3.1. A stack of encoder layers. With pre-norm, nothing has normalised the last sum, so the stack does."""

    def __init__(self, settings: ModelSettings) -> None:
        super().__init__()
        relative = _relative(settings, bidirectional=True)
        self.layers = nn.ModuleList(EncoderLayer(settings, relative) for _ in range(settings.encoder_layers))
        self.norm = _norm(settings) if settings.norm == "pre" else nn.Identity()

    def forward(self, x: Tensor, mask: Tensor | None = None) -> Tensor:
        for layer in self.layers:
            x = layer(x, mask)
        return self.norm(x)


class EncoderLayer(nn.Module):
    """§3.1. Self-attention, then feed-forward."""

    def __init__(self, settings: ModelSettings, relative: RelativePositions | None = None) -> None:
        super().__init__()
        self.self_attention = _attention(settings, relative)
        self.feed_forward = _feed_forward(settings)
        self.residuals = nn.ModuleList(_residual(settings) for _ in range(2))

    def forward(self, x: Tensor, mask: Tensor | None = None) -> Tensor:
        x = self.residuals[0](x, lambda x: self.self_attention(x, x, x, mask)[0])
        return self.residuals[1](x, self.feed_forward)


class Decoder(nn.Module):
    """§3.1. A stack of decoder layers, each of which attends to the same memory."""

    def __init__(self, settings: ModelSettings) -> None:
        super().__init__()
        relative = _relative(settings, bidirectional=False)
        self.layers = nn.ModuleList(DecoderLayer(settings, relative) for _ in range(settings.decoder_layers))
        self.norm = _norm(settings) if settings.norm == "pre" else nn.Identity()

    def forward(
        self,
        x: Tensor,
        memory: Tensor,
        source_mask: Tensor | None = None,
        target_mask: Tensor | None = None,
        **options: bool,  # for the layers
    ) -> Tensor:
        for layer in self.layers:
            x = layer(x, memory, source_mask, target_mask, **options)
        return self.norm(x)


class DecoderLayer(nn.Module):
    """§3.1, §3.2.3. Masked self-attention, cross-attention to the memory, then feed-forward.

    No position sees a later one, whatever `target_mask` hides besides, unless `causal` is false.
    With decoder=ssru, a recurrence stands in the place of self-attention, and needs no mask.
    """

    def __init__(self, settings: ModelSettings, relative: RelativePositions | None = None) -> None:
        super().__init__()
        self.ssru = SSRU(settings.d_model, bias=settings.biases) if settings.decoder == "ssru" else None
        if self.ssru is None:
            self.self_attention = _attention(settings, relative)
        self.cross_attention = _attention(settings)
        self.feed_forward = _feed_forward(settings)
        self.residuals = nn.ModuleList(_residual(settings) for _ in range(3))

    def forward(
        self,
        x: Tensor,
        memory: Tensor,
        source_mask: Tensor | None = None,
        target_mask: Tensor | None = None,
        *,
        causal: bool = True,
    ) -> Tensor:
        if causal:
            target_mask = hide_future(target_mask, x)
        x = self.residuals[0](x, self.ssru or (lambda x: self.self_attention(x, x, x, target_mask)[0]))
        x = self.residuals[1](x, lambda x: self.cross_attention(x, memory, memory, source_mask)[0])
        return self.residuals[2](x, self.feed_forward)


class Residual(nn.Module):
    """§3.1, §5.4. "Add & Norm": the connection around a sublayer, which maps [..., d_model] to the same.

    post-norm, as in the paper:  LayerNorm(x + Dropout(Sublayer(x)))
    pre-norm, easier to train:   x + Dropout(Sublayer(LayerNorm(x)))
    """

    def __init__(self, d_model: int, *, dropout: float = 0.0, norm: Norm = "post") -> None:
        super().__init__()
        check_overrides({"norm": norm})
        self.norm: nn.Module = LayerNorm(d_model)
        self.dropout = nn.Dropout(dropout)
        self.post_norm = norm == "post"

    def forward(self, x: Tensor, sublayer: Callable[[Tensor], Tensor]) -> Tensor:
        if self.post_norm:
            return self.norm(x + self.dropout(sublayer(x)))
        return x + self.dropout(sublayer(self.norm(x)))

    def extra_repr(self) -> str:
        return "post-norm" if self.post_norm else "pre-norm"


class LayerNorm(nn.LayerNorm):
    """weight (x - mean) / √(variance + ε) + bias, with the mean and variance of each vector alone."""

    def __init__(self, d_model: int, *, epsilon: float = 1e-5) -> None:
        super().__init__(d_model, epsilon)


# §3.2 Attention


class ScaledDotScore(nn.Module):
    """§3.2.1. Q Kᵀ / √d_k. If the components have variance 1, so has the score, whatever d_k is."""

    def forward(self, q: Tensor, k: Tensor) -> Tensor:
        return q @ k.mT / math.sqrt(q.shape[-1])


def attention(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    mask: Tensor | None = None,
    *,
    score: Callable[[Tensor, Tensor], Tensor] | None = None,
    dropout: float = 0.0,
    bias: Tensor | None = None,
) -> tuple[Tensor, Tensor]:
    """§3.2.1, equation 1. Attention(Q, K, V) = softmax(Q Kᵀ / √d_k) V, or the same with another `score`.

    q is [..., queries, d_k], k is [..., keys, d_k] and v is [..., keys, d_v]. Returns the output,
    [..., queries, d_v], and the weights before dropout, [..., queries, keys]. A query that sees no key gets zeros.
    A `bias` is added to the scores.
    """
    if isinstance(score, str):
        raise DragomanError(f"A score may have weights, so pass the module, such as DotScore(), not {score!r}.")
    scores = (score or ScaledDotScore())(q, k)
    if bias is not None:
        scores = scores + bias
    if mask is None:
        weights = scores.softmax(-1)
    else:
        mask = fit_mask(mask, scores.shape)
        # The lowest finite number stands for -∞, since a whole row of -∞ would make the softmax 0 / 0.
        # Such a row comes out even, and the product with the mask then makes it zeros.
        weights = scores.masked_fill(~mask, torch.finfo(scores.dtype).min).softmax(-1) * mask
    return functional.dropout(weights, dropout) @ v, weights


class Heads(nn.Module):
    """Figure 2, left: equation 1 for every head at once, on [batch, heads, length, d_k].

    It is a module so that a score may have weights, and so that a hook sees Q, K, V and the attention weights.
    """

    def __init__(self, score: nn.Module, dropout: float = 0.0, relative: RelativePositions | None = None) -> None:
        super().__init__()
        self.score, self.dropout, self.relative = score, dropout, relative

    def forward(self, q: Tensor, k: Tensor, v: Tensor, mask: Tensor | None = None) -> tuple[Tensor, Tensor]:
        bias = self.relative(q.shape[-2], k.shape[-2]) if self.relative else None
        return attention(q, k, v, mask, score=self.score, dropout=self.dropout if self.training else 0.0, bias=bias)

    def extra_repr(self) -> str:
        return f"dropout={self.dropout}"


class MultiHeadAttention(nn.Module):
    """§3.2.2. MultiHead(Q, K, V) = Concat(head_1, ..., head_h) W^O, with head_i = Attention(Q W_i^Q, K W_i^K, V W_i^V).

    The heads' matrices stand side by side in `query`, `key` and `value`. `dropout` acts on the attention weights.
    A head's width, `d_k`, is d_model / heads unless given. The attribute `h` is their number, and `heads` their work.
    """

    def __init__(
        self,
        d_model: int,
        heads: int,
        *,
        dropout: float = 0.0,
        score: Score = "scaled_dot",
        d_k: int | None = None,
        bias: bool = True,
    ) -> None:
        super().__init__()
        check_overrides({"d_k": d_k, "heads": heads})
        if d_model % heads and not d_k:
            raise DragomanError(f"d_model ({d_model}) must be a multiple of heads ({heads}).")
        self.h, d_k = heads, d_k or d_model // heads
        self.query = nn.Linear(d_model, heads * d_k, bias)
        self.key = nn.Linear(d_model, heads * d_k, bias)
        self.value = nn.Linear(d_model, heads * d_k, bias)
        self.output = nn.Linear(heads * d_k, d_model, bias)
        self.heads = Heads(make_score(score, d_k), dropout)

    def forward(self, query: Tensor, key: Tensor, value: Tensor, mask: Tensor | None = None) -> tuple[Tensor, Tensor]:
        """Returns the output, shaped like `query`, and the weights, [batch, heads, queries, keys]."""
        q = split_heads(self.query(query), self.h)
        k = split_heads(self.key(key), self.h)
        v = split_heads(self.value(value), self.h)
        outputs, weights = self.heads(q, k, v, mask)
        return self.output(concat_heads(outputs)), weights

    def extra_repr(self) -> str:
        return f"h={self.h}"


def split_heads(x: Tensor, h: int) -> Tensor:
    """[..., length, h d_k] -> [..., h, length, d_k]"""
    return x.unflatten(-1, (h, -1)).transpose(-3, -2)


def concat_heads(x: Tensor) -> Tensor:
    """[..., h, length, d_k] -> [..., length, h d_k]"""
    return x.transpose(-3, -2).flatten(-2)


# §3.3 Position-wise feed-forward networks


class FeedForward(nn.Module):
    """§3.3, equation 2. FFN(x) = max(0, x W_1 + b_1) W_2 + b_2, for each position alone.

    `dropout` acts on the d_ff values between the two matrices. Later models have another `activation` for
    max(0, ·), and a `gated` one multiplies its result by a third projection, x V (Shazeer 2020).
    """

    def __init__(
        self,
        d_model: int,
        d_ff: int,
        *,
        dropout: float = 0.0,
        activation: Activation = "relu",
        gated: bool = False,
        bias: bool = True,
    ) -> None:
        super().__init__()
        check_overrides({"activation": activation})
        self.inner = nn.Linear(d_model, d_ff, bias)
        self.output = nn.Linear(d_ff, d_model, bias)
        self.gate = nn.Linear(d_model, d_ff, bias) if gated else None
        self.activation = ACTIVATIONS[activation]()
        self.dropout = nn.Dropout(dropout)

    def forward(self, x: Tensor) -> Tensor:
        hidden = self.activation(self.inner(x))
        if self.gate is not None:
            hidden = hidden * self.gate(x)
        return self.output(self.dropout(hidden))


# §3.4 Embeddings and softmax


class Embedding(nn.Embedding):
    """§3.4. √d_model E[token], or E[token] if not `scaled`: [...] -> [..., d_model]."""

    def __init__(self, vocab_size: int, d_model: int, *, scaled: bool = True) -> None:
        super().__init__(vocab_size, d_model)
        self.weight.data /= math.sqrt(d_model)  # so that the scaled vectors start with variance 1
        self.scale = math.sqrt(d_model) if scaled else 1.0

    def forward(self, tokens: Tensor) -> Tensor:
        return super().forward(tokens) * self.scale


class Generator(nn.Module):
    """§3.4. The logits x Wᵀ + b, whose softmax is P(next token): [..., d_model] -> [..., vocab_size].

    W is the table of the embedding `tied_to`, if one is given. `allowed` is the output mask: any other token has the
    logit -∞. Training allows only those of the target side, which spares it the source's half of the vocabulary.
    """

    allowed: Tensor
    bias: Tensor

    def __init__(self, d_model: int, vocab_size: int, *, tied_to: Embedding | None = None, bias: bool = True) -> None:
        super().__init__()
        self.weight = (tied_to or Embedding(vocab_size, d_model)).weight
        if bias:
            self.bias = nn.Parameter(torch.zeros(vocab_size))
        else:
            self.register_buffer("bias", torch.zeros(vocab_size), persistent=False)
        self.register_buffer("allowed", torch.ones(vocab_size, dtype=torch.bool))

    def forward(self, x: Tensor) -> Tensor:
        return functional.linear(x, self.weight, self.bias.masked_fill(~self.allowed, -math.inf)).float()

    def extra_repr(self) -> str:
        return "{1}, {0}".format(*self.weight.shape)


# §3.5 Positional encoding


def sinusoids(length: int, d_model: int, *, kind: Sinusoids = "paper", offset: int = 0) -> Tensor:
    """§3.5. PE(pos, 2i) = sin(pos / 10000^(2i / d_model)), and PE(pos, 2i + 1) is the cosine: [length, d_model].

    The paper's own code, tensor2tensor, divides by d_model - 2, as do Marian and M2M100. `offset` is the first pos.
    """
    span = d_model if kind == "paper" else d_model - 2
    frequencies = 10000 ** -(torch.arange(0, d_model, 2, dtype=torch.float64) / span)
    angles = torch.arange(offset, offset + length)[:, None] * frequencies
    return torch.stack([angles.sin(), angles.cos()], dim=-1).flatten(1)[:, :d_model].float()


class PositionalEncoding(nn.Module):
    """§3.5, §5.4. Dropout(x + PE(position)): [..., length, d_model] in and out."""

    table: Tensor

    def __init__(
        self,
        d_model: int,
        *,
        dropout: float = 0.0,
        max_length: int = MAX_TOKENS,
        kind: Sinusoids = "paper",
        offset: int = 0,
    ) -> None:
        super().__init__()
        self.dropout = nn.Dropout(dropout)
        self.register_buffer("table", sinusoids(max_length, d_model, kind=kind, offset=offset), persistent=False)

    def forward(self, x: Tensor) -> Tensor:
        length = x.shape[-2]
        if length > len(self.table):
            raise DragomanError(f"{length:,} positions are more than max_length, which is {len(self.table):,}.")
        return self.dropout(x + self.table[:length])


# From settings to parts. By default each is the paper's.


def make_score(name: Score, d_k: int) -> nn.Module:
    check_overrides({"score": name})
    if name in ("scaled_dot", "dot"):
        return ScaledDotScore() if name == "scaled_dot" else DotScore()
    return {"bilinear": BilinearScore, "concat": ConcatScore, "additive": AdditiveScore}[name](d_k)


def _attention(s: ModelSettings, relative: RelativePositions | None = None) -> MultiHeadAttention:
    module = MultiHeadAttention(
        s.d_model, s.heads, dropout=s.attention_dropout, score=s.score, d_k=s.d_k, bias=s.biases
    )
    module.heads.relative = relative
    return module


def _feed_forward(s: ModelSettings) -> FeedForward:
    dropout = s.feed_forward_dropout
    return FeedForward(s.d_model, s.d_ff, dropout=dropout, activation=s.activation, gated=s.gated, bias=s.biases)


def _residual(s: ModelSettings) -> Residual:
    module = Residual(s.d_model, dropout=s.dropout, norm=s.norm)
    module.norm = _norm(s)
    return module


def _norm(s: ModelSettings) -> nn.Module:
    """RMSNorm is weight x / √(mean(x²) + ε): LayerNorm without the mean and the bias."""
    if s.norm_type == "rms":
        return nn.RMSNorm(s.d_model, s.norm_epsilon)
    return LayerNorm(s.d_model, epsilon=s.norm_epsilon)


def _positions(s: ModelSettings, length: int) -> nn.Module:
    dropout = s.dropout_on_embeddings
    if s.positions == "learned":
        return LearnedPositions(s.d_model, length, dropout, _norm(s) if s.embedding_norm else nn.Identity())
    if s.positions == "relative":
        return NoPositions(dropout)
    return PositionalEncoding(s.d_model, dropout=dropout, kind=s.sinusoids, offset=s.position_offset)


def _relative(s: ModelSettings, bidirectional: bool) -> RelativePositions | None:
    """One table serves all the layers of a stack."""
    if s.positions != "relative":
        return None
    return RelativePositions(s.heads, s.relative_buckets, s.relative_distance, bidirectional)
