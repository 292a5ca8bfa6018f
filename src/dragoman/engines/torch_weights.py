"""A PyTorch model's weights, to and from the arrays of a model folder.

No code is stored. Weights that a custom model or edited code has trained mean nothing to other code, so they carry
a fingerprint of what it computed.
"""

import torch

from dragoman import edits
from dragoman.config.settings import ModelSettings
from dragoman.errors import DragomanError
from dragoman.kernels.parity import fingerprint, matches_fingerprint
from dragoman.nn.models import Build, empty_model
from dragoman.nn.seq2seq import Seq2Seq
from dragoman.storage import shortlist
from dragoman.storage.arrays import Kind
from dragoman.storage.folder import FINGERPRINT, PathLike, Weights
from dragoman.storage.weights import check_arrays


def trained_weights(model: Seq2Seq, custom: bool) -> Weights:
    """Of a plain model. A `custom` one was built by a function of the user's."""
    tensors = model.tensors()
    if custom or edits.edited_names():
        tensors[FINGERPRINT] = fingerprint(model)
    return {name: tensor.cpu().contiguous().numpy() for name, tensor in tensors.items()}


def restore_model(folder: PathLike, settings: ModelSettings, weights: Weights, build: Build | None = None) -> Seq2Seq:
    """The model whose weights are these arrays themselves, once their names, shapes and types are known to fit."""
    model = empty_model(settings, build)
    wanted = {name: Kind(str(t.numpy().dtype), tuple(t.shape)) for name, t in model.tensors().items()}
    others = (FINGERPRINT, *shortlist.ARRAYS)
    found = {name: Kind(str(array.dtype), array.shape) for name, array in weights.items() if name not in others}
    if build and (differing := wanted.items() ^ found.items()):
        raise _other_build(folder, f"other weights, starting with {min(differing)[0]!r}")
    if wanted.keys() != found.keys() and (FINGERPRINT in weights or edits.edited_names()):
        raise _other_code(folder, FINGERPRINT in weights)
    check_arrays(folder, wanted, found)
    for name, tensor in model.state_dict(keep_vars=True).items():
        if name in weights:
            tensor.data = torch.from_numpy(weights[name])
    if FINGERPRINT in weights and not matches_fingerprint(model, torch.from_numpy(weights[FINGERPRINT])):
        raise _other_build(folder, "other outputs") if build else _other_code(folder, trained_with_edits=True)
    return model


def _other_build(folder: PathLike, difference: str) -> DragomanError:
    return DragomanError(
        f"The function given as model= builds another model than the one in {folder}: it has {difference}.",
        "Give the function that the model was trained with.",
    )


def _other_code(folder: PathLike, trained_with_edits: bool) -> DragomanError:
    if trained_with_edits:
        return DragomanError(
            f"The model in {folder} was trained with edits to dragoman.nn, and the code that is running computes "
            "something else.",
            "Make the same edits before opening it, or train anew.",
        )
    return DragomanError(
        f"dragoman.nn has been edited, and calls for other weights than the model in {folder} has.",
        "Undo the edits, or train a model with them.",
    )
