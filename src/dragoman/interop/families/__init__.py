"""Model families: the architectures of transformers, as settings of our one Transformer.

To add one, write a module with a subclass of `Family`, and list it here.
"""

from dragoman.interop.families.bart import Bart, MBart
from dragoman.interop.families.family import Family
from dragoman.interop.families.m2m100 import M2M100
from dragoman.interop.families.marian import Marian, Pegasus
from dragoman.interop.families.t5 import T5
from dragoman.interop.families.whisper import Whisper

IMPORTABLE: dict[str, Family] = {
    family.model_type: family for family in (Marian(), T5(), Bart(), MBart(), M2M100(), Whisper())
}
EXPORTABLE: list[Family] = [*IMPORTABLE.values(), Pegasus()]
