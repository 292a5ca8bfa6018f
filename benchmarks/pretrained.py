"""Pretrained models: the parity of imports and exports."""

from pathlib import Path

import dragoman
from benchmarks import harness
from benchmarks.harness import T5, TO_GERMAN, Cases, Figures, Job, read_lines, split_files, write_lines
from benchmarks.process import THREADS, in_subprocess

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
        harness.import_model(model, name, "--prefix", prefix)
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
