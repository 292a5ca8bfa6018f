"""A vocabulary map for CTranslate2: its lexical shortlist, made from sentence pairs."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from pathlib import Path

from benchmarks.harness import write_lines


class VocabularyMaps:
    """How often two pieces meet, by Dice's coefficient, stands for an aligner's probability."""

    def __init__(self, exported: Path, sources: Sequence[str], targets: Sequence[str]) -> None:
        from sentencepiece import SentencePieceProcessor

        self._file = exported / "vmap.txt"
        pieces = SentencePieceProcessor(str(exported / "sentencepiece.model"))
        self._pieces = pieces.id_to_piece(list(range(len(pieces))))
        left, right = ([set(ids) for ids in pieces.encode(list(side), out_type=str)] for side in (sources, targets))
        of_source, self._of_target, met = Counter(), Counter(), defaultdict(Counter)
        for source, target in zip(left, right, strict=True):
            of_source.update(source)
            self._of_target.update(target)
            for piece in source:
                met[piece].update(target)
        self._ranked = {
            piece: sorted(counts, key=lambda t: (-counts[t] / (of_source[piece] + self._of_target[t]), t))
            for piece, counts in met.items()
        }

    def write(self, commonest: int, each: int) -> None:
        """Any sentence may write the `commonest` pieces. A source piece lists itself, and `each` others."""
        always = "\t" + " ".join(piece for piece, _ in self._of_target.most_common(commonest))
        lists = (f"{piece}\t{' '.join([piece, *self._ranked.get(piece, [])[:each]])}" for piece in self._pieces)
        write_lines(self._file, [always, *lists])
