"""The fused forward pass: nn/transformer.py and nn/rnn.py again, method for module, on packed tokens and the kernels.

It reads the plain model's own parameters. A part that is not in `parts` is called as it is, on padded tensors.
"""

import itertools
from collections.abc import Callable, Container
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from dragoman.config.settings import Precision
from dragoman.kernels import ops
from dragoman.kernels.kv_cache import KVCache
from dragoman.kernels.pytorch import in_length_buckets
from dragoman.kernels.reference import visible
from dragoman.kernels.stack import Activation, Kind, Sublayer, fused_stack
from dragoman.nn import RNN, DotScore, Packed, PositionalEncoding, ScaledDotScore, SpeechTransformer, causal_mask
from dragoman.nn.adapters import AdaptedEmbedding
from dragoman.nn.hooks import has_hooks
from dragoman.nn.packed import Layout, to_device
from dragoman.nn.speech import WhisperFrontEnd
from dragoman.nn.transformer import concat_heads, split_heads
from dragoman.nn.variants import LearnedPositions, recurrence

_SCALES: dict[type, float | None] = {ScaledDotScore: None, DotScore: 1.0}  # the scores that ops.attention computes
_BUCKET = 12  # tokens: a score that is not a dot product pays dearly for padding


@dataclass(frozen=True)
class Context:
    """Where the packed tokens of a stack lie, and what they may see."""

    layout: Layout
    memory: Packed | None = None  # the decoder's
    cache: KVCache | None = None  # in decoding, where each row has one new token

    def call(self, part: Callable[..., Tensor], *xs: Tensor) -> Tensor:
        """A plain part gets whole padded sentences, as in the plain model. In decoding, they are the prefixes."""
        if self.cache:
            return part(*map(self.cache.extend, xs))[:, -1]
        return self.layout.unpad(part(*map(self.layout.pad, xs)))

    def self_mask(self) -> Tensor:
        if self.memory is None:
            return self.layout.mask[:, None]
        return causal_mask(self.cache.length if self.cache else self.layout.longest, self.layout.device)

    def pad_source(self, x: Tensor) -> tuple[Tensor, Tensor]:
        """Vectors of the source's tokens, padded, and their mask: for each sentence, or in decoding for each row."""
        assert self.memory is not None
        padded, mask = self.memory.layout.pad(x), self.memory.layout.mask[:, None]
        if self.cache:
            owners = to_device(self.cache.owners, x.device)
            return padded[owners], mask[owners]
        return padded, mask

    def arguments(self) -> tuple[Tensor, ...]:
        """What a plain layer or stack takes after x."""
        if self.memory is None:
            return (self.self_mask(),)
        return *self.pad_source(self.memory.values), self.self_mask()


class Step(NamedTuple):
    """A sublayer with its residual connection; or, with no `kind`, a whole layer that stays plain."""

    kind: Kind | None
    module: Any
    residual: Any = None

    @property
    def attends(self) -> bool:
        return self.kind not in (Kind.FEED_FORWARD, Kind.RECURRENCE)

    @property
    def relative(self) -> Any:
        return self.module.heads.relative if self.attends else None

    def fits_fused_stack(self) -> bool:
        if isinstance(self.residual.norm, nn.Identity) or (self.kind is Kind.CROSS_ATTENTION and self.relative):
            return False
        return not self.attends or _is_dot_product(self.module.heads)

    def for_fused_stack(self) -> Sublayer:
        kind, module, residual = self
        assert kind is not None
        around = residual.norm, residual.post_norm, _rate(residual.dropout)
        if kind is Kind.RECURRENCE:
            return Sublayer(kind, [module.input, module.forget], *around)
        if kind is Kind.FEED_FORWARD:
            linears = [each for each in (module.inner, module.gate, module.output) if each is not None]
            return Sublayer(kind, linears, *around, Activation.of(module.activation), _rate(module.dropout))
        linears = [module.query, module.key, module.value, module.output]
        scale = _SCALES[type(module.heads.score)] or (module.query.weight.shape[0] // module.h) ** -0.5
        return Sublayer(kind, linears, *around, heads=module.h, scale=scale, has_position_bias=bool(self.relative))


class Fused:
    """`parts` holds the modules, and the names of the model's own methods, that need not be called.

    If `rounded`, a pass without a gradient takes the fused stack too, and so rounds to the `precision`.
    """

    def __init__(self, model: Any, parts: Container[object], precision: Precision, rounded: bool = False) -> None:
        self.model, self.parts, self.precision, self.rounded = model, parts, precision, rounded

    def hidden_states(self, source: Packed, inputs: Packed) -> Tensor:
        if isinstance(self.model, RNN):
            return self.rnn(source, inputs)
        return self.decode(inputs.values, Context(inputs.layout, self.encode(source)))

    def encode(self, source: Packed) -> Packed:
        model, context = self.model, Context(source.layout)
        if "encode" not in self.parts:
            return Packed(source.layout.unpad(model.encode(source.padded(), context.self_mask())), source.layout)
        embed = self.front_end if isinstance(model, SpeechTransformer) else self.embedding
        x = self.positions(model.positions, embed(model.source_embedding, source.values, context), context)
        return Packed(self.stack(model.encoder, x, context), source.layout)

    def decode(self, tokens: Tensor, context: Context) -> Tensor:
        model = self.model
        if "decode" not in self.parts:
            return context.call(lambda inputs: model.decode(inputs, *context.arguments()[:2]), tokens)
        x = self.positions(model.target_positions, self.embedding(model.target_embedding, tokens, context), context)
        return self.stack(model.decoder, x, context)

    def embedding(self, module: Any, tokens: Tensor, context: Context) -> Tensor:
        if module not in self.parts:
            return context.call(module, tokens)
        x = ops.embedding(module.weight, tokens, module.scale)
        if isinstance(module, AdaptedEmbedding):
            change = module.rows(tokens) * module.scale
            return x + (change if module.learns else change.detach())
        return x

    def positions(self, module: Any, x: Tensor, context: Context) -> Tensor:
        if module not in self.parts:
            return context.call(module, x)
        if context.cache:
            places = torch.full((len(x),), context.cache.length - 1, device=x.device)
        else:
            places = context.layout.positions
        if isinstance(module, PositionalEncoding):
            x = x + nn.functional.embedding(places, module.table)
        elif isinstance(module, LearnedPositions):
            x = module.norm(x + module.table(places))
        return ops.dropout(x, _rate(module.dropout))

    def stack(self, stack: Any, x: Tensor, context: Context) -> Tensor:
        """In training on a CPU, each run of our own sublayers goes to the kernels in one call."""
        if stack not in self.parts:
            return context.call(lambda x: stack(x, *context.arguments()), x)
        steps = [step for layer in stack.layers for step in self._steps(layer, context)]
        natively = ops.trains_natively(x, self.rounded) and not context.cache
        fusable = list(filter(self._is_fused, steps)) if natively else []
        tables = {step.relative for step in fusable} - {None}  # of position biases, of which the kernel takes one
        if len(tables) > 1 or not all(step.fits_fused_stack() for step in fusable):
            fusable, tables = [], set()
        bias = tables.pop().by_distance(context.layout.longest) if tables else None
        for in_one_call, run in itertools.groupby(steps, fusable.__contains__):
            if in_one_call:
                sublayers = [step.for_fused_stack() for step in run]
                x = fused_stack(sublayers, Packed(x, context.layout), context.memory, bias, self.precision)
            else:
                for step in run:
                    x = self.step(step, x, context)
        if natively and isinstance(stack.norm, nn.RMSNorm):  # PyTorch's own is a chain of several operations
            return self.add_norm(stack.norm, x, None, 0, context)
        return stack.norm(x) if stack.norm in self.parts else context.call(stack.norm, x)

    def _steps(self, layer: Any, context: Context) -> list[Step]:
        if layer not in self.parts:
            return [Step(None, layer)]
        feed_forward = Step(Kind.FEED_FORWARD, layer.feed_forward, layer.residuals[-1])
        if context.memory is None:
            return [Step(Kind.SELF_ATTENTION, layer.self_attention, layer.residuals[0]), feed_forward]
        first = Kind.RECURRENCE if layer.ssru else Kind.CAUSAL_ATTENTION
        return [
            Step(first, layer.ssru or layer.self_attention, layer.residuals[0]),
            Step(Kind.CROSS_ATTENTION, layer.cross_attention, layer.residuals[1]),
            feed_forward,
        ]

    def _is_fused(self, step: Step) -> bool:
        _, module, residual = step
        if module not in self.parts or residual not in self.parts or residual.norm not in self.parts:
            return False
        return not step.attends or module.heads in self.parts

    def step(self, step: Step, x: Tensor, context: Context) -> Tensor:
        kind, module, residual = step
        if kind is None:
            return context.call(lambda x: module(x, *context.arguments()), x)
        if kind is Kind.FEED_FORWARD:
            return self.residual(residual, x, partial(self.feed_forward, module, context=context), context)
        if kind is Kind.RECURRENCE:
            return self.residual(residual, x, partial(self.ssru, module, context=context), context)
        attend = self.cross_attention if kind is Kind.CROSS_ATTENTION else self.self_attention
        return self.residual(residual, x, partial(attend, module, context=context), context)

    def residual(self, module: Any, x: Tensor, sublayer: Callable[[Tensor], Tensor], context: Context) -> Tensor:
        if module not in self.parts:
            layout = _one_each(x) if context.cache else context.layout
            return layout.unpad(module(layout.pad(x), lambda x: layout.pad(sublayer(layout.unpad(x)))))
        if module.post_norm:
            return self.add_norm(module.norm, x, sublayer(x), _rate(module.dropout), context)
        return ops.add(x, sublayer(self.add_norm(module.norm, x, None, 0, context)), _rate(module.dropout))

    def add_norm(self, norm: Any, x: Tensor, update: Tensor | None, dropout: float, context: Context) -> Tensor:
        if norm in self.parts and not isinstance(norm, nn.Identity):
            return ops.add_norm(x, update, dropout, norm)[1]
        return context.call(norm, x if update is None else ops.add(x, update, dropout))

    def self_attention(self, module: Any, x: Tensor, context: Context) -> Tensor:
        if module not in self.parts:
            return context.call(lambda x: module(x, x, x, context.self_mask())[0], x)
        q, k, v = ops.linear(x, [module.query, module.key, module.value])
        if module.heads not in self.parts and _needs_whole_sentences(module.heads, context):
            y = context.call(partial(_call_heads, module.heads, module.h, mask=context.self_mask()), q, k, v)
        elif context.cache:
            k, v, keys = context.cache.extend(k), context.cache.extend(v), [context.cache.length] * len(x)
            qkv = q, k.flatten(0, 1), v.flatten(0, 1)
            y = self.heads(module.heads, module.h, *qkv, _one_each(x), Layout(keys, x.device), causal=False)
        else:
            y = self.heads(module.heads, module.h, q, k, v, context.layout, context.layout, context.memory is not None)
        return ops.linear(y, [module.output])[0]

    def ssru(self, module: Any, x: Tensor, context: Context) -> Tensor:
        if module not in self.parts:
            return context.call(module, x)
        [inputs], [gates] = ops.linear(x, [module.input]), ops.linear(x, [module.forget])
        if context.cache:
            return context.cache.recur(inputs, gates.sigmoid()).relu()
        return context.call(recurrence, inputs, gates.sigmoid()).relu()

    def cross_attention(self, module: Any, x: Tensor, context: Context) -> Tensor:
        assert context.memory is not None
        if module not in self.parts:
            memory, mask = context.pad_source(context.memory.values)
            return context.call(lambda x: module(x, memory, memory, mask)[0], x)
        [q], known = ops.linear(x, [module.query]), context.cache.cross if context.cache else {}
        if module not in known:
            k, v = ops.linear(context.memory.values, [module.key, module.value])
            known[module] = k, v
        k, v = known[module]
        if module.heads not in self.parts and _needs_whole_sentences(module.heads, context):
            (k, mask), (v, _) = context.pad_source(k), context.pad_source(v)
            y = context.call(lambda q: _call_heads(module.heads, module.h, q, k, v, mask), q)
        else:
            y = self.heads(module.heads, module.h, q, k, v, context.layout, context.memory.layout, causal=False)
        return ops.linear(y, [module.output])[0]

    def heads(
        self, module: Any, h: int, q: Tensor, k: Tensor, v: Tensor, queries: Layout, keys: Layout, causal: bool
    ) -> Tensor:
        if module in self.parts and _is_dot_product(module):
            bias = module.relative.by_distance(keys.longest) if module.relative else None
            return ops.attention(q, k, v, queries, keys, h, causal, _SCALES[type(module.score)], bias)

        def attend(q: Tensor, k: Tensor, v: Tensor, queries: Layout, keys: Layout) -> Tensor:
            mask = visible(queries, keys, causal)[:, 0]
            return queries.unpad(_call_heads(module, h, queries.pad(q), keys.pad(k), keys.pad(v), mask))

        return in_length_buckets(attend, q, k, v, queries, keys, _BUCKET)

    def feed_forward(self, module: Any, x: Tensor, context: Context) -> Tensor:
        if module not in self.parts:
            return context.call(module, x)
        if module.gate is not None:
            hidden, gate = ops.linear(x, [module.inner, module.gate])
            hidden = module.activation(hidden) * gate
        elif isinstance(module.activation, nn.ReLU):
            [hidden] = ops.linear(x, [module.inner], relu=True)
        else:
            hidden = module.activation(ops.linear(x, [module.inner])[0])
        return ops.linear(ops.dropout(hidden, _rate(module.dropout)), [module.output])[0]

    def front_end(self, module: Any, frames: Tensor, context: Context) -> Tensor:
        if module not in self.parts:
            return context.call(lambda frames: module(frames, context.self_mask()), frames)
        halves = Layout(2 * context.layout.lengths, frames.device)
        windows = _with_neighbours(frames.view(2 * len(frames), -1), halves)
        if isinstance(module, WhisperFrontEnd):
            x = nn.functional.gelu(ops.linear(windows, [module.first], training=self.rounded)[0])
            even, odd = x[::2], x[1::2]
            windows = torch.cat([odd.roll(1, 0) * (context.layout.positions > 0)[:, None], even, odd], dim=1)
            return nn.functional.gelu(ops.linear(windows, [module.second], training=self.rounded)[0])
        [x] = ops.linear(windows, [module.first], relu=True)
        [x] = ops.linear(_with_neighbours(x.view(len(frames), -1), context.layout), [module.second])
        return ops.add_norm(x, None, 0, module.norm)[1]

    def rnn(self, source: Packed, inputs: Packed) -> Tensor:
        """The recurrences are PyTorch's own."""
        model = self.model

        def embed(module: Any, tokens: Tensor) -> Tensor:
            return ops.dropout(ops.embedding(module.weight, tokens, module.scale), _rate(model.embedding_dropout))

        memory, fixed = model.encode(embed(model.source_embedding, source.values), source.layout)
        h = model.decode(embed(model.target_embedding, inputs.values), inputs.layout, fixed)
        if model.attention is not None:
            qkv = h, memory.values, memory.values
            h = torch.cat([h, self.heads(model.attention, 1, *qkv, inputs.layout, memory.layout, False)], dim=-1)
        return ops.dropout(model.norm(ops.linear(h, [model.combine])[0].tanh()), _rate(model.dropout))


def _is_dot_product(heads: Any) -> bool:
    """And without dropout, which the kernels' attention lacks."""
    return type(heads.score) in _SCALES and not (heads.training and heads.dropout)


def _needs_whole_sentences(heads: nn.Module, context: Context) -> bool:
    """A score of the user's may count its queries' positions from 0, and a hook must see the batch once, whole."""
    return context.cache is not None or any(map(has_hooks, heads.modules()))


def _call_heads(heads: nn.Module, h: int, q: Tensor, k: Tensor, v: Tensor, mask: Tensor) -> Tensor:
    return concat_heads(heads(split_heads(q, h), split_heads(k, h), split_heads(v, h), mask)[0])


def _rate(dropout: nn.Dropout) -> float:
    return dropout.p if dropout.training else 0.0


def _one_each(x: Tensor) -> Layout:
    return Layout(np.ones(len(x), np.int64), x.device)


def _with_neighbours(x: Tensor, layout: Layout) -> Tensor:
    follows = (layout.positions > 0)[:, None]
    return torch.cat([x.roll(1, 0) * follows, x, (x * follows).roll(-1, 0)], dim=1)
