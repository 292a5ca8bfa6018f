"""Text in, text out: once for the library, the command line and validation."""

from dragoman.translator.results import Hypothesis, PairScore, Translation
from dragoman.translator.translator import Translator, load

__all__ = ["Hypothesis", "PairScore", "Translation", "Translator", "load"]
