"""Measure Dragoman beside its peers on this machine. docs/benchmarks.md gives the method."""

import argparse
import os
import shutil
import sys
import time
import traceback
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from unittest import mock

from benchmarks import (
    checks,
    cleaning,
    fine_tuning,
    firefox,
    inference,
    marian,
    memory,
    memory_scale,
    model_file,
    multilingual,
    page,
    pretrained,
    real_corpora,
    real_text,
    review,
    scale,
    serving,
    tasks,
    terminology,
    training,
    whisper,
)
from benchmarks.harness import Cases, Job
from benchmarks.process import THREADS, in_subprocess
from benchmarks.results import PUBLISHED, Result, current_commit, describe_machine, package_version

AVX2 = {
    "DRAGOMAN_CPU": "avx2",
    "ATEN_CPU_CAPABILITY": "avx2",
    "MKL_ENABLE_INSTRUCTIONS": "AVX2",
    "ONEDNN_MAX_CPU_ISA": "AVX2",
}
"""Holds Dragoman and its peers to AVX2 on a CPU that has more."""

TUNING_PEERS = ("transformers", "PEFT")


@dataclass(frozen=True)
class Part:
    measure: Callable[[Job], Cases]
    corpus: str
    """Its folder within the data folder."""
    peers: tuple[str, ...] = ()
    environment: dict[str, str] = field(default_factory=dict)


# In the order in which they run: a part may reuse the model of an earlier one.
PARTS = {
    "multi30k": Part(training.multi30k, "multi30k/tok"),
    "speed": Part(training.equal_shape, "multi30k/tok", ("Eole", "pymarian")),
    "speed-avx2": Part(training.equal_shape, "multi30k/tok", ("Eole", "pymarian"), AVX2),
    "busy": Part(training.busy_machine, "multi30k/tok"),
    "eole": Part(training.time_to_bleu, "multi30k/tok", ("Eole",)),
    "record": Part(training.thirty_minutes, "multi30k/tok"),
    "budgets": Part(training.budgets, "multi30k/tok", ("Eole",)),
    "europarl-short": Part(real_corpora.europarl(2, 5), "."),
    "europarl": Part(real_corpora.europarl(15), "."),
    "europarl-hour": Part(real_corpora.europarl(60), "."),
    "europarl-eole": Part(real_corpora.europarl_eole, ".", ("Eole",)),
    "recipe": Part(real_corpora.recipe, "."),
    "help": Part(real_corpora.help_pages, "."),
    "cleaning": Part(cleaning.rules, "."),
    "cleaning-gain": Part(cleaning.gain, "."),
    "wixarika": Part(training.wixarika, "americasnlp-es-hch"),
    "monolingual": Part(training.back_translation, "multi30k/tok"),
    "scale": Part(scale.tatoeba, "tatoeba-fra-eng"),
    "large": Part(scale.generated, "."),
    "wmt14": Part(scale.wmt14_recipe, "."),
    "chinese": Part(training.chinese, "tatoeba-cmn-eng"),
    "raw": Part(training.raw, "multi30k/raw"),
    "engine": Part(inference.beside_ctranslate2, ".", ("CTranslate2", "transformers")),
    "text": Part(real_text.real_text, "multi30k/raw"),
    "terminology": Part(terminology.terminology, "."),
    "checks": Part(checks.checks, "."),
    "tuning": Part(fine_tuning.dragoman_defaults, ".", TUNING_PEERS),
    "tuning-trainer": Part(fine_tuning.peer("Seq2SeqTrainer", "full"), ".", TUNING_PEERS),
    "tuning-peft": Part(fine_tuning.peer("Seq2SeqTrainer, PEFT's LoRA", "lora"), ".", TUNING_PEERS),
    "tuning-memory": Part(fine_tuning.large_model, "."),
    "memory": Part(memory.with_memory, "libreoffice-help-en-de"),
    "store": Part(memory_scale.million, "europarl"),
    "review": Part(review.review, "."),
    "server": Part(serving.beside_fastapi, "multi30k/tok", ("CTranslate2", "FastAPI")),
    "profile": Part(training.profile, "."),
    "imports": Part(pretrained.import_parity, "newstest2014", ("transformers",)),
    "marian": Part(marian.beside_marian, ".", ("pymarian", "fxtranslate")),
    "firefox": Part(firefox.beside_firefox, ".", ("pymarian", "fxtranslate")),
    "multilingual": Part(multilingual.beside_transformers, ".", ("transformers",)),
    "multilingual-shapes": Part(multilingual.published_shapes, ".", ("transformers",)),
    "export": Part(pretrained.export_parity, ".", ("CTranslate2", "transformers")),
    "file": Part(model_file.t5_small, "newstest2014", ("CTranslate2",)),
    "g2p": Part(tasks.g2p, "g2p"),
    "babi": Part(tasks.babi, "babi"),
    "xquad": Part(tasks.xquad, "xquad"),
    "scitldr": Part(tasks.scitldr, "scitldr"),
    "speech": Part(tasks.speech, "spoken-digits"),
    "whisper": Part(whisper.beside_faster_whisper, "debian-speech", ("faster-whisper", "CTranslate2")),
    "whisper-tuning": Part(whisper.fine_tuning, "debian-speech"),
}


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    runs = Path(__file__).parent / "runs" / time.strftime("%Y%m%d-%H%M%S")
    parser.add_argument("data", type=Path, help="the folder that holds the corpora")
    parser.add_argument("--eole", type=Path, help="Eole's executable; without it, the parts that need it are left out")
    parser.add_argument("--only", action="append", choices=PARTS, help="run this part alone; may be repeated")
    parser.add_argument("--publish", action="store_true", help="make each result the current one, in the docs too")
    parser.add_argument("--cpu", metavar="NAME", help="the CPU's name in the docs, where its own says too little")
    parser.add_argument("--out", type=Path, default=runs, help="a new folder for results, models and logs")
    parser.add_argument("--fraction", type=float, default=1, help="spend this share of each budget, as a trial")
    arguments = parser.parse_args()

    wanted = arguments.only or [name for name, part in PARTS.items() if arguments.eole or "Eole" not in part.peers]
    arguments.only = [name for name in PARTS if name in wanted]
    if any("Eole" in PARTS[name].peers for name in wanted):
        if not (eole := arguments.eole and shutil.which(arguments.eole)):
            parser.error("--eole must name Eole's executable, such as eole-venv/bin/eole")
        arguments.eole = Path(eole)
    if not 0 < arguments.fraction <= 1:
        parser.error("--fraction must be above 0 and at most 1")
    if arguments.publish and arguments.fraction < 1:
        parser.error("the figures of a trial mean nothing; leave out --publish or --fraction")
    if arguments.out.exists():
        parser.error(f"{arguments.out} exists already; give --out a new folder")
    for name in arguments.only:
        if not (corpus := arguments.data / PARTS[name].corpus).is_dir():
            parser.error(f"there is no folder {corpus}; docs/benchmarks.md shows the layout of the data")
    return arguments


def run_part(part: Part, job: Job, cpu: str | None) -> Result:
    """The figures go to result.json as they come, so that a part that fails leaves those that it had."""
    with mock.patch.dict(os.environ, part.environment, OMP_NUM_THREADS=str(THREADS)):
        own_name, kernels = in_subprocess(describe_machine)
        versions = {"PyTorch": package_version("torch").partition("+")[0]}
        versions |= {peer: package_version(peer, job.eole if peer == "Eole" else None) for peer in part.peers}
        result = Result(cpu or own_name, kernels, time.strftime("%Y-%m-%d"), current_commit(), versions)
        if job.fraction < 1:
            result.note = f"A trial with {job.fraction:g} of each budget: these figures mean nothing."
        for case, figures in part.measure(job):
            result.cases.setdefault(case, {}).update(figures)
            result.save(job.out / "result.json")
    return result


def main() -> int:
    arguments = parse_arguments()
    out, failed = arguments.out.resolve(), []
    for name in arguments.only:
        part = PARTS[name]
        job = Job(arguments.data / part.corpus, out / name, arguments.eole, arguments.fraction)
        job.out.mkdir(parents=True)
        try:
            result = run_part(part, job, arguments.cpu)
        except Exception:  # the other parts still run
            traceback.print_exc()
            failed.append(name)
            continue
        print(page.render_part(name, result), end="\n\n", flush=True)
        if arguments.publish:
            result.save(PUBLISHED / f"{name}.json")
            in_subprocess(page.publish)
    print(f"Results, models and logs are in {out}.", file=sys.stderr)
    if failed:
        print(f"These parts failed: {', '.join(failed)}.", file=sys.stderr)
        return 1
    return 0


if __name__ == "__main__":
    sys.exit(main())
