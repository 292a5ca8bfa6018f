"""In training on a CPU, a stack that is just as the paper has it goes to the kernels in one call."""

from collections.abc import Iterator
from typing import Any

from torch import Tensor, nn

from dragoman import ops
from dragoman.nn.masks import PackedMask
from dragoman.nn.multi_head import Heads, MultiHeadAttention
from dragoman.nn.scores import ScaledDotScore
from dragoman.ops.packed import Packed
from dragoman.ops.stack import Kind, Sublayer, run

_PARTS = {nn.Linear, nn.ModuleList, MultiHeadAttention, Heads, ScaledDotScore}
_PAPER = "dragoman.nn.transformer"  # which imports this module, so its classes are known by their home


def at_once(stack: Any, x: Tensor, *arguments: Any) -> Tensor:
    """encoder(x, mask) or decoder(x, memory, source_mask, target_mask), for packed sentences that see all they may."""
    if not (ops.learns_on_kernels(x) and all(map(_is_unaltered, [stack, *stack.layers.modules()]))):
        return stack(x, *arguments)
    mask: PackedMask = arguments[-1]
    memory = Packed(arguments[0], arguments[1].keys) if len(arguments) > 1 else None
    sublayers = [sublayer for layer in stack.layers for sublayer in _sublayers(layer, memory is not None)]
    return stack.norm(run(sublayers, Packed(x, mask.queries), memory))


def _is_unaltered(module: Any) -> bool:
    """Another class, a hook or a later model's variant must go its own way."""
    kind = type(module)
    if module._forward_hooks or module._forward_pre_hooks or module._backward_hooks or module._backward_pre_hooks:
        return False
    if kind is nn.Linear:
        return module.bias is not None
    if kind is Heads:
        return module.seen is None and not (module.training and module.dropout)
    plain = vars(module).get("activation", "relu") == "relu" and "gate" not in module._modules
    return plain and (kind in _PARTS or kind.__module__ == _PAPER)


def _sublayers(layer: Any, decodes: bool) -> Iterator[Sublayer]:
    attentions = [(Kind.CAUSAL_ATTENTION if decodes else Kind.SELF_ATTENTION, layer.self_attention)]
    if decodes:
        attentions.append((Kind.CROSS_ATTENTION, layer.cross_attention))
    *residuals, last = [(r.norm, r.post_norm, r.dropout * r.training) for r in layer.residuals]
    for (kind, a), residual in zip(attentions, residuals, strict=True):
        yield Sublayer(kind, [a.query, a.key, a.value, a.output], *residual, heads=a.heads.count)
    f = layer.feed_forward
    yield Sublayer(Kind.FEED_FORWARD, [f.inner, f.output], *last, hidden_dropout=f.dropout * f.training)
