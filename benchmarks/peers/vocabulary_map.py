"""A vocabulary map for CTranslate2: its lexical shortlist, made from sentence pairs."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from pathlib import Path

from benchmarks.harness import write_lines


class Cooccurrences:
    """In how many pairs each piece stands, and each source piece with each target piece."""

    def __init__(self, vocabulary: Path, sources: Sequence[str], targets: Sequence[str]) -> None:
        from sentencepiece import SentencePieceProcessor

        tokenizer = SentencePieceProcessor(str(vocabulary))
        self.pieces = tokenizer.id_to_piece(list(range(len(tokenizer))))
        self.of_source, self.of_target, self.together = Counter(), Counter(), defaultdict(Counter)
        left, right = (map(set, tokenizer.encode(list(side), out_type=str)) for side in (sources, targets))
        for source, target in zip(left, right, strict=True):
            self.of_source.update(source)
            self.of_target.update(target)
            for piece in source:
                self.together[piece].update(target)


class VocabularyMaps:
    """How often two pieces meet, by Dice's coefficient, stands for an aligner's probability."""

    def __init__(self, exported: Path, sources: Sequence[str], targets: Sequence[str]) -> None:
        self._file = exported / "vmap.txt"
        self._counts = counts = Cooccurrences(exported / "sentencepiece.model", sources, targets)
        self._ranked = {
            piece: sorted(met, key=lambda t: (-met[t] / (counts.of_source[piece] + counts.of_target[t]), t))
            for piece, met in counts.together.items()
        }

    def write(self, commonest: int, each: int) -> None:
        """Any sentence may write the `commonest` pieces. A source piece lists itself, and `each` others."""
        always = "\t" + " ".join(piece for piece, _ in self._counts.of_target.most_common(commonest))
        lists = (f"{piece}\t{' '.join([piece, *self._ranked.get(piece, [])[:each]])}" for piece in self._counts.pieces)
        write_lines(self._file, [always, *lists])
