"""Gradients that are zeroed between steps and never dropped, so that an operation may add straight to them."""

from torch import Tensor


def give_gradient(parameter: Tensor, gradient: Tensor, standing: bool = True) -> None:
    parameter.grad = gradient
    vars(parameter)["has_standing_gradient"] = standing


def has_gradient(parameter: Tensor) -> bool:
    return getattr(parameter, "has_standing_gradient", False)
