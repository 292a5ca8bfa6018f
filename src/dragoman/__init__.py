"""Train a Transformer translator on a CPU, and translate with it."""

import importlib
from typing import TYPE_CHECKING

from dragoman.errors import DragomanError

if TYPE_CHECKING:
    from dragoman import nn
    from dragoman.evaluation.evaluator import Evaluation, evaluate
    from dragoman.interop.exporting import ExportResult, export
    from dragoman.interop.importing import ImportResult, import_model
    from dragoman.kernels.accelerate import accelerate
    from dragoman.learn.inspector import Inspection, inspect
    from dragoman.training.train import TrainingResult, train
    from dragoman.translator import (
        Hypothesis,
        MemoryMatch,
        PairScore,
        Segment,
        TimedSegment,
        Transcript,
        Translation,
        Translator,
        load,
    )

__version__ = "0.1.0"
__all__ = [
    "DragomanError",
    "Evaluation",
    "ExportResult",
    "Hypothesis",
    "ImportResult",
    "Inspection",
    "MemoryMatch",
    "PairScore",
    "Segment",
    "TimedSegment",
    "TrainingResult",
    "Transcript",
    "Translation",
    "Translator",
    "__version__",
    "accelerate",
    "evaluate",
    "export",
    "import_model",
    "inspect",
    "load",
    "nn",
    "train",
]

# Imported on first use, so that `import dragoman` is instant and needs no PyTorch.
_HOMES = {
    "accelerate": "kernels.accelerate",
    **dict.fromkeys(["TrainingResult", "train"], "training.train"),
    **dict.fromkeys(["Evaluation", "evaluate"], "evaluation.evaluator"),
    **dict.fromkeys(["Inspection", "inspect"], "learn.inspector"),
    **dict.fromkeys(["ImportResult", "import_model"], "interop.importing"),
    **dict.fromkeys(["ExportResult", "export"], "interop.exporting"),
    **dict.fromkeys(["TimedSegment", "Transcript"], "translator"),
    **dict.fromkeys(
        ["Hypothesis", "MemoryMatch", "PairScore", "Segment", "Translation", "Translator", "load"], "translator"
    ),
}


def __getattr__(name: str) -> object:
    if name == "nn":
        return importlib.import_module("dragoman.nn")
    if name not in _HOMES:
        raise AttributeError(f"module 'dragoman' has no attribute {name!r}")
    return getattr(importlib.import_module(f"dragoman.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
