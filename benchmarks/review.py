"""The review report: whether its order puts the bad translations first, on real help pages.

`python -m benchmarks.review MODEL DATA [dev|test]` measures one English-German model. A reference is a paragraph, so
one is used only if it has as many sentences as the report has segments for it. Exact matches are left out, since
ranking those last would flatter the order.
"""

import json
import subprocess
import sys
import tempfile
from collections import defaultdict
from pathlib import Path

import numpy as np
import sacrebleu
import sentencex

from benchmarks import harness
from benchmarks.harness import HELP, Cases, Figures, Job
from benchmarks.process import THREADS


def review(job: Job) -> Cases:
    model = job.out / "help"
    harness.reuse_or_train_on_help(job, job.data / HELP, model)
    yield from measure(model, job.data).items()


def measure(model: Path, data: Path, split: str = "test") -> dict[str, Figures]:
    records = map(json.loads, harness.read_lines(data / HELP / f"{split}.jsonl"))
    pairs = list({" ".join(record["en"].split()): record["de"] for record in records}.items())
    cases = {"No memory": [], "With the memory": ["--memory", data / HELP / "train.tmx.gz"]}
    return {name: _fifths(_report(model, pairs, options), pairs) for name, options in cases.items()}


def _report(model: Path, pairs: list[tuple[str, str]], options: list) -> list[dict]:
    with tempfile.TemporaryDirectory() as folder:
        text, report = harness.write_lines(Path(folder, "in.txt"), dict(pairs)), Path(folder, "report.json")
        words = ["translate", model, text, "--report", report, "--threads", str(THREADS), *options]
        subprocess.run([sys.executable, "-m", "dragoman", *words], check=True, capture_output=True)
        return json.loads(report.read_text("utf-8"))["segments"]


def _fifths(segments: list[dict], pairs: list[tuple[str, str]]) -> Figures:
    by_line = defaultdict(list)
    for rank, segment in enumerate(segments):
        by_line[int(segment["place"].removeprefix("line "))].append(rank)
    scores = {}
    for line, ranks in by_line.items():
        source, reference = pairs[line - 1]
        ranks.sort(key=lambda rank: source.find(segments[rank]["source"]))
        sentences = [each for each in sentencex.segment("de", reference) if each.strip()] if ranks[1:] else [reference]
        for rank, sentence in zip(ranks, sentences, strict=True) if len(ranks) == len(sentences) else ():
            if not (segments[rank]["match"] or {}).get("exact"):
                scores[rank] = sacrebleu.sentence_chrf(segments[rank]["text"], [sentence]).score
    ordered = np.array([scores[rank] for rank in sorted(scores)])
    worst = ordered.argsort()[: len(ordered) // 10]
    return {
        "segments": len(ordered),
        **{f"chrf_{number}": float(part.mean()) for number, part in enumerate(np.array_split(ordered, 5), 1)},
        "worst_found": 100 * float(np.mean(worst < len(ordered) / 5)),
    }


if __name__ == "__main__":
    print(json.dumps(measure(Path(sys.argv[1]), Path(sys.argv[2]), *sys.argv[3:]), indent=2))
