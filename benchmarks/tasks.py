"""Sequence-to-sequence tasks other than translation. Each converts its data, follows its recipe and is tested."""

import json
import sys
from pathlib import Path

from benchmarks import harness, task_data
from benchmarks.harness import SUMMARIZE, T5, Cases, Figures, Job
from benchmarks.process import THREADS, in_subprocess, run

OTHER = ("--task", "other")
ROUGE = ("rouge1", "rouge2", "rougeL")


def g2p(job: Job) -> Cases:
    data, model = _convert("g2p", job), job.out / "model"
    harness.train(model, *_with_dev(data), *OTHER, "--minutes", job.minutes(10))
    test = harness.evaluate(model, data / "test.tsv")
    # A line is one word, and what `evaluate` takes for its words are its phones.
    yield "Grapheme to phoneme, 10 minutes", {"words_wrong": 100 - test["exact_match"], "phones_wrong": test["wer"]}


def babi(job: Job) -> Cases:
    data = _convert("babi", job)
    for number, task in enumerate(task_data.BABI_TASKS, 1):
        model = job.out / task
        harness.train(model, *_with_dev(data, f"{task}-"), *OTHER, "--minutes", job.minutes(5))
        test = harness.evaluate(model, data / f"{task}-test.tsv")
        yield f"bAbI task {number}, 5 minutes", {"accuracy": test["exact_match"]}


def xquad(job: Job) -> Cases:
    data, tuned = _convert("xquad", job), job.out / "tuned"
    articles = json.loads((data / "test.json").read_bytes())["data"]
    test = harness.write_lines(data / "used.json", [json.dumps({"data": articles[: job.count(len(articles))]})])
    for name, precisions in (("flan-t5-small", ("float32", "int8")), ("flan-t5-base", ("int8",))):
        harness.import_model(job.out / name, f"google/{name}", *OTHER)
        for precision in precisions:
            yield f"XQuAD, {name}, {precision}", _answer(job.out / name, test, precision)
    harness.train(
        tuned, data / "dev.json", "--from", job.out / "flan-t5-small", "--forget", "--minutes", job.minutes(1)
    )
    yield "XQuAD, flan-t5-small fine-tuned for a minute, int8", _answer(tuned, test, "int8")


def scitldr(job: Job) -> Cases:
    data, untuned, tuned = _convert("scitldr", job), job.out / "untuned", job.out / "tuned"
    yield "SciTLDR, the first sentence", in_subprocess(_score_first_sentences, job.data)
    harness.import_model(untuned, T5, "--prefix", SUMMARIZE, *OTHER)
    yield "SciTLDR, t5-small untuned", _rouge(untuned, data)
    harness.train(tuned, *_with_dev(data), "--from", untuned, "--minutes", job.minutes(15))
    yield "SciTLDR, t5-small fine-tuned for 15 minutes", _rouge(tuned, data)


def speech(job: Job) -> Cases:
    data, model = _convert("speech", job), job.out / "model"
    harness.train(model, *_with_dev(data), "--minutes", job.minutes(5))
    digits, strings = (harness.evaluate(model, data / name) for name in ("test.tsv", "test-strings.tsv"))
    yield "Spoken digits, 5 minutes", {"recordings_right": digits["exact_match"], "strings_wer": strings["wer"]}


def _convert(name: str, job: Job) -> Path:
    data = job.out / "data"
    run([sys.executable, "-m", "benchmarks.task_data", name, job.data, data], job.out / "convert.log")
    return data


def _with_dev(data: Path, prefix: str = "") -> list[object]:
    return [data / f"{prefix}train.tsv", "--dev", data / f"{prefix}dev.tsv"]


def _answer(model: Path, test: Path, precision: str) -> Figures:
    command = [*harness.DRAGOMAN, "evaluate", model, test, "--precision", precision, "--threads", THREADS, "--json"]
    scores = json.loads(run(command, model.with_suffix(f".{precision}.log")).stdout)
    return {"exact_match": scores["exact_match"], "f1": scores["f1"]["score"], "f1_margin": scores["f1"]["margin"]}


def _rouge(model: Path, data: Path) -> Figures:
    scores = harness.evaluate(model, data / "test.tsv")
    return {name: scores[name] for name in ROUGE}


def _score_first_sentences(scitldr: Path) -> Figures:
    from dragoman.evaluation.metrics import rouge

    abstracts, summaries = zip(*task_data.papers(scitldr, "test"), strict=True)
    return rouge([sentences[0] for sentences in abstracts], summaries)._asdict()
