"""Text in, text out: once for the library, the command line and validation."""

from dragoman.translator.results import Hypothesis, PairScore, Segment, Translation
from dragoman.translator.translator import Translator, load

__all__ = ["Hypothesis", "PairScore", "Segment", "Translation", "Translator", "load"]
