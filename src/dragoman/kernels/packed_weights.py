"""Packed weights: a frozen matrix is quantized and laid out for the GEMM once, and serves every later step.

Each direction is packed when it is first needed. From then on the kernels do not read the float32 values.
"""

from typing import Any

from torch import Tensor
from torch.utils.weak import WeakTensorKeyDictionary

from dragoman.kernels import builds

_KEPT: Any = WeakTensorKeyDictionary()  # for each frozen weight: its state, and its packed forms by build and precision


def kept(weight: Tensor, int8: bool) -> Any:
    """What the kernels keep of a frozen weight, or None for one that is trained.

    A change in place is seen as autograd sees it, by the tensor's version, which a write through `.data` evades.
    """
    if weight.requires_grad or weight.is_inference():  # the latter has no version
        if _KEPT:
            _KEPT.pop(weight, None)
        return None
    state, (known, forms) = (weight._version, weight.data_ptr(), weight.shape), _KEPT.get(weight, (None, {}))
    if state != known:
        _KEPT[weight] = _, forms = state, {}
    key = builds.path(), int8
    if key not in forms:
        forms[key] = builds.kernels().packed_weight(weight.contiguous(), int8)
    return forms[key]


def packed(weight: Tensor, int8: bool) -> Any:
    """The same, but a trained weight gets one for this call alone."""
    return kept(weight, int8) or builds.kernels().packed_weight(weight.contiguous(), int8)
