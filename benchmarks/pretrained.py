"""The parts for pretrained models: how close an import is to its original, and fine-tuning beside Seq2SeqTrainer."""

import json
import random
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path

from benchmarks import eole, ours, task_data
from benchmarks.job import Job
from benchmarks.pieces import lines_of, write_lines
from benchmarks.process import run
from benchmarks.report import Figure

T5, GERMAN, SUMMARY = "google-t5/t5-small", "translate English to German: ", "summarize: "


def imports(job: Job) -> Iterator[Figure]:
    news = lines_of(job.data / "newstest2014.en")
    articles = [" ".join(news[start : start + 12]) for start in range(0, len(news), 100)]
    for name, prefix, texts, beam in (
        (T5, GERMAN, news[: job.steps(200)], 1),
        ("google/flan-t5-small", GERMAN, news[: job.steps(100)], 1),
        ("facebook/bart-large-cnn", "", articles[: job.steps(4)], 4),
    ):
        model = job.out / name.partition("/")[2]
        ours.import_model(model, name, "--prefix", prefix)
        command = [
            sys.executable,
            "-m",
            "benchmarks.original",
            name,
            model,
            write_lines(model.with_suffix(".txt"), texts),
        ]
        found = json.loads(run([*command, beam], model.with_suffix(".log")).stdout)
        yield Figure(f"{name}: outputs of {found['lines']} that equal transformers', beam {beam}", found["same"])
        yield Figure(f"{name}: largest relative error of the logits, in millionths", found["error"] * 1e6)


def against_trainer(job: Job) -> Iterator[Figure]:
    def captions(split: str) -> list[tuple[str, str]]:
        sides = (lines_of(job.data / "multi30k" / "raw" / f"{split}.{side}") for side in ("en", "de"))
        return list(zip(*sides, strict=True))

    def papers(split: str) -> list[tuple[str, str]]:
        return [(" ".join(text), summary) for text, summary in task_data.papers(job.data / "scitldr", split)]

    yield from _fine_tune(
        job, "Multi30k", GERMAN, _draw(job, captions("train"), 2000), _draw(job, captions("val"), 500)
    )
    yield from _fine_tune(job, "SciTLDR", SUMMARY, _draw(job, papers("train"), 240), _draw(job, papers("dev"), 100))


def _fine_tune(job: Job, name: str, prefix: str, train: list[str], dev: list[str]) -> Iterator[Figure]:
    """One pass by each, with as many pairs a step and the same rate. Dragoman then scores both models."""
    base, tuned, theirs, scored = (job.out / f"{name}-{part}" for part in ("base", "ours", "trainer", "trainers"))
    pairs, dev_pairs = write_lines(job.out / f"{name}-train.tsv", train), write_lines(job.out / f"{name}-dev.tsv", dev)
    ours.import_model(base, T5, "--prefix", prefix)
    training = ours.train(
        tuned, pairs, "--dev", dev_pairs, "--from", base, "--epochs", 1, "--forget", "--set=validations=1"
    )
    speed, last = ours.speed(tuned), ours.curve(tuned)[-1]
    config = json.loads((tuned / "config.json").read_text(encoding="utf-8"))
    recipe = round(len(train) / last["step"]), config["training"]["settings"]["learning_rate"]
    command = [sys.executable, "-m", "benchmarks.trainer", pairs, prefix, *recipe, theirs]
    peer = run(command, theirs.with_suffix(".log"), environment=eole.KEEP_MEMORY)
    found = json.loads(peer.stdout.splitlines()[-1])
    precision = "bf16" if found["bf16"] else "float32"
    yield Figure(f"{name}: target tokens a second (Seq2SeqTrainer in {precision})", speed, found["tokens_per_second"])
    yield Figure(f"{name}: times Seq2SeqTrainer's speed", speed / found["tokens_per_second"])
    yield Figure(f"{name}: peak memory, MB", training.peak_mb, peer.peak_mb)

    ours.import_model(scored, str(theirs), "--prefix", prefix)
    settings = json.loads((scored / "config.json").read_text(encoding="utf-8"))
    same_search = {key: config[key] for key in ("search", "length_ratio")}
    (scored / "config.json").write_text(json.dumps(settings | same_search), encoding="utf-8")
    yield Figure(f"{name}: dev loss for each token", *(_loss(model, dev_pairs) for model in (tuned, scored)))
    scores = [_greedy_scores(model, dev_pairs) for model in (tuned, scored)]
    for measure in ("BLEU", "chrF") if prefix == GERMAN else ("ROUGE-1", "ROUGE-L"):
        yield Figure(f"{name}: dev {measure}", scores[0][measure], scores[1][measure])


def _loss(model: Path, corpus: Path) -> float:
    command = [*ours.DRAGOMAN, "score", model, corpus, *ours.EXACT, "--json"]
    pairs = list(map(json.loads, run(command, model.with_suffix(".loss.log")).stdout.splitlines()))
    return -sum(pair["log_probability"] for pair in pairs) / sum(pair["tokens"] for pair in pairs)


def _greedy_scores(model: Path, corpus: Path) -> dict[str, float]:
    command = [*ours.DRAGOMAN, "evaluate", model, corpus, "--beam", 1, *ours.EXACT, "--json"]
    found = json.loads(run(command, model.with_suffix(".dev.log")).stdout)
    by_name = {"BLEU": found["bleu"]["score"], "chrF": found["chrf"]["score"]}
    return by_name | {"ROUGE-1": found["rouge1"], "ROUGE-L": found["rougeL"]}


def _draw(job: Job, pairs: Sequence[tuple[str, str]], count: int) -> list[str]:
    chosen = random.Random(1).sample(pairs, max(60, job.steps(count)))
    return ["\t".join(" ".join(side.split()) for side in pair) for pair in chosen]
