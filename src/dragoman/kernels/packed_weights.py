"""Packed weights: a frozen matrix is quantized and laid out for the GEMM once, and serves every later step.

Each direction is packed when it is first needed. From then on the kernels do not read the float32 values.
"""

import weakref
from types import ModuleType
from typing import Any

from torch import Tensor

# By the id of each frozen weight: its state, and its packed forms by build and precision.
_KEPT: dict[int, tuple[object, dict[tuple[ModuleType, bool], Any]]] = {}


def kept(kernels: ModuleType, weight: Tensor, int8: bool) -> Any:
    """What these kernels keep of a frozen weight for as long as it exists, or None for one that is trained.

    A change in place is seen as autograd sees it, by the tensor's version, which a write through `.data` evades.
    """
    key = id(weight)
    if weight.requires_grad or weight.is_inference():  # the latter has no version
        if key in _KEPT:
            _KEPT[key] = None, {}
        return None
    if key not in _KEPT:
        _KEPT[key] = None, {}
        weakref.finalize(weight, _KEPT.pop, key)
    if _KEPT[key][0] != (state := (weight._version, weight.data_ptr(), weight.shape)):
        _KEPT[key] = state, {}
    forms = _KEPT[key][1]
    if (kernels, int8) not in forms:
        forms[kernels, int8] = kernels.packed_weight(weight.contiguous(), int8)
    return forms[kernels, int8]


def packed(kernels: ModuleType, weight: Tensor, int8: bool) -> Any:
    """The same, but a trained weight gets one for this call alone."""
    return kept(kernels, weight, int8) or kernels.packed_weight(weight.contiguous(), int8)
