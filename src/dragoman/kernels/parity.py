"""Parity checks: one small batch through a plain model and through something that is to stand in for it.

They leave the model and every random state as they were.
"""

import random
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any, NamedTuple, Self

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.overrides import TorchFunctionMode

from dragoman import edits
from dragoman.kernels import builds, ops, reference
from dragoman.nn import LabelSmoothing, Packed, Seq2Seq
from dragoman.nn.hooks import hook_tables
from dragoman.nn.packed import Layout

# The lengths of each source and its inputs. Stored fingerprints depend on these three.
_LONG = ((140, 5), (3, 40), (9, 9))
_SHORT = ((4, 2), (2, 3))
_TOKENS = 16

# The shares by which rounding may part two results.
_THOROUGH, _QUICK = 1e-4, 1e-2
_GRADIENTS = 0.05  # more, as it can flip a ReLU
_FINGERPRINTS = 2e-3  # which another machine may have made


class _Result(NamedTuple):
    values: list[Tensor]
    gradients: list[Tensor]
    draws: object  # the random states afterwards


class Probe(ExitStack):
    """Within this block the model has random weights and no hooks, and the kernels multiply in float32.

    A quick probe compares values, in the model's present mode. A thorough one has long sentences and both modes; and
    for edited code, gradients too.
    """

    def __init__(self, model: Seq2Seq, thorough: bool) -> None:
        super().__init__()
        self._model, self._thorough = model, thorough
        self._modes = (False, True) if thorough else (model.training,)
        self._tolerance = _THOROUGH if thorough else _QUICK

    def __enter__(self) -> Self:
        model = self._model
        with ExitStack() as stack:
            stack.enter_context(_set_aside(model))
            _give_random_weights(model)
            # A part with a hook is called in any case, and its hook is not to see the probe.
            for table in (table for module in model.modules() for table in hook_tables(module)):
                table.clear()
            stack.enter_context(builds.using(builds.PYTORCH if builds.path() == builds.PYTORCH else "portable"))
            self._restore_attributes = _snapshot(model)
            self._batch, self._wanted = _on_longest_batch(model, lambda batch: self._run(model, batch), self._thorough)
            self.push(stack.pop_all())
        return self

    def agrees(self, fast: Seq2Seq) -> bool:
        try:
            found, wanted = self._run(fast, self._batch), self._wanted
        except Exception:  # the user's code may raise anything on what it was not written for
            return False
        return (
            found.draws == wanted.draws
            and _near(found.values, wanted.values, self._tolerance)
            and _near(found.gradients, wanted.gradients, _GRADIENTS)
        )

    def loss_agrees(self) -> bool:
        """Whether the generator and LabelSmoothing are together the equation of the fused loss."""
        if not self._thorough:
            return True
        generator, labels = self._model.generator, self._batch[1].values
        generator.train()
        x = torch.randn(len(labels), generator.weight.shape[1]).to(generator.weight).requires_grad_()
        spread = torch.full_like(generator.bias, 1 / len(generator.bias))
        found = reference.linear_cross_entropy(x, generator.weight, generator.bias, labels, spread, 0.1)
        wanted = LabelSmoothing(0.1)(generator(x), labels)
        return _near([found, *torch.autograd.grad(found, x)], [wanted, *torch.autograd.grad(wanted, x)], _THOROUGH)

    @torch.no_grad()
    def cache_agrees(self, fast: Seq2Seq) -> bool:
        """Whether decoding token by token equals teacher forcing."""
        if not self._thorough:
            return True
        source, inputs = self._batch
        self._reset()
        try:
            state = fast.eval().start(source)
            steps = torch.stack([state.step(tokens) for tokens in inputs.padded().T.contiguous()], dim=1)
        except Exception:  # as above
            return False
        return _near([inputs.layout.unpad(steps)], self._wanted.values[:1], _THOROUGH)

    def _reset(self) -> None:
        """A run moves the random states, and may move a cache or a buffer, such as BatchNorm's. It gets copies."""
        _seed()
        self._restore_attributes()
        for module in self._model.modules():
            for name, buffer in list(module.named_buffers(recurse=False)):
                setattr(module, name, buffer.clone())

    def _run(self, model: Seq2Seq, batch: tuple[Packed, Packed]) -> _Result:
        values: list[Tensor] = []
        gradients: list[Tensor] = []
        self._reset()
        for training in self._modes:
            # With a gradient, the kernels would hold two more copies of every matrix.
            with torch.set_grad_enabled(training and self._thorough), _SharedDropout(batch):
                logits = model.train(training)(*batch)
            values.append(logits.detach())
            if training and edits.edited_names():
                slope = torch.randn(logits.shape, generator=torch.Generator().manual_seed(0)).to(logits)
                gradients += torch.autograd.grad(logits, list(model.parameters()), slope, materialize_grads=True)
        return _Result(values, gradients, (float(torch.rand(())), random.random(), np.random.random()))


def fingerprint(model: Seq2Seq) -> Tensor:
    """A few logits for a fixed batch, by which the code that trained some weights is known again."""

    def logits(batch: tuple[Packed, Packed]) -> Tensor:
        _seed()
        return model.eval()(*batch)[:, :_TOKENS].nan_to_num().contiguous()

    with _set_aside(model), torch.no_grad(), model.output_mask(torch.ones_like(model.generator.allowed)):
        return _on_longest_batch(model, logits)[1]


def matches_fingerprint(model: Seq2Seq, stored: Tensor) -> bool:
    found = fingerprint(model)
    return found.shape == stored.shape and _near([found], [stored], _FINGERPRINTS)


class _SharedDropout(TorchFunctionMode):
    """Gives a padded tensor the mask that the kernels draw for its packed form, so that the two can be compared."""

    def __init__(self, batch: Sequence[Packed]) -> None:
        super().__init__()
        self._layouts = {(len(side.layout), side.layout.longest): side.layout for side in batch}

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Sequence[Any] = (), kwargs: Mapping[str, Any] | None = None
    ) -> Any:
        return (self._dropout if func is functional.dropout else func)(*args, **(kwargs or {}))

    def _dropout(self, x: Tensor, p: float = 0.5, training: bool = True, inplace: bool = False) -> Tensor:
        if not training or not p:
            return x
        if x.ndim == 2:
            return ops.dropout(x, p)
        if x.ndim == 3 and (layout := self._layouts.get((x.shape[0], x.shape[1]))):
            return layout.pad(ops.dropout(layout.unpad(x), p))
        return x + p * x.sin()  # for attention weights, which are padded in other ways: any function of p will do


def _on_longest_batch(
    model: Seq2Seq, compute: Callable[[tuple[Packed, Packed]], Any], long: bool = True
) -> tuple[tuple[Packed, Packed], Any]:
    """A user's model may have room for short sentences alone. If it fails on those too, the user must see why."""
    if long:
        try:
            return (batch := _batch(model, _LONG)), compute(batch)
        except Exception:
            pass
    return (batch := _batch(model, _SHORT)), compute(batch)


def _batch(model: Seq2Seq, lengths: Sequence[tuple[int, int]]) -> tuple[Packed, Packed]:
    settings, device = model.settings, model.generator.allowed.device
    most = settings.max_positions
    source = Layout([min(length, settings.longest_source) for length, _ in lengths], device)
    inputs = Layout([min(length, most - 1) for _, length in lengths], device)  # _SharedDropout tells them by shape

    def tokens(layout: Layout) -> Packed:
        places = torch.arange(int(layout.offsets[-1]), device=device)
        return Packed(places * (places + 1) // 2 % min(_TOKENS, settings.vocab_size), layout)

    if not settings.sample_rate:
        return tokens(source), tokens(inputs)
    width = settings.frames_a_position * settings.mel_bands
    frames = torch.arange(int(source.offsets[-1]) * width, device=device).float().sin().view(-1, width)
    return Packed(frames, source), tokens(inputs)


def _near(found: list[Tensor], wanted: list[Tensor], share: float) -> bool:
    if not wanted:
        return True
    sizes = torch.stack([tensor.norm() for tensor in wanted])
    errors = torch.stack([(ours - theirs).norm() for ours, theirs in zip(found, wanted, strict=True)])
    return bool((errors <= share * sizes.clamp(min=sizes.median())).all())  # some are zero but for rounding


def _seed() -> None:
    torch.default_generator.manual_seed(0)
    if torch.cuda.is_initialized():
        torch.cuda.manual_seed(0)
    random.seed(0)
    np.random.seed(0)


@contextmanager
def _set_aside(model: Seq2Seq) -> Iterator[None]:
    """Whatever happens within, the model's attributes and the random states are put back afterwards."""
    with ExitStack() as stack:
        stack.callback(_snapshot(model))
        stack.callback(random.setstate, random.getstate())
        stack.callback(np.random.set_state, np.random.get_state())
        stack.enter_context(torch.random.fork_rng([torch.cuda.current_device()] if torch.cuda.is_initialized() else []))
        stack.enter_context(torch.inference_mode(False))
        stack.enter_context(torch.enable_grad())
        stack.enter_context(torch.autocast("cuda" if model.generator.weight.is_cuda else "cpu", enabled=False))
        yield


def _snapshot(model: nn.Module) -> Callable[[], None]:
    """Returns what puts back each module's attributes, its tables of parameters, buffers and hooks among them."""
    tables: list[Any] = [vars(module) for module in model.modules()]
    tables += [value for attributes in tables for value in attributes.values() if isinstance(value, dict | set | list)]
    copies = [table.copy() for table in tables]

    def restore() -> None:
        for table, before in zip(tables, copies, strict=True):
            table.clear()
            (table.extend if isinstance(table, list) else table.update)(before)

    return restore


def _give_random_weights(model: Seq2Seq) -> None:
    """A new model's zeros would hide any edit. One large input to each activation reaches an edit that caps it.

    The matrices of one shape are overlapping views of one draw, so a large model needs little time or memory.
    """
    draw = torch.Generator().manual_seed(0)
    tables = {model.generator.weight, *(m.weight for m in model.modules() if isinstance(m, nn.Embedding))}
    has_max_norm = any(getattr(module, "max_norm", None) for module in model.modules())  # which changes its table
    weights = [weight for weight in model.parameters() if weight not in tables and weight.is_floating_point()]
    names, pools = {weight: name for name, weight in model.named_parameters()}, {}
    replacements = {table: nn.Parameter(table.detach().clone() if has_max_norm else table.detach()) for table in tables}
    for number, weight in enumerate(weights):
        if weight.ndim > 1:
            if weight.shape not in pools:
                noise = torch.randn(weight.numel() + len(weights), generator=draw)
                pools[weight.shape] = noise.to(weight) / (2 * weight.shape[-1]) ** 0.5
            values = pools[weight.shape][number : number + weight.numel()].view(weight.shape)
        else:
            noise = torch.randn(weight.shape, generator=draw).to(weight)
            values = noise / 3 if names[weight].endswith("bias") else 1 + noise / 10
            if names[weight].endswith("inner.bias"):
                values[number % len(values)] = 8
        replacements[weight] = nn.Parameter(values)
    for module in model.modules():
        for name, weight in list(module.named_parameters(recurse=False, remove_duplicate=False)):
            setattr(module, name, replacements.get(weight, weight))
    model.generator.allowed = torch.ones_like(model.generator.allowed)
