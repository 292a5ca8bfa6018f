"""NLLB, M2M100 and mBART: small ones that translate, beside transformers; a new language; and the published shapes."""

import re
import time
from pathlib import Path
from typing import Any

import dragoman
from benchmarks import harness
from benchmarks.harness import Cases, Figures, Job, read_lines, split_files
from benchmarks.process import THREADS, in_subprocess, run

NAMES = {"nllb": "NLLB", "m2m100": "M2M100", "mbart50": "mBART-50", "mbart-cc25": "mBART-cc25"}
SHAPE = {"d_model": 128, "d_ff": 256, "heads": 4, "encoder_layers": 3, "decoder_layers": 2}
PIECES, SECONDS, LINES = 6000, 20, 40

Pairs = dict[tuple[str, str], list[tuple[str, str]]]


def beside_transformers(job: Job) -> Cases:
    for kind, name in NAMES.items():
        yield name, in_subprocess(train_and_compare, job, kind)
    yield "Spanish to Wixarika", add_wixarika(job, job.out / "nllb")


def published_shapes(job: Job) -> Cases:
    for kind in ("nllb", "mbart50"):  # M2M100 is NLLB with fewer pieces
        original, model = job.out / f"{kind}-transformers", job.out / kind
        in_subprocess(_save_published_shape, job, kind, original)
        imported = run([*harness.DRAGOMAN, "import", original, "--out", model], model.with_suffix(".log"))
        error = re.search(r"within (\S+) of", imported.stdout)
        assert error
        size = (model / "model.safetensors").stat().st_size / 1e6
        yield NAMES[kind], {"logit_error": float(error[1]), "weights_mb": size, "peak_mb": imported.peak_mb}
        for folder in (original, model):  # 5 GB
            (folder / "model.safetensors").unlink()


def train_and_compare(job: Job, kind: str, threads: int = THREADS) -> Figures:
    """Leaves the model in job.out / kind."""
    import torch

    from benchmarks.multilingual_models import generate, save_random

    torch.set_num_threads(threads)
    train, test = _read_pairs(job)
    original, model = job.out / f"{kind}-transformers", job.out / kind
    texts = [text for pairs in train.values() for text, _ in pairs[::4]]
    texts += read_lines(job.data / "americasnlp-es-hch" / "train.es")[::4]  # as if it had learnt Spanish too
    theirs, tokenizer = save_random(kind, original, texts, PIECES, SHAPE)
    _train(theirs, tokenizer, original, train, SECONDS * job.fraction)
    theirs.generation_config.update(max_length=48, early_stopping=True, num_beams=4)
    theirs.save_pretrained(original)

    lines, same, outputs = 0, {1: 0, 4: 0}, dict[tuple[str, str], list[str]]()
    for langs, pairs in test.items():
        if kind == "mbart-cc25":  # which has one target for each import
            model = job.out / "-".join([kind, *langs])
        if not model.exists():
            dragoman.import_model(original, out=model, langs=langs if kind == "mbart-cc25" else None)
        engines = [
            dragoman.load(model, engine=name, precision="float32", threads=threads) for name in ("native", "torch")
        ]
        sources = [source for source, _ in pairs]
        for beam in same:
            outputs[langs] = generate(theirs, tokenizer, sources, langs, num_beams=beam)
            found = [each.quiet().translate(sources, langs=langs, beam=beam, verbatim=True) for each in engines]
            same[beam] += sum(len(set(row)) == 1 for row in zip(outputs[langs], *found, strict=True))
        lines += len(sources)
    scores = {"bleu_{}_{}".format(*langs): harness.bleu(outputs[langs], [t for _, t in test[langs]]) for langs in test}
    return {"lines": lines, "same_greedy": same[1], "same_beam": same[4], **scores}


def add_wixarika(job: Job, base: Path) -> Figures:
    data, tuned = job.data / "americasnlp-es-hch", job.out / "wixarika"
    options = "--from", base, "--langs", "es", "hch", "--minutes", job.minutes(1)
    harness.train(tuned, data / "train.es", data / "train.hch", *options)
    captions = split_files(job.data / "multi30k" / "raw", "test2016")
    before, after = (harness.evaluate(model, *captions)["bleu"] for model in (base, tuned))
    chrf = harness.evaluate(tuned, data / "dev.es", data / "dev.hch")["chrf"]
    return {"new_chrf": chrf, "old_bleu_before": before, "old_bleu_after": after}


def _read_pairs(job: Job) -> tuple[Pairs, Pairs]:
    """Multi30k and Tatoeba, each in both directions. No English test sentence of Tatoeba's is trained on."""
    captions = [
        list(zip(*map(read_lines, split_files(job.data / "multi30k" / "raw", split)), strict=True))
        for split in ("train", "test2016")
    ]
    rows = (line.split("\t") for line in read_lines(job.data / "tatoeba-fra-eng" / "fra.txt"))
    phrases = list({row[0]: row[1] for row in rows}.items())
    count = job.count(LINES)
    splits = (captions[0], phrases[::3]), (captions[1][:count], phrases[1 :: 3 * (len(phrases) // 3 // count)][:count])
    train, test = (
        {
            ("en", "de"): german,
            ("de", "en"): [pair[::-1] for pair in german],
            ("en", "fr"): french,
            ("fr", "en"): [pair[::-1] for pair in french],
        }
        for german, french in splits
    )
    return train, test


def _train(theirs: Any, tokenizer: Any, original: Path, pairs: Pairs, seconds: float) -> None:
    """Train our Transformer in the family's settings, on transformers' own token ids, and move the weights there."""
    import numpy as np
    import torch

    from benchmarks.multilingual_models import code_of
    from dragoman.config.settings import TrainingSettings, override
    from dragoman.interop.families import IMPORTABLE
    from dragoman.interop.portable import make_portable
    from dragoman.storage.folder import read_config, read_tokenizer
    from dragoman.text.tokenizer import BOS, EOS
    from dragoman.training.batches import BatchBuilder, make_batch
    from dragoman.training.dataset import Examples, Sequences
    from dragoman.training.model import new_model
    from dragoman.training.trainer import Trainer

    untrained = dragoman.import_model(original, out=original.with_suffix(".untrained"), langs=("en", "de")).folder
    config, ours = read_config(untrained), read_tokenizer(untrained)
    our_ids, starts_from_language = (
        np.argsort(ours.order),
        bool(config.multilingual and config.multilingual.only_target),
    )
    sources, targets, starts = [], [], []
    for langs, some in pairs.items():
        tokenizer.src_lang, tokenizer.tgt_lang = (code_of(tokenizer, language) for language in langs)
        encoded = tokenizer([source for source, _ in some], text_target=[target for _, target in some])
        labels = [our_ids[ids] for ids in encoded.labels]
        sources += (our_ids[ids] for ids in encoded.input_ids)
        targets += (ids[:-1] if starts_from_language else ids for ids in labels)
        starts += (ids[-1] if starts_from_language else EOS for ids in labels)
    examples = Examples(Sequences.from_inputs(sources), Sequences.from_inputs(targets), np.arange(len(sources)), 0)

    model, recipe = new_model(override(config.model, {"dropout": 0.0}), 1), TrainingSettings()
    model.generator.allowed[BOS] = False
    model.generator.bias.requires_grad = IMPORTABLE[theirs.config.model_type].has_output_bias
    trainer, batches, first = (
        Trainer(model, recipe, 1),
        BatchBuilder(examples, config.model, recipe, 1),
        np.array(starts),
    )
    began, step = time.process_time(), 0
    while (spent := (time.process_time() - began) / (seconds * torch.get_num_threads())) < 1:
        batch = make_batch(examples, indices := batches.indices(step := step + 1))
        batch.inputs.values[batch.inputs.layout.offsets[:-1]] = torch.from_numpy(first[indices])
        trainer.step(step, batch, spent)

    weights = {name: tensor.numpy() for name, tensor in model.state_dict().items()}
    table = weights["target_embedding.weight"]
    table[BOS] = table[config.multilingual.find("de").token if starts_from_language else EOS]
    state = IMPORTABLE[theirs.config.model_type].export_weights(make_portable(config, ours, weights))
    theirs.load_state_dict({name: torch.tensor(array) for name, array in state.items()}, strict=False)


def _save_published_shape(job: Job, kind: str, folder: Path) -> None:
    from benchmarks.multilingual_models import PUBLISHED_ROWS, PUBLISHED_SHAPE, save_random

    texts = [
        text for language in ("en", "de") for text in read_lines(job.data / "newstest2014" / f"newstest2014.{language}")
    ]
    save_random(kind, folder, texts, 8000, PUBLISHED_SHAPE, PUBLISHED_ROWS[kind])
