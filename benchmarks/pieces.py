"""Cut a corpus into subword pieces for a peer that does not learn its own."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import sentencepiece


def lines_of(path: Path) -> list[str]:
    return path.read_text(encoding="utf-8").removesuffix("\n").split("\n")


def write_lines(path: Path, lines: Sequence[str]) -> Path:
    path.write_text("".join(line + "\n" for line in lines), encoding="utf-8")
    return path


def write_pieces(corpus: Path, out: Path, size: int) -> None:
    """Learn one BPE model for both languages; write every split in pieces, and their counts."""
    out.mkdir(parents=True, exist_ok=True)
    text = lines_of(corpus / "train.en") + lines_of(corpus / "train.de")
    with (out / "bpe.model").open("wb") as model:
        sentencepiece.SentencePieceTrainer.train(
            sentence_iterator=iter(text),
            model_writer=model,
            model_type="bpe",
            vocab_size=size,
            character_coverage=1.0,
            minloglevel=2,
        )
    bpe = sentencepiece.SentencePieceProcessor(model_file=str(out / "bpe.model"))
    for name in ("train.en", "train.de", "val.en", "test2016.en"):
        cut = bpe.encode(lines_of(corpus / name), out_type=str)
        (out / name).write_text("".join(" ".join(line) + "\n" for line in cut), encoding="utf-8")
    counts = Counter(piece for line in bpe.encode(text, out_type=str) for piece in line)
    table = "".join(f"{piece}\t{count}\n" for piece, count in counts.most_common())
    (out / "vocab.tsv").write_text(table, encoding="utf-8")


def join_pieces(line: str) -> str:
    return line.replace(" ", "").replace("▁", " ").strip()
