"""Train and score Eole, the peer, at the best settings found for it."""

import json
import re
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean, harmonic_mean
from typing import Any

from sacrebleu import BLEU

from benchmarks.pieces import join_pieces, lines_of, write_pieces
from benchmarks.process import Finished, run

STEPS = 1000
_TRIAL_STEPS = 40

SHAPE = {
    "vocab_size": 4000,
    "d_model": 128,
    "d_ff": 384,
    "heads": 4,
    "encoder_layers": 3,
    "decoder_layers": 2,
    "dropout": 0.0,
}
"""The model that both sides train, under Dragoman's names."""

# Dragoman tells glibc to keep freed tensors for the next step. Eole does not, so do it on its behalf.
KEEP_MEMORY = {"MALLOC_MMAP_MAX_": "0", "MALLOC_TRIM_THRESHOLD_": str(2**32)}

# In "bsz: 1527/1662/104; 3510/3820 tok/s" each group starts with source, then target tokens.
REPORT = re.compile(r"bsz: *(\d+)/ *(\d+)/ *\d+; *\d+/ *(\d+) tok/s")


@dataclass(frozen=True)
class Speed:
    source_batch: float
    target_batch: float
    tokens_per_second: float


@dataclass(frozen=True)
class Result:
    seconds: float
    dev_bleu: float


@dataclass(frozen=True)
class Setting:
    """The defaults are the best for 1,000 steps. docs/benchmarks.md lists those that lost to them."""

    d_model: int = SHAPE["d_model"]
    d_ff: int = SHAPE["d_ff"]
    dropout: float = SHAPE["dropout"]
    batch: int = 2048
    rate: float = 0.004


def settings(folder: Path, steps: int, setting: Setting) -> dict[str, Any]:
    """Eole's settings file."""
    pieces = folder / "pieces"
    model = {
        "architecture": "transformer",
        "hidden_size": setting.d_model,
        "transformer_ff": setting.d_ff,
        "heads": SHAPE["heads"],
        "encoder": {"layers": SHAPE["encoder_layers"]},
        "decoder": {"layers": SHAPE["decoder_layers"]},
        "embeddings": {"word_vec_size": setting.d_model, "position_encoding_type": "SinusoidalInterleaved"},
        "share_embeddings": True,
        "share_decoder_embeddings": True,
    }
    learning = {
        "optim": "adamw",
        "adam_beta2": 0.98,
        "decay_method": "cosine",
        "learning_rate": setting.rate,
        "warmup_steps": steps * 3 // 10,
        "max_grad_norm": 0,
        "param_init_method": "normal",
        "param_init": 0.05,
        "dropout": [setting.dropout],
        "attention_dropout": [0.0],
        "label_smoothing": 0.1,
        "normalization": "tokens",
    }
    running = {
        "model_path": str(folder / "model"),
        "train_steps": steps,
        "save_checkpoint_steps": steps,
        "batch_type": "tokens",
        "batch_size": setting.batch,
        "bucket_size": len(lines_of(pieces / "train.en")),
        "num_workers": 0,
        "compute_dtype": "fp32",
        "self_attn_backend": "pytorch",
        # A statistic that is on by default and only costs time.
        "log_attention_entropy": False,
    }
    return {
        "seed": 1,
        "report_every": max(1, min(20, steps // 4)),
        "data": {"multi30k": {"path_src": str(pieces / "train.en"), "path_tgt": str(pieces / "train.de")}},
        "src_vocab": str(pieces / "vocab.tsv"),
        "share_vocab": True,
        "model": model,
        "training": learning | running,
    }


def measure(eole: Path, corpus: Path, folder: Path, steps: int, setting: Setting) -> Result:
    """Train on tokenised Multi30k, English to German, and translate its dev set."""
    training, _ = train(eole, corpus, folder, steps, setting)
    return Result(training.seconds, bleu(eole, corpus, folder, "val"))


def steps_in(seconds: float, eole: Path, corpus: Path, folder: Path, setting: Setting) -> int:
    """Eole has no budget of time, so a short trial tells how many steps fit. Its start is not held against it."""
    _, speed = train(eole, corpus, folder, _TRIAL_STEPS, setting)
    return max(2, round(seconds * speed.tokens_per_second / speed.target_batch))


def train(eole: Path, corpus: Path, folder: Path, steps: int, setting: Setting) -> tuple[Finished, Speed]:
    write_pieces(corpus, folder / "pieces", int(SHAPE["vocab_size"]))
    config, log = folder / "settings.yaml", folder / "train.log"
    config.write_text(json.dumps(settings(folder, steps, setting), indent=2), encoding="utf-8")  # JSON is YAML
    training = run([eole, "train", "-config", config], log, environment=KEEP_MEMORY)
    return training, read_speed(log.read_text(encoding="utf-8"))


def read_speed(log: str) -> Speed:
    """Leaves out the first report, which includes start-up."""
    sources, targets, rates = zip(*(map(int, report) for report in REPORT.findall(log)[1:]), strict=True)
    return Speed(fmean(sources), fmean(targets), harmonic_mean(rates, weights=targets))


def bleu(eole: Path, corpus: Path, folder: Path, split: str) -> float:
    source, output = folder / "pieces" / f"{split}.en", folder / f"{split}.de"
    command = [eole, "predict", "-model_path", folder / "model", "-src", source, "-output", output]
    run([*command, "-beam_size", 5], folder / f"{split}.log", environment=KEEP_MEMORY)
    hypotheses = [join_pieces(line) for line in lines_of(output)]
    references = lines_of(corpus / f"{split}.de")
    return BLEU(tokenize="none", force=True).corpus_score(hypotheses, [references]).score
