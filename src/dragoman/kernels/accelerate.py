"""`accelerate`: a plain model's function, computed by the fused kernels wherever they are shown to agree with it."""

import logging
from collections.abc import Iterator
from types import NoneType
from typing import Any

from torch import Tensor, nn

from dragoman import edits
from dragoman.config.settings import Precision, check_overrides
from dragoman.errors import DragomanError
from dragoman.kernels import parity
from dragoman.kernels.fused import Context, Fused
from dragoman.kernels.kv_cache import KVCache
from dragoman.nn import (
    RNN,
    Packed,
    Seq2Seq,
    SpeechTransformer,
    Transformer,
    adapters,
    scores,
    speech,
    transformer,
    variants,
)
from dragoman.nn.hooks import has_global_hooks, has_hooks, hook_tables
from dragoman.nn.seq2seq import DecoderState, PrefixDecoder, check_batch, check_rows

_NORMS = (nn.LayerNorm, transformer.LayerNorm, nn.RMSNorm)
_LINEAR, _DROPOUT = (nn.Linear, adapters.LoRA, NoneType), (nn.Dropout,)
_SCORES = (transformer.ScaledDotScore, scores.DotScore, scores.BilinearScore, scores.ConcatScore, scores.AdditiveScore)
_ROWS: dict[str, tuple[type, ...]] = {"rows": (adapters.TrainedRows,)}

# The modules that fused.py mirrors, from the outside in. Each has the children whose work it does too, and their types.
_MIRRORED: dict[type[nn.Module], dict[str, tuple[type, ...]]] = {
    adapters.AdaptedGenerator: _ROWS,
    transformer.Generator: {},
    adapters.AdaptedEmbedding: _ROWS,
    transformer.Embedding: {},
    speech.WhisperFrontEnd: {"first": _LINEAR, "second": _LINEAR},
    speech.FrontEnd: {"first": _LINEAR, "second": _LINEAR, "norm": _NORMS},
    transformer.PositionalEncoding: {"dropout": _DROPOUT},
    variants.LearnedPositions: {"table": (nn.Embedding,), "norm": (*_NORMS, nn.Identity), "dropout": _DROPOUT},
    variants.NoPositions: {"dropout": _DROPOUT},
    transformer.Encoder: {},
    transformer.Decoder: {},
    transformer.EncoderLayer: {},
    transformer.DecoderLayer: {},
    transformer.Residual: {"dropout": _DROPOUT},
    transformer.FeedForward: {
        **dict.fromkeys(["inner", "gate", "output"], _LINEAR),
        "activation": (nn.ReLU, nn.GELU, nn.SiLU),
        "dropout": _DROPOUT,
    },
    transformer.MultiHeadAttention: dict.fromkeys(["query", "key", "value", "output"], _LINEAR),
    variants.SSRU: {"input": _LINEAR, "forget": _LINEAR},
    transformer.Heads: {"score": _SCORES, "relative": (variants.RelativePositions, NoneType)},
    nn.LayerNorm: {},
    nn.RMSNorm: {},
    nn.Identity: {},
}
_RNN_CHILDREN = {"combine": _LINEAR, "embedding_dropout": _DROPOUT, "dropout": _DROPOUT, "norm": _NORMS}
_METHODS = ("forward", "hidden_states", "encode", "decode")  # of the model itself


class Accelerated(Seq2Seq):
    """The `plain` model, faster. They share their parameters, and the plain one is left as it was."""

    def __init__(self, plain: Seq2Seq, parts: set[object], precision: Precision) -> None:
        super().__init__(plain.settings)
        self.plain, self.parts, self.precision, self.training = plain, parts, precision, plain.training
        self.fuses_loss = "forward" in parts and plain.generator in parts
        self.has_cache = "forward" in parts and _inherits(plain, "start")
        self.note_structure()

    def __getattr__(self, name: str) -> Any:
        try:
            return super().__getattr__(name)
        except AttributeError:
            return getattr(super().__getattr__("plain"), name)

    def state_dict(self, *arguments: Any, **keywords: Any) -> Any:
        return self.plain.state_dict(*arguments, **keywords)

    def load_state_dict(self, *arguments: Any, **keywords: Any) -> Any:
        return self.plain.load_state_dict(*arguments, **keywords)

    def note_structure(self) -> None:
        """PyTorch's own tables are compared at each call, as its public iterators would take a hundred times longer."""
        modules = list(self.plain.modules())
        self._tables: list[Any] = [table for module in modules for table in hook_tables(module) if not table]
        self._tables += [module._modules for module in modules]
        self._tables_before = [table.copy() for table in self._tables]
        self._fused_modules = [module for module in modules if "forward" not in vars(module)]

    def is_bypassed(self) -> bool:
        """While it has a hook, a part or a `forward` that came after `accelerate`, the plain model runs instead."""
        if self._tables != self._tables_before or has_global_hooks():
            return True
        return any("forward" in vars(module) for module in self._fused_modules)

    def hidden_states(self, source: Packed, inputs: Packed, rounded: bool = False) -> Tensor:
        """Without a gradient it computes in float32, unless `rounded` lets it take training's quicker products."""
        if "hidden_states" not in self.parts or self.is_bypassed():
            return self.plain.hidden_states(source, inputs)
        check_batch(source, inputs)
        return Fused(self.plain, self.parts, self.precision, rounded).hidden_states(source, inputs)

    def forward(self, source: Packed, inputs: Packed) -> Tensor:
        if "forward" not in self.parts or self.is_bypassed():
            return self.plain(source, inputs)
        return self.generator(self.hidden_states(source, inputs))

    def start(self, source: Packed) -> DecoderState:
        if not _inherits(self.plain, "start"):
            return self.plain.start(source)
        if not self.has_cache or "hidden_states" not in self.parts or self.is_bypassed():
            return PrefixDecoder(self, source)
        if isinstance(self.plain, RNN):
            return self.plain.start(source)
        check_batch(source)
        return CachedDecoder(Fused(self.plain, self.parts, self.precision), source)

    def plain_parts(self) -> list[str]:
        """What gains nothing, by name."""
        names = list(dict.fromkeys(_plain_parts(self.plain, self.parts)))
        if not self.fuses_loss:
            names.append("the loss")
        if not self.has_cache:
            names.append("decoding")
        return names

    def notice(self) -> str:
        plain = ", ".join(self.plain_parts())
        return plain and f"Changed or hooked, and so on the plain path, which is slower: {plain}."


class CachedDecoder:
    """A DecoderState with a key-value cache."""

    def __init__(self, fused: Fused, source: Packed) -> None:
        self._fused, self._memory, self._cache = fused, fused.encode(source), KVCache(len(source.layout))

    def step(self, tokens: Tensor) -> Tensor:
        check_rows(tokens, len(self._cache.owners))
        context = Context(self._cache.next_step(tokens.device), self._memory, self._cache)
        return self._fused.model.generator(self._fused.decode(tokens, context))

    def select(self, rows: Tensor) -> None:
        self._cache.select(rows)


def accelerate(model: Seq2Seq, precision: Precision = "auto", quiet: bool = False) -> Accelerated:
    """A faster module with the same parameters and the same function, on packed tokens and fused kernels.

    One small batch goes through both first. A part that is the user's own, has a hook, or computes something else
    runs as it is written, and a warning names it unless `quiet`. Where a gradient is taken on a CPU, matrix
    products round their operands to the `precision`.
    """
    if isinstance(model, Accelerated):
        return accelerate(model.plain, precision, quiet) if model.is_bypassed() else model
    if not isinstance(model, Seq2Seq):
        raise DragomanError(f"accelerate takes a whole model, such as a Transformer, not a {type(model).__name__}.")
    check_overrides({"precision": precision})
    if any(map(nn.parameter.is_lazy, model.parameters())):
        raise DragomanError("The model has a lazy module, whose weights have no shape yet.", "Give it its sizes.")
    groups = _mirrored_parts(model)
    parts = set().union(*groups)
    if parts:
        is_custom = any(_plain_parts(model, parts))
        with parity.Probe(model, thorough=is_custom or bool(edits.edited_names())) as probe:
            if not probe.agrees(Accelerated(model, parts, precision)):
                # From the outside in, so that all around an edit stays fast. Inside it nothing is compared.
                parts = set()
                for group in groups:
                    if probe.agrees(Accelerated(model, parts | group, precision)):
                        parts |= group
            fast = Accelerated(model, parts, precision)
            fast.fuses_loss = (
                fast.fuses_loss and "LabelSmoothing.forward" not in edits.edited_names() and probe.loss_agrees()
            )
            fast.has_cache = fast.has_cache and probe.cache_agrees(fast)
        fast.training = model.training
        fast.note_structure()  # now that the hooks are back
    else:
        fast = Accelerated(model, parts, precision)
    if not quiet and (notice := fast.notice()):
        logging.getLogger("dragoman").warning(notice)
    return fast


def _mirrored_parts(model: Seq2Seq) -> list[set[object]]:
    """What the fused pass can stand in for, by the look of it: a set for each method and each kind of module."""
    edited = edits.edited_names()
    if has_hooks(model) or not _inherits(model, "forward") or _is_edited(model, "forward", edited):
        return []
    methods = [name for name in _METHODS if _inherits(model, name) and not _is_edited(model, name, edited)]
    modules = [module for module in model.modules() if _is_mirrored(module, edited)]
    if isinstance(model, RNN):
        embeddings = {model.source_embedding, model.target_embedding}
        is_ours = _inherits(model, "read_out") and not _is_edited(model, "read_out", edited)
        if not (is_ours and _has_stock_children(model, _RNN_CHILDREN, edited) and embeddings <= set(modules)):
            methods = methods[:1]
    elif not isinstance(model, Transformer):
        methods = methods[:1]
    kinds: list[set[object]] = [{module for module in modules if isinstance(module, kind)} for kind in _MIRRORED]
    groups: list[set[object]] = [{name} for name in methods]
    return groups + [kind for kind in kinds if kind]


def _inherits(model: Seq2Seq, method: str) -> bool:
    """Whether the method is that of our own model, and not a subclass's or this one object's."""
    ours = next(kind for kind in (SpeechTransformer, Transformer, RNN, Seq2Seq) if isinstance(model, kind))
    return method not in vars(model) and getattr(type(model), method, None) is getattr(ours, method, None)


def _is_edited(module: nn.Module, method: str, edited: set[str]) -> bool:
    return any(f"{kind.__name__}.{method}" in edited for kind in type(module).__mro__)


def _is_mirrored(module: Any, edited: set[str]) -> bool:
    kind = next((kind for kind in _MIRRORED if isinstance(module, kind)), None)
    if kind is None or type(module).forward is not kind.forward or not _is_untouched(module, edited):
        return False
    if kind is transformer.Heads and "attention" in edited:
        return False
    if kind in (transformer.EncoderLayer, transformer.DecoderLayer) and any(map(has_hooks, module.residuals)):
        return False  # in decoding, a residual connection alone could not show its hook the whole prefix
    return _has_stock_children(module, _MIRRORED[kind], edited)


def _has_stock_children(module: nn.Module, types: dict[str, tuple[type, ...]], edited: set[str]) -> bool:
    children = {name: getattr(module, name) for name in types}
    inner = [each for child in children.values() if isinstance(child, nn.Module) for each in child.modules()]
    return all(type(children[name]) in types[name] for name in types) and all(_is_untouched(m, edited) for m in inner)


def _is_untouched(module: Any, edited: set[str]) -> bool:
    """No edit, no hook, and none of PyTorch's options that the kernels lack."""
    if "forward" in vars(module) or has_hooks(module) or _is_edited(module, "forward", edited):
        return False
    if isinstance(module, nn.LayerNorm | nn.RMSNorm):
        return module.eps is not None and module.weight is not None and getattr(module, "bias", 0) is not None
    if isinstance(module, transformer.Embedding):
        options = module.padding_idx, module.max_norm, module.scale_grad_by_freq
        return options == (None, None, False) and not isinstance(module.scale, Tensor)
    return True


def _plain_parts(model: Seq2Seq, parts: set[object]) -> Iterator[str]:
    """The outermost of those that are called as they are, without their layers' numbers."""
    methods = ["forward", "hidden_states", *(["encode", "decode"] if isinstance(model, Transformer) else [])]
    if plain := [name for name in methods if name not in parts]:
        yield f"{type(model).__name__}.{plain[0]}"
        return

    def walk(module: nn.Module, path: str) -> Iterator[str]:
        done = next((names for kind, names in _MIRRORED.items() if isinstance(module, kind)), {})
        for name, child in module.named_children():
            if child in parts or isinstance(child, nn.ModuleList):
                yield from walk(child, path if name.isdigit() else f"{path}{name}.")
            elif name not in done:
                yield path.rstrip(".") if name.isdigit() else path + name

    if isinstance(model, Transformer):
        yield from walk(model, "")
    elif isinstance(model, RNN):
        mirrored = {"attention": model.attention, "generator": model.generator}
        yield from (name for name, module in mirrored.items() if module is not None and module not in parts)
