"""Inference: the native engine's throughput, latency, start-up and memory beside CTranslate2 and transformers."""

import compileall
import itertools
import sys
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path
from statistics import fmean, median
from typing import Any

import dragoman
from benchmarks import harness
from benchmarks.harness import DRAGOMAN, T5, TO_GERMAN, Cases, Figures, Job, read_lines, split_files, write_lines
from benchmarks.peers import ctranslate2
from benchmarks.peers.vocabulary_map import VocabularyMaps
from benchmarks.process import THREADS, in_subprocess, run, run_small
from benchmarks.worker import Worker

THREADINGS = [{"inter": THREADS, "intra": 1}, {"inter": 1, "intra": THREADS}]
SWITCHES = {"CT2_FORCE_CPU_ISA": ["AVX512"], "CT2_USE_MKL": ["0", "1"], "CT2_USE_EXPERIMENTAL_PACKED_GEMM": ["1"]}
MAP_SIZES = [(200, 10), (500, 20), (1000, 50), (2000, 100), (4000, 200), (8000, 400)]
"""The pieces that any sentence may write, and those that each source piece lists."""
MIN_UNCHANGED = 0.95  # of the greedy outputs, under a vocabulary map

Settings = dict[str, Any]
"""CTranslate2's `environment`, its `inter` and `intra` threads, its `batch`, and whether it uses its `vmap`."""


@dataclass
class Tuner:
    """Finds CTranslate2's fastest settings for some requests, one setting at a time."""

    exported: Path
    prefix: str
    requests: list[list[str]]
    beam: int
    repeats: int
    _known: dict[str, float] = field(default_factory=dict)

    def best_switches(self) -> dict[str, str]:
        best = {"environment": {}, **THREADINGS[0], "batch": ctranslate2.BATCH}
        for name, values in SWITCHES.items():
            if values != ["AVX512"] or "avx512f" in Path("/proc/cpuinfo").read_text():
                choices = [best | {"environment": best["environment"] | {name: value}} for value in values]
                best = min([best, *choices], key=self._seconds)
        return best["environment"]

    def best_settings(self, switches: dict[str, str], may_map: bool = False) -> Settings:
        choices = ({"environment": switches, **threads, "batch": ctranslate2.BATCH} for threads in THREADINGS)
        best = min(choices, key=self._seconds)
        if may_map:
            best = min(best, best | {"vmap": True}, key=self._seconds)
        while len(self.requests) == 1:  # in bulk, halve or double the batch for as long as that helps
            sizes = best["batch"], max(1, best["batch"] // 2), min(512, best["batch"] * 2)
            if (better := min((best | {"batch": size} for size in sizes), key=self._seconds)) == best:
                break
            best = better
        return best

    def _seconds(self, settings: Settings) -> float:
        if str(settings) not in self._known:
            with Worker("ctranslate2", self.exported, prefix=self.prefix, **settings) as peer:
                runs = [sum(peer.run(self.requests, self.beam)["seconds"]) for _ in range(self.repeats)]
            self._known[str(settings)] = min(runs)
        return self._known[str(settings)]


@dataclass(frozen=True)
class Workload:
    model: Path
    prefix: str
    beam: int
    sources: list[str]
    references: list[str]
    tokenize: str
    timed: list[str]  # the first of the sources
    tuning: list[str]  # other lines, on which the peer's settings are chosen
    pairs: tuple[list[str], list[str]]  # yet others, from which its vocabulary map is made
    rounds: int

    @property
    def exported(self) -> Path:
        return self.model.with_suffix(".ct2")

    def tuner(self, requests: list[list[str]], beam: int) -> Tuner:
        return Tuner(self.exported, self.prefix, requests, beam, self.rounds // 3)

    def peer(self, settings: Settings) -> Worker:
        return Worker("ctranslate2", self.exported, prefix=self.prefix, **settings)

    def bleu(self, outputs: list[str]) -> float:
        return harness.bleu(outputs, self.references, self.tokenize)


def beside_ctranslate2(job: Job) -> Cases:
    captions, small = job.data / "multi30k" / "tok", job.out / "Multi30k"
    harness.reuse_or_train(job, "multi30k/model", captions, small, 5)
    in_subprocess(ctranslate2.export, small, small.with_suffix(".ct2"))
    sources, references = (read_lines(path)[: job.count(1000)] for path in split_files(captions, "test2016"))
    tuning = read_lines(captions / "val.en")[: job.count(1000)]
    pairs = read_lines(captions / "train.en"), read_lines(captions / "train.de")
    yield from _measure(Workload(small, "", 5, sources, references, "none", sources, tuning, pairs, rounds=9))
    yield from _long_files(job, small, pairs[0])

    t5, count = job.out / "t5-small", job.count(256)
    harness.import_model(t5, T5, "--prefix", TO_GERMAN)
    in_subprocess(export_t5, t5)
    news, german = map(read_lines, split_files(job.data / "newstest2014", "newstest2014"))
    sources, references = news[: 2 * count], german[: 2 * count]
    timed, tuning, pairs = news[:count], news[-count:], (news[2 * count : -count], german[2 * count : -count])
    yield from _measure(Workload(t5, TO_GERMAN, 4, sources, references, "13a", timed, tuning, pairs, rounds=3))


def export_t5(model: Path) -> None:
    """With T5's own SentencePiece model, which loads sooner than the tokenizer that is exported."""
    from huggingface_hub import hf_hub_download

    ctranslate2.export(model, model.with_suffix(".ct2"), Path(hf_hub_download(T5, "spiece.model")))


def _measure(work: Workload) -> Cases:
    hugging_face = work.model.with_suffix(".hf")
    check = write_lines(work.model.with_suffix(".txt"), work.sources[:2])
    command = [*DRAGOMAN, "export", work.model, "--to", "huggingface", "--out", hugging_face, "--check", check]
    run(command, work.model.with_suffix(".export.log"))
    switches = work.tuner([work.tuning[: len(work.timed) // 4 + 1]], 1).best_switches()
    map_size = _write_vocabulary_map(work, switches)
    singles = [[line] for line in work.tuning[: len(work.tuning) // 40 + 1]]
    with (
        Worker("dragoman", work.model, verbatim=True) as ours,
        Worker("dragoman", work.model, verbatim=True, precision="float32") as float32,
        Worker("transformers", hugging_face, prefix=work.prefix, threads=THREADS, batch=32) as transformers,
    ):
        for beam, search in ((1, "greedy"), (work.beam, f"beam {work.beam}")):
            case = f"{work.model.name}, {search}"
            tuner = work.tuner([work.tuning], beam)
            in_bulk, unmapped = tuner.best_settings(switches, bool(map_size)), tuner.best_settings(switches)
            yield case, _throughput(work, ours, beam, in_bulk, unmapped)
            yield case, {"vocabulary_map": map_size if "vmap" in in_bulk else "none"}
            for_one = work.tuner(singles, beam).best_settings(switches, bool(map_size))
            yield case, _latency(work, ours, beam, for_one)
            some = [work.timed[: len(work.timed) // 4 + 1]]
            seconds, peer_seconds = (side.run(some, beam)["seconds"][0] for side in (ours, transformers))
            yield case, {"transformers_speedup": peer_seconds / seconds}
            yield case, {"float32_bleu": work.bleu(float32.run([work.sources], beam)["outputs"])}
    yield f"{work.model.name}, greedy", {"screened_changes": in_subprocess(_changed_by_screening, work)}
    yield from _commands(work, for_one)


def _changed_by_screening(work: Workload) -> int:
    """Sampling multiplies the whole output layer, and from one token alone it is a greedy search."""
    model = dragoman.load(work.model, threads=THREADS).quiet()
    searches = {"beam": 1}, {"sample": True, "top_k": 1}
    return sum(map(str.__ne__, *(model.translate(work.sources, verbatim=True, **search) for search in searches)))


def _write_vocabulary_map(work: Workload, switches: dict[str, str]) -> str | None:
    """The smallest that changes few translations, if there is one. Returns its size."""

    def outputs(vmap: bool) -> list[str]:
        with work.peer({"environment": switches, **THREADINGS[0], "vmap": vmap}) as peer:
            return peer.run([work.tuning], 1)["outputs"]

    maps, wanted = VocabularyMaps(work.exported, *work.pairs), outputs(False)
    for commonest, each in MAP_SIZES:
        maps.write(commonest, each)
        if fmean(map(str.__eq__, outputs(True), wanted)) >= MIN_UNCHANGED:
            return f"{commonest:,} + {each}"
    return None


def _throughput(work: Workload, ours: Worker, beam: int, settings: Settings, unmapped: Settings) -> Figures:
    """`settings` are the peer's best, and `unmapped` its best without a vocabulary map."""
    with ExitStack() as stack:
        sides = [ours, peer := stack.enter_context(work.peer(settings))]
        if unmapped != settings:
            sides.append(stack.enter_context(work.peer(unmapped)))
        turns = [[side.run([work.timed], beam) for side in sides] for _ in range(work.rounds)]
        untimed = [work.sources[len(work.timed) :]] if len(work.sources) > len(work.timed) else []
        rest, peer_rest = (side.run(untimed, beam)["outputs"] for side in (ours, peer))
    answers, peer_answers, *_ = by_side = list(zip(*turns, strict=True))
    seconds, peer_seconds, *_ = medians = [median(answer["seconds"][0] for answer in side) for side in by_side]
    _, rows, logits = answers[0]["counts"]
    peak = max(answer["peak"] for answer in answers)
    return {
        "sentences_per_second": len(work.timed) / seconds,
        "peer_sentences_per_second": len(work.timed) / peer_seconds,
        "speedup": peer_seconds / seconds,
        "unmapped_speedup": medians[-1] / seconds,
        "share_of_logits": 100 * logits / rows / answers[0]["output_tokens"],
        "share_of_peak": 100 * _multiply_adds(work.model, answers[0]) / seconds / peak,
        "lines": len(work.sources),
        "bleu": work.bleu(answers[0]["outputs"] + rest),
        "peer_bleu": work.bleu(peer_answers[0]["outputs"] + peer_rest),
        "settings": str(settings),
        "unmapped_settings": str(unmapped),
    }


def _multiply_adds(model: Path, answer: dict[str, Any]) -> float:
    """Of weights and inputs, without padding, attention or screening."""
    shape = harness.read_config(model)["model"]
    d_model = shape["d_model"]
    projection = d_model * (shape["d_k"] * shape["heads"] if shape["d_k"] else d_model)
    feed_forward = (3 if shape["gated"] else 2) * d_model * shape["d_ff"]
    per_source = shape["encoder_layers"] * (4 * projection + feed_forward) + shape["decoder_layers"] * 2 * projection
    per_target = shape["decoder_layers"] * (6 * projection + feed_forward)
    source_tokens, target_tokens, logits = answer["counts"]
    return source_tokens * per_source + target_tokens * per_target + logits * d_model


def _latency(work: Workload, ours: Worker, beam: int, settings: Settings) -> Figures:
    requests = [[line] for line in work.timed[: len(work.timed) // 10 + 1]]
    with work.peer(settings) as peer:
        turns = [[side.run(requests[turn::4], beam)["seconds"] for side in (ours, peer)] for turn in range(4)]
    ms, peer_ms = (1000 * median(itertools.chain(*side)) for side in zip(*turns, strict=True))
    return {"ms": ms, "peer_ms": peer_ms, "latency_speedup": peer_ms / ms, "latency_settings": str(settings)}


def _commands(work: Workload, for_one: Settings) -> Cases:
    """A whole command, from starting Python to its exit."""
    (work.exported / "vmap.txt").unlink()  # which the peer would take time to read
    compileall.compile_dir(dragoman.__path__[0], quiet=2)  # as pip has done for the peer, but not when editable
    log, file = work.model.with_suffix(".command.log"), work.model.with_suffix(".txt")
    ours = [*DRAGOMAN, "translate", work.model, file, "--verbatim", "--beam", work.beam, "--threads", THREADS]
    peer = [sys.executable, "-m", ctranslate2.__name__, "translate", work.exported, work.prefix, work.beam]
    names, switches = (f"{work.model.name}, Dragoman", f"{work.model.name}, CTranslate2"), for_one["environment"]

    write_lines(file, work.sources[:1])
    commands = ours, [*peer, for_one["inter"], for_one["intra"], file]
    turns = [[run_small(command, log, switches) for command in commands] for _ in range(7)]
    for name, runs in zip(names, zip(*turns, strict=True), strict=True):
        yield name, {"one_line_seconds": median(done.seconds for done in runs), "one_line_mb": runs[0].peak_mb}

    write_lines(file, lines := work.timed[: len(work.timed) // 2])
    for name, command in zip(names, (ours, [*peer, THREADS, 1, file]), strict=True):
        yield name, {"bulk_lines": len(lines), "bulk_mb": run_small(command, log, switches).peak_mb}


def _long_files(job: Job, model: Path, lines: list[str]) -> Cases:
    """A repeated line is further away than translations are remembered, so none is spared."""
    for count in (job.count(10_000), job.count(100_000)):
        file = write_lines(job.out / f"long-{count}.txt", itertools.islice(itertools.cycle(lines[:10_000]), count))
        command = [*DRAGOMAN, "translate", model, file, "--beam", 1, "--threads", THREADS]
        done = run_small([*command, "-o", file.with_suffix(".de")], file.with_suffix(".log"))
        yield f"{count:,} lines", {"file_seconds": done.seconds, "file_mb": done.peak_mb}
