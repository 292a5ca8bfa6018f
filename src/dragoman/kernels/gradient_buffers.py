"""Gradient buffers: zeroed between steps and never dropped, so that a kernel may accumulate straight into them."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor


def attach(parameter: Tensor, buffer: Tensor, direct: bool = True) -> None:
    """Unless it is `direct`, every gradient still arrives through autograd, as DistributedDataParallel needs.

    So does that of a parameter with a hook, which PyTorch has no public way to ask about.
    """
    parameter.grad = buffer
    is_hooked = parameter._backward_hooks or parameter._post_accumulate_grad_hooks
    vars(parameter)["has_gradient_buffer"] = direct and not is_hooked


def is_attached(parameter: Tensor) -> bool:
    return getattr(parameter, "has_gradient_buffer", False)


def are_direct(parameters: Sequence[Tensor]) -> bool:
    """Whether a kernel may add to their buffers. One that comes twice must not have two threads add to it."""
    return all(map(is_attached, parameters)) and len(set(map(id, parameters))) == len(parameters)


def for_autograd(x: Tensor, parameters: Sequence[Any]) -> Sequence[Any]:
    """Autograd need not hear of parameters whose buffers a kernel adds to, as long as x makes it call back."""
    return [] if x.requires_grad and are_direct(list(filter(is_trained, parameters))) else parameters


def is_trained(parameter: Tensor | None) -> bool:
    return parameter is not None and parameter.requires_grad


def accumulators(parameters: Sequence[Any], through_autograd: bool) -> list[Any]:
    """What the kernel is to add the gradients to. A parameter that is absent or frozen gets None."""
    if through_autograd:
        return [torch.zeros_like(parameter) if is_trained(parameter) else None for parameter in parameters]
    return [parameter.grad if is_trained(parameter) else None for parameter in parameters]
