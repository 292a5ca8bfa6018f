"""Eole, the successor of OpenNMT-py, trained and scored on text that is cut into pieces for it."""

import json
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean, harmonic_mean
from typing import Any

from benchmarks import harness
from benchmarks.harness import read_lines, write_lines
from benchmarks.process import KEEP_FREED_MEMORY, Finished, in_subprocess, run

STEPS = 1000
CHECKPOINT_STEPS = 100
SIDES, VOCABULARY = ("train.src", "train.tgt"), "vocab.tsv"
_TRIAL_STEPS = 40
_BUCKET = 29_000  # pairs, which are sorted by length together: all of Multi30k
_VOCABULARY_PAIRS = 100_000
_LONGEST = 256  # pieces a side, as in Dragoman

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

# In "bsz: 1527/1662/104; 3510/3820 tok/s" each group starts with source, then target tokens.
REPORT = re.compile(r"bsz: *(\d+)/ *(\d+)/ *\d+; *\d+/ *(\d+) tok/s")


@dataclass(frozen=True)
class Speed:
    source_batch: float
    target_batch: float
    tokens_per_second: float


@dataclass(frozen=True)
class Checkpoint:
    folder: Path
    step: int
    seconds: float


@dataclass(frozen=True)
class Setting:
    """With `settings`, the defaults are the best of six by dev BLEU after 1,000 steps. A better one may exist.

    Normal initial weights gain 8 BLEU on Xavier's, no dropout 3 on a dropout of 0.1, and this peak rate 2 on twice
    as much. The cosine and the inverse square root schedules do alike. A length penalty of 1.5 adds only 0.1, so
    that stays at Eole's default.
    """

    d_model: int = SHAPE["d_model"]
    d_ff: int = SHAPE["d_ff"]
    dropout: float = SHAPE["dropout"]
    batch: int = 2048
    rate: float = 0.004
    rotary: bool = False  # positions, in place of the sinusoids
    gated: bool = False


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
        "embeddings": {
            "word_vec_size": setting.d_model,
            "position_encoding_type": "Rotary" if setting.rotary else "SinusoidalInterleaved",
            "normalize": setting.rotary,  # by the root of d_model, as it does anyway before adding sinusoids
        },
        # Its default. Eole 0.6.4 fails to fill this section in, and leaves an empty one out of a checkpoint.
        **({"rope_config": {"rotary_theta": 10_000}} if setting.rotary else {}),
        "mlp_activation_fn": "gated-gelu" if setting.gated else "relu",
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
        "bucket_size": _BUCKET,
        "num_workers": 0,
        "compute_dtype": "fp32",
        "self_attn_backend": "pytorch",
        # A statistic that is on by default and only costs time.
        "log_attention_entropy": False,
    }
    return {
        "seed": 1,
        "report_every": max(1, min(20, steps // 4)),
        "data": {"corpus": {"path_src": str(pieces / SIDES[0]), "path_tgt": str(pieces / SIDES[1])}},
        "src_vocab": str(pieces / VOCABULARY),
        "share_vocab": True,
        "model": model,
        "training": learning | running,
    }


def cut_multi30k(corpus: Path, folder: Path) -> None:
    sources = [corpus / "val.en", corpus / "test2016.en"]
    in_subprocess(write_pieces, harness.split_files(corpus, "train"), sources, folder / "pieces", SHAPE["vocab_size"])


def steps_a_second(eole: Path, folder: Path, setting: Setting) -> float:
    """Eole has no budget of time, so a short trial tells how many steps fit. Its start is not held against it."""
    _, speed = train(eole, folder, _TRIAL_STEPS, setting)
    return speed.tokens_per_second / speed.target_batch


def train(eole: Path, folder: Path, steps: int, setting: Setting) -> tuple[Finished, Speed]:
    """On the `pieces` in the folder. Its `model` is then this run's."""
    log = folder / f"train-{steps}.log"
    training = run(_train_command(eole, folder, settings(folder, steps, setting)), log, environment=KEEP_FREED_MEMORY)
    return training, read_speed(log.read_text(encoding="utf-8"))


def checkpoints_at(
    budgets: Sequence[float], eole: Path, folder: Path, setting: Setting, every: int
) -> list[Checkpoint]:
    """From one run, the first checkpoint after each of these numbers of seconds.

    The schedule is the inverse square root, which does not depend on the run's length. So a checkpoint is the model
    that a run of that length gives, as long as no pair comes twice and calls for dropout.
    """
    config, found = settings(folder, STEPS, setting), []
    training = config["training"]
    # Eole multiplies the rate by the paper's equation 3, whose peak this undoes.
    rate = training["learning_rate"] * (config["model"]["hidden_size"] * training["warmup_steps"]) ** 0.5
    training |= {"decay_method": "noam", "learning_rate": rate, "train_steps": 10**9, "save_checkpoint_steps": every}

    def is_over(seconds: float) -> bool:
        step = every * (len(found) + 1)
        if (folder / "model" / f"step_{step}" / "config.json").exists():  # which is written last
            found.append(Checkpoint(folder / "model" / f"step_{step}", step, seconds))
            return False  # it may still be open
        return bool(found) and found[-1].seconds >= max(budgets)

    run(_train_command(eole, folder, config), folder / "train.log", environment=KEEP_FREED_MEMORY, stop_when=is_over)
    return [next(each for each in found if each.seconds >= budget) for budget in budgets]


def _train_command(eole: Path, folder: Path, config: dict[str, Any]) -> list[object]:
    (folder / "settings.yaml").write_text(json.dumps(config, indent=2), encoding="utf-8")  # JSON is YAML
    return [eole, "train", "-config", folder / "settings.yaml"]


def read_speed(log: str) -> Speed:
    """Leaves out the first report, which includes start-up."""
    sources, targets, rates = zip(*(map(int, report) for report in REPORT.findall(log)[1:]), strict=True)
    return Speed(fmean(sources), fmean(targets), harmonic_mean(rates, weights=targets))


def translate(eole: Path, model: Path, source: Path, output: Path) -> list[str]:
    command = [eole, "predict", "-model_path", model, "-src", source, "-output", output, "-beam_size", 5]
    run(command, output.with_suffix(".log"), environment=KEEP_FREED_MEMORY)
    return [line.replace(" ", "").replace("▁", " ").strip() for line in read_lines(output)]


def multi30k_bleu(eole: Path, corpus: Path, folder: Path, split: str) -> float:
    outputs = translate(eole, folder / "model", folder / "pieces" / f"{split}.en", folder / f"{split}.de")
    return harness.bleu(outputs, read_lines(corpus / f"{split}.de"), "none")


def write_pieces(corpus: Sequence[Path], sources: Sequence[Path], out: Path, size: int) -> None:
    """Eole learns no subwords: learn one BPE model for both sides, and write them, the counts and other `sources`."""
    import sentencepiece

    out.mkdir(parents=True, exist_ok=True)
    sides = list(map(read_lines, corpus))
    with (out / "bpe.model").open("wb") as model:
        sentencepiece.SentencePieceTrainer.train(
            sentence_iterator=(line for side in sides for line in side[:_VOCABULARY_PAIRS]),
            model_writer=model,
            model_type="bpe",
            vocab_size=size,
            character_coverage=1.0,
            minloglevel=2,
        )
    bpe = sentencepiece.SentencePieceProcessor(model_file=str(out / "bpe.model"))
    for file in sources:
        write_lines(out / file.name, map(" ".join, bpe.encode(read_lines(file), out_type=str)))
    counts, pairs = Counter[str](), []
    for texts in zip(*sides, strict=True):
        source, target = (bpe.encode(text, out_type=str) for text in texts)
        if 0 < len(source) <= _LONGEST and 0 < len(target) <= _LONGEST:
            counts.update(source + target)
            pairs.append((" ".join(source), " ".join(target)))
    for name, side in zip(SIDES, zip(*pairs, strict=True), strict=True):
        write_lines(out / name, side)
    write_lines(out / VOCABULARY, (f"{piece}\t{count}" for piece, count in counts.most_common()))
