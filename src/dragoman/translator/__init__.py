"""Inference on text: `Translator` is the interface, and pipeline.py shows the stages that a text goes through."""

from dragoman.text.passage import MemoryMatch
from dragoman.translator.results import Hypothesis, PairScore, Segment, TimedSegment, Transcript, Translation
from dragoman.translator.translator import Translator, load

__all__ = [
    "Hypothesis",
    "MemoryMatch",
    "PairScore",
    "Segment",
    "TimedSegment",
    "Transcript",
    "Translation",
    "Translator",
    "load",
]
