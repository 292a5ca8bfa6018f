"""Pretrained models: the parity of imports and exports, and fine-tuning beside Seq2SeqTrainer."""

import json
import random
import sys
from collections.abc import Sequence
from pathlib import Path

import dragoman
from benchmarks import harness, task_data
from benchmarks.harness import SUMMARIZE, T5, TO_GERMAN, Cases, Figures, Job, read_lines, split_files, write_lines
from benchmarks.process import KEEP_FREED_MEMORY, THREADS, in_subprocess, run

LOGIT_LINES = 20


def import_parity(job: Job) -> Cases:
    news = read_lines(job.data / "newstest2014.en")
    articles = [" ".join(news[start : start + 12]) for start in range(0, len(news), 100)]
    for name, prefix, texts, beam in (
        (T5, TO_GERMAN, news[: job.count(200)], 1),
        ("google/flan-t5-small", TO_GERMAN, news[: job.count(100)], 1),
        ("facebook/bart-large-cnn", "", articles[: job.count(4)], 4),
    ):
        model = job.out / name.partition("/")[2]
        harness.import_model(model, name, "--prefix", prefix, "--task", "other")  # no cap by the source's length
        yield f"`{name}`, beam {beam}", in_subprocess(compare_with_original, name, model, texts, beam)


def compare_with_original(name: str, imported: Path, lines: list[str], beam: int) -> Figures:
    """An imported model in both of Dragoman's engines, against the same in transformers."""
    import torch
    import transformers

    from dragoman.nn import Packed
    from dragoman.text.tokenizer import BOS, EOS

    torch.set_grad_enabled(False)
    ours = dragoman.load(imported, engine="torch")
    tokenizer = transformers.AutoTokenizer.from_pretrained(name)
    model = transformers.AutoModelForSeq2SeqLM.from_pretrained(name, dtype=torch.float32).eval()
    sources = [ours.config.prefix + line for line in lines]
    search = {
        "num_beams": beam,
        "max_length": model.generation_config.max_length or ours.config.search.max_tokens + 1,
    }
    wanted = []
    for start in range(0, len(sources), 20):
        batch = tokenizer(sources[start : start + 20], padding=True, return_tensors="pt")
        wanted += tokenizer.batch_decode(model.generate(**batch, **search), skip_special_tokens=True)
    engines = ours, dragoman.load(imported, precision="float32")
    same = min(sum(map(str.__eq__, engine.translate(lines, beam=beam, verbatim=True), wanted)) for engine in engines)

    order, output_mask, error = torch.tensor(ours.tokenizer.order), ours.engine.model.generator.allowed, 0.0
    for line, source, target in zip(lines[:LOGIT_LINES], sources, wanted, strict=False):
        theirs = model(**tokenizer(source, text_target=target, return_tensors="pt")).logits[0][:, order[output_mask]]
        ids = [*ours.tokenizer.encode([line])[0], EOS], [BOS, *ours.tokenizer.encode_targets([target])[0]]
        found = ours.engine.model(*(Packed.of([side]) for side in ids))[:, output_mask]
        error = max(error, float((found - theirs).abs().max() / theirs.abs().max()))
    return {"lines": len(lines), "same": same, "logit_error": error}


def export_parity(job: Job) -> Cases:
    captions, trained, t5 = job.data / "multi30k" / "raw", job.out / "multi30k", job.out / "t5-small"
    news = job.data / "newstest2014" / "newstest2014.en"
    harness.train(trained, *split_files(captions, "train"), "--minutes", job.minutes(1))
    harness.import_model(t5, T5, "--prefix", TO_GERMAN)
    for name, model, sources, count, targets in (
        ("A one-minute Multi30k model", trained, captions / "test2016.en", 1000, "ctranslate2 huggingface argos"),
        ("t5-small", t5, news, 200, "ctranslate2 huggingface"),
    ):
        check = write_lines(model.with_suffix(".txt"), read_lines(sources)[: job.count(count)])
        for target in targets.split():
            yield name, in_subprocess(_export, model, target, check)


def _export(model: Path, target: str, check: Path) -> Figures:
    out = model.with_suffix(f".{target}")
    result = dragoman.export(model, to=target, out=out, check=check, langs=("en", "de"), threads=THREADS)
    return {"lines": result.lines, target: result.same}


def beside_trainer(job: Job) -> Cases:
    def captions(split: str) -> list[tuple[str, str]]:
        return list(zip(*map(read_lines, split_files(job.data / "multi30k" / "raw", split)), strict=True))

    def papers(split: str) -> list[tuple[str, str]]:
        return [(" ".join(text), summary) for text, summary in task_data.papers(job.data / "scitldr", split)]

    train, dev = _draw(job, captions("train"), 2000), _draw(job, captions("val"), 500)
    yield from _fine_tune(job, "Multi30k", TO_GERMAN, train, dev, ("bleu", "chrf"))
    train, dev = _draw(job, papers("train"), 240), _draw(job, papers("dev"), 100)
    yield from _fine_tune(job, "SciTLDR", SUMMARIZE, train, dev, ("rouge1", "rougeL"))


def _fine_tune(job: Job, name: str, prefix: str, train: list[str], dev: list[str], metrics: Sequence[str]) -> Cases:
    """One epoch by each, with as many pairs a step and the same rate. Dragoman then scores both models."""
    base, ours, theirs, imported = (job.out / f"{name}-{part}" for part in ("base", "ours", "trainer", "imported"))
    pairs, dev_pairs = write_lines(job.out / f"{name}-train.tsv", train), write_lines(job.out / f"{name}-dev.tsv", dev)
    harness.import_model(base, T5, "--prefix", prefix)
    options = "--dev", dev_pairs, "--from", base, "--epochs", 1, "--forget", "--set=validations=1"
    training = harness.train(ours, pairs, *options)
    speed, config = harness.tokens_per_second(ours), harness.read_config(ours)

    batch = round(len(train) / harness.read_metrics(ours)[-1]["step"])
    rate = config["training"]["settings"]["learning_rate"]
    command = [sys.executable, "-m", "benchmarks.peers.transformers", pairs, prefix, batch, rate, theirs]
    peer = run(command, theirs.with_suffix(".log"), environment=KEEP_FREED_MEMORY)
    report = json.loads(peer.stdout.splitlines()[-1])
    peer_speed, precision = report["tokens_per_second"], "bf16" if report["bf16"] else "float32"
    harness.import_model(imported, str(theirs), "--prefix", prefix)
    same_search = harness.read_config(imported) | {key: config[key] for key in ("search", "length_ratio")}
    (imported / "config.json").write_text(json.dumps(same_search), encoding="utf-8")

    figures = {"tokens_per_second": speed, "speedup": speed / peer_speed, "peak_mb": training.peak_mb}
    yield f"{name}, Dragoman", figures | _dev_scores(ours, dev_pairs, metrics)
    figures = {"tokens_per_second": peer_speed, "peak_mb": peer.peak_mb, "settings": precision}
    yield f"{name}, Seq2SeqTrainer", figures | _dev_scores(imported, dev_pairs, metrics)


def _dev_scores(model: Path, corpus: Path, metrics: Sequence[str]) -> Figures:
    command = [*harness.DRAGOMAN, "score", model, corpus, *harness.FLOAT32, "--json"]
    pairs = list(map(json.loads, run(command, model.with_suffix(".loss.log")).stdout.splitlines()))
    loss = -sum(pair["log_probability"] for pair in pairs) / sum(pair["tokens"] for pair in pairs)
    scores = harness.evaluate(model, corpus, beam=1)
    return {"dev_loss": loss} | {metric: scores[metric] for metric in metrics}


def _draw(job: Job, pairs: Sequence[tuple[str, str]], count: int) -> list[str]:
    chosen = random.Random(1).sample(pairs, max(60, job.count(count)))
    return ["\t".join(" ".join(side.split()) for side in pair) for pair in chosen]
