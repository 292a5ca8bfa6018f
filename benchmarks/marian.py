"""Marian's own files: the outputs of imported models beside those of Marian itself, and of a port of Firefox's engine.

No published model is needed. A student of Firefox's tiny shape is trained here and written in Marian's layout, and
Marian's own trainer makes small models with the options that it lacks.
"""

import shutil
import time
from pathlib import Path
from typing import Any

import numpy as np

import dragoman
from benchmarks import harness
from benchmarks.harness import Cases, Figures, Job, read_lines, split_files, write_lines
from benchmarks.marian_files import FIREFOX_OPTIONS, with_options, write_bin
from benchmarks.peers import fxtranslate, marian
from benchmarks.peers.vocabulary_map import Cooccurrences
from benchmarks.process import THREADS, in_subprocess, run

PIECES = 32_000
TINY = {"d_model": 256, "d_ff": 1536, "heads": 8, "encoder_layers": 6, "decoder_layers": 2}
STUDENT = TINY | {"decoder": "ssru", "sinusoids": "tensor2tensor", "norm_epsilon": 1e-6, "vocab_size": 8000}
NO_AUGMENTATION = {"word_dropout": 0, "both_ways": 0, "stand_ins": 0, "copying": 0}
RECIPE = {"batch_tokens": 1000, "validations": 1, "dropout": 0, **NO_AUGMENTATION}

SMALL = "--type transformer --dim-emb 32 --transformer-dim-ffn 48 --transformer-heads 4 --enc-depth 2 --dec-depth 2"
SSRU = "--transformer-decoder-autoreg rnn --dec-cell ssru"
PRE_NORM = "--transformer-preprocess n --transformer-postprocess da --transformer-postprocess-top n"
VARIANTS = {
    "OPUS-MT's options": "--tied-embeddings-all --transformer-ffn-activation swish",
    "Two vocabularies, SSRU, tied layers": f"--tied-embeddings {SSRU} --transformer-tied-layers 1 1",
    "Two vocabularies, pre-norm, GELU, nothing tied": f"{PRE_NORM} --transformer-ffn-activation gelu",
    "Pre-norm, SSRU, no output bias": f"--tied-embeddings-src {PRE_NORM} {SSRU} --output-omit-bias",
}


def beside_marian(job: Job) -> Cases:
    captions = job.data / "multi30k" / "raw"
    yield from compare_student(student(job), captions, job.count(300))
    yield from compare_variants(job.out, captions, job.count(100))


def student(job: Job) -> Path:
    """The folder of its files, which the parts of a run share."""
    captions, files = job.data / "multi30k" / "raw", job.out.parent / "student"
    if not (files / "lex.bin").exists():  # which is written last
        shutil.rmtree(files, ignore_errors=True)
        in_subprocess(train_student, captions, job.out / "trained", job.count(300), THREADS)
        in_subprocess(write_student, job.out / "trained", captions, files)
    return files


def compare_student(files: Path, captions: Path, count: int) -> Cases:
    sources, references = (read_lines(side)[:count] for side in split_files(captions, "test2016"))
    text = write_lines(files / "test.txt", sources)
    vocabs = "--vocabs", files / "vocab.spm", files / "vocab.spm"
    for name, file, shortlist in (
        ("`.npz`", "model.npz", False),
        ("`.bin` in float32, with the shortlist", "float32.bin", True),
        ("`.bin` in Marian's int8", "intgemm8.bin", False),
    ):
        # With 0, Marian skips a check that fails wherever the last piece has an empty list.
        options = ["--shortlist", files / "lex.bin", 0] if shortlist else []
        greedy = "--beam-size", 1, "--mini-batch", 1, "--max-length-factor", 3
        wanted = _marian(files, "decode", "--models", files / file, *vocabs, "--input", text, *greedy, *options)
        yield f"{name}, beside Marian", in_subprocess(_compare, files / file, shortlist, sources, wanted, references)
    for shortlist in (False, True):
        wanted = in_subprocess(_fxtranslate, files, shortlist, sources)
        figures = in_subprocess(_compare, files / "bergamot.bin", shortlist, sources, wanted, references)
        yield f"`.bin` in Firefox's int8{', with the shortlist' if shortlist else ''}, beside fxtranslate", figures


def _compare(file: Path, shortlist: bool, sources: list[str], wanted: list[str], references: list[str]) -> Figures:
    out = file.with_name(f"{file.stem}-{'shortlist' if shortlist else 'full'}")
    dragoman.import_model(file, out=out, langs=("en", "de"), shortlist=shortlist)
    found = [
        dragoman.load(out, **options).quiet().hypotheses(sources, verbatim=True)
        for options in ({"engine": "torch"}, {"precision": "float32"})
    ]

    def agree(ours: Any, theirs: str) -> bool:
        """Each program has its own cap for an output that runs on."""
        is_cut = ours.hypotheses[0].capped and theirs and (ours.text.startswith(theirs) or theirs.startswith(ours.text))
        return ours.text == theirs or bool(is_cut)

    same = min(sum(map(agree, outputs, wanted)) for outputs in found)
    texts = [translation.text for translation in found[0]]
    scores = {"bleu": harness.bleu(texts, references), "peer_bleu": harness.bleu(wanted, references)}
    return {"lines": len(sources), "same": same} | scores


def _fxtranslate(files: Path, shortlist: bool, sources: list[str]) -> list[str]:
    return list(map(fxtranslate.open_translator(files, shortlist).translate, sources))


def compare_variants(out: Path, captions: Path, count: int) -> Cases:
    """They translate nothing after so few updates, so the log-probabilities of the references are compared."""
    corpus = [write_lines(out / side.name, read_lines(side)[:count]) for side in split_files(captions, "val")]
    in_subprocess(_learn_vocabularies, captions, out)
    for number, (name, options) in enumerate(VARIANTS.items()):
        (files := out / f"variant-{number}").mkdir()
        names = ["srcvocab.spm", "trgvocab.spm"] if name.startswith("Two") else ["vocab.spm"] * 2
        data = "--train-sets", *corpus, "--vocabs", *(shutil.copy(out / each, files) for each in names)
        training = "--after", "20u", "--learn-rate", 0.01, "--mini-batch", 8, "--seed", 1, "--shuffle", "none"
        _marian(files, "train", "--model", files / "model.npz", *data, *training, *SMALL.split(), *options.split())
        wanted = list(map(float, _marian(files, "score", "--model", files / "model.npz", *data)))
        yield f"{name}, beside Marian", in_subprocess(_compare_scores, files, corpus, wanted)


def _compare_scores(files: Path, corpus: list[Path], wanted: list[float]) -> Figures:
    from dragoman.text.tokenizer import EOS

    dragoman.import_model(files / "model.npz", out=files / "imported")
    error = 0.0
    for options in ({"engine": "torch"}, {"precision": "float32"}):
        model, (sources, targets) = dragoman.load(files / "imported", **options), map(read_lines, corpus)
        sides = model.tokenizer.encode(sources), model.tokenizer.encode_targets(targets)
        found = model.engine.score(*([(*ids, EOS) for ids in side] for side in sides))
        error = max(error, *(abs(ours / theirs - 1) for ours, theirs in zip(found, wanted, strict=True)))
    return {"lines": len(wanted), "score_error": error}


def _learn_vocabularies(captions: Path, out: Path) -> None:
    from sentencepiece import SentencePieceTrainer

    source, target = map(read_lines, split_files(captions, "val"))
    for name, lines, size in (("vocab", source + target, 800), ("srcvocab", source, 600), ("trgvocab", target, 700)):
        with (out / f"{name}.spm").open("wb") as file:
            specials = {"eos_id": 0, "unk_id": 1, "bos_id": -1, "byte_fallback": True, "minloglevel": 2}
            SentencePieceTrainer.train(sentence_iterator=iter(lines), model_writer=file, vocab_size=size, **specials)


def _marian(folder: Path, command: str, *arguments: object) -> list[str]:
    threads = [] if command == "convert" else ["--cpu-threads", 1, "--workspace", 256, "--quiet"]
    log = folder / f"{command}-{time.monotonic_ns()}.log"
    return run([*marian.COMMAND, command, *arguments, *threads], log).stdout.splitlines()


def train_student(captions: Path, out: Path, steps: int, threads: int) -> None:
    dev = [
        write_lines(out.with_name(f"dev{side.suffix}"), read_lines(side)[:100]) for side in split_files(captions, "val")
    ]
    options = {"steps": steps, "settings": STUDENT | RECIPE, "threads": threads, "model": _startless}
    dragoman.train(*split_files(captions, "train"), dev=dev, out=out, **options)


def _startless(settings: Any) -> Any:
    """Marian's decoder starts from zeros, where ours has a token."""
    from dragoman.nn import Transformer
    from dragoman.text.tokenizer import BOS

    model = Transformer(settings)
    model.target_embedding.register_forward_hook(lambda _, inputs, vectors: vectors * (inputs[0] != BOS)[..., None])
    return model


def write_student(trained: Path, captions: Path, out: Path) -> None:
    """One of our models as Marian's files. Marian's own converter makes all that it can."""
    from dragoman.interop.families.marian import sines_first
    from dragoman.interop.marian.network import layer_weights
    from dragoman.text.tokenizer import BOS, EOS, UNK

    out.mkdir()
    model = dragoman.load(trained, model=_startless)
    weights = {name: tensor.numpy() for name, tensor in model.engine.model.tensors().items()}
    weights = sines_first(model.config.model, weights)
    order = [EOS, UNK, *(token for token in range(len(model.tokenizer)) if token not in (UNK, BOS, EOS))]
    _write_vocabulary(model.tokenizer, captions, order, out / "vocab.spm")
    table, bias = np.zeros((PIECES, TINY["d_model"]), np.float32), np.full((1, PIECES), -30, np.float32)
    table[: len(order)] = weights["source_embedding.weight"][order]
    bias[0, : len(order)] = np.where(weights["generator.allowed"], weights["generator.bias"], -30)[order]
    arrays, matrices = {"Wemb": table, "decoder_ff_logit_out_b": bias}, {"Wemb": "generator", "none": "generator"}
    for ours, theirs, shape in layer_weights(model.config.model, None):
        arrays[theirs] = np.ascontiguousarray(np.atleast_2d(weights[ours].T))
        if len(shape) == 2:
            matrices[theirs] = ours.removesuffix(".weight")
    shape = {"dim-emb": 256, "transformer-dim-ffn": 1536, "transformer-heads": 8, "enc-depth": 6, "dec-depth": 2}
    arrays = with_options(arrays, FIREFOX_OPTIONS | shape | {"dim-vocabs": [PIECES, PIECES]})
    np.savez(out / "model.npz", **arrays)
    write_bin(out / "bergamot.bin", arrays | _activation_scales(model, captions, matrices), int8=True)
    for kind in ("float32", "intgemm8"):
        _marian(out, "convert", "--from", out / "model.npz", "--to", out / f"{kind}.bin", "--gemm-type", kind)
    table, vocabs = _write_lexical_table(captions, out), ("--vocabs", out / "vocab.spm", out / "vocab.spm")
    _marian(out, "convert", "--shortlist", table, 50, 50, 0, "--dump-shortlist", out / "lex.bin", *vocabs)


def _write_vocabulary(tokenizer: Any, captions: Path, order: list[int], path: Path) -> None:
    """As a unigram model, like Firefox's; in Marian's order; and filled up with pieces that no text has."""
    from sentencepiece.sentencepiece_model_pb2 import ModelProto

    ours, theirs = ModelProto.FromString(tokenizer.proto), ModelProto.FromString(tokenizer.proto)
    texts = [line for side in split_files(captions, "train") for line in read_lines(side)]
    counts = np.bincount(np.concatenate(tokenizer.encode(texts)).astype(int), minlength=len(tokenizer)) + 0.1
    for piece, count in zip(ours.pieces, counts, strict=True):
        piece.score = np.log(count / counts.sum()) if piece.type == piece.NORMAL else 0
    theirs.trainer_spec.model_type = theirs.trainer_spec.UNIGRAM
    del theirs.pieces[:]
    theirs.pieces.extend(ours.pieces[token] for token in order)
    for row in range(len(order), PIECES):
        theirs.pieces.add(piece=chr(0xF0000 + row), score=-20)
    theirs.trainer_spec.eos_id, theirs.trainer_spec.unk_id, theirs.trainer_spec.bos_id = 0, 1, -1
    path.write_bytes(theirs.SerializeToString())


def _activation_scales(model: Any, captions: Path, matrices: dict[str, str]) -> dict[str, Any]:
    """Firefox's engine rounds each product's input by a fixed scale, which is found on a sample."""
    from dragoman.nn import Packed
    from dragoman.text.tokenizer import BOS, EOS

    network, largest = model.engine.model, {}
    for module in map(network.get_submodule, matrices.values()):
        module.register_forward_pre_hook(lambda module, inputs: largest.update({module: inputs[0].abs().max().item()}))
    sources, targets = (model.tokenizer.encode(read_lines(side)[:50]) for side in split_files(captions, "val"))
    network(Packed.of([[*ids, EOS] for ids in sources]), Packed.of([[BOS, *ids] for ids in targets]))
    scales = {theirs: 127 / largest[network.get_submodule(ours)] for theirs, ours in matrices.items()}
    return {f"{name}_QuantMultA": np.full((1, 1), scale, np.float32) for name, scale in scales.items()}


def _write_lexical_table(captions: Path, out: Path) -> Path:
    """How often two pieces meet, less for common ones, stands for an aligner's probability. Marian keeps the best."""
    counts = Cooccurrences(out / "vocab.spm", *map(read_lines, split_files(captions, "train")))
    met = ((source, target, n) for source, row in counts.together.items() for target, n in row.items() if n > 1)
    return write_lines(out / "lex.s2t", (f"{t} {s} {n / counts.of_target[t] ** 0.5}" for s, t, n in met))
