"""Training in several processes: they equal one, and they end together whatever befalls one of them."""

import json
import os
import signal
import socket
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import soundfile
import typer
from torch.distributed.run import get_args_parser

from dragoman import DragomanError
from dragoman.cli.app import app
from dragoman.training.checkpoint import CHECKPOINT, read_checkpoint
from dragoman.training.distributed import Launch
from dragoman.training.train import under_torchrun
from tests.audio.test_speech import PITCHES, tone
from tests.support.runs import TINY, corpus, no_pictures, out, records, train, write_pairs  # noqa: F401

# ruff: noqa: F811
RANK = str(Path(__file__).parents[1] / "support/rank.py")
TORCHRUN = [sys.executable, "-m", "torch.distributed.run"]
PLACE = {"TORCHELASTIC_RUN_ID": "test", "RANK": "3", "WORLD_SIZE": "4", "LOCAL_RANK": "1", "LOCAL_WORLD_SIZE": "2"}
STEADY = {"optimizer": "adam", "learning_rate": 0.002, "accumulation": 2}  # Muon would magnify the rounding


@pytest.fixture
def float32(monkeypatch):
    """The other kernels round to 16 bits, so a difference in the last bit of a weight may grow to one in the 15th."""
    monkeypatch.setenv("DRAGOMAN_CPU", "portable")


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return str(server.getsockname()[1])


def arguments(corpus, out, *more, settings=STEADY):
    assignments = [word for name, value in (TINY | settings).items() for word in ("--set", f"{name}={value}")]
    return ["train", corpus, "--out", out, *assignments, *more]


def together(*starts, frozen=None):
    """Run each (command, environment, folder) at once. Returns their exit codes, outputs and errors.

    The process numbered `frozen` is killed once the others have ended.
    """
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "encoding": "utf-8"}
    shared = os.environ | {"GLOO_SOCKET_IFNAME": "lo" if sys.platform == "linux" else "lo0"}
    processes = [subprocess.Popen(words, env=shared | env, cwd=folder, **options) for words, env, folder in starts]
    try:
        if frozen is not None:
            for process in processes[:frozen] + processes[frozen + 1 :]:
                process.wait(240)
            processes[frozen].kill()
        outputs, errors = zip(*(process.communicate(timeout=240) for process in processes), strict=True)
    finally:
        for process in processes:
            process.terminate()
            process.send_signal(signal.SIGCONT)
    return [process.returncode for process in processes], outputs, errors


def torchrun(*words, ranks=2):
    meeting = ["--master-addr", "127.0.0.1", "--master-port", free_port(), "--nproc-per-node", str(ranks)]
    [code], [output], [errors] = together(([*TORCHRUN, *meeting, *words], {}, None))
    assert code == 0, errors
    return output, errors


def unwatched(*commands, folders=None, frozen=None):
    """A process for each command, on a machine of its own if it has a folder. No torchrun ends one that hangs."""
    size = str(len(commands))
    shared = PLACE | {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": free_port(), "WORLD_SIZE": size}
    starts = []
    for rank, words in enumerate(commands):
        local = ("0", "1") if folders else (str(rank), size)
        place = {"RANK": str(rank), "LOCAL_RANK": local[0], "LOCAL_WORLD_SIZE": local[1]}
        starts.append(([sys.executable, *words, "--threads", "1"], shared | place, folders and folders[rank]))
    codes, outputs, errors = together(*starts, frozen=frozen)
    assert "Traceback" not in "".join(errors), errors
    assert not any(outputs[1:])
    return codes, errors


def assert_same_run(first, second):
    ours, theirs = read_checkpoint(first), read_checkpoint(second)
    assert ours.progress.tokens == theirs.progress.tokens
    # The mean gradient comes first: Adam takes a full step even on one that is all rounding, as for a key's bias.
    gap = np.linalg.norm(ours.arrays["momentum"] - theirs.arrays["momentum"])
    assert gap < 1e-3 * np.linalg.norm(ours.arrays["momentum"]), first
    assert np.quantile(abs(ours.arrays["weights"] - theirs.arrays["weights"]), 0.95) < 1e-5, first
    for name in ("loss", "dev_loss"):
        curves = [[record.get(name) for record in records(folder)] for folder in (first, second)]
        assert curves[0] == pytest.approx(curves[1], abs=1e-3)


def test_only_torchruns_own_variables_make_a_process_one_of_several(monkeypatch):
    for name, value in PLACE.items():
        monkeypatch.setenv(name, value)
    assert Launch.from_environment() == Launch(3, 4, 1, 2)
    monkeypatch.delenv("TORCHELASTIC_RUN_ID")
    with under_torchrun("cpu", 1, None) as world:
        assert world is None


def test_the_library_trains_alone_even_under_torchrun(corpus, out, monkeypatch):
    for name, value in PLACE.items():
        monkeypatch.setenv(name, value)
    assert train(corpus, out, steps=2).steps == 2


@pytest.mark.parametrize(("stated", "asked", "wanted"), [("1", None, 4), ("3", None, 3), ("1", 5, 5)])
def test_the_processes_of_a_machine_share_its_cores(monkeypatch, stated, asked, wanted):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(9), raising=False)
    monkeypatch.setattr("dragoman.kernels.threads.core_limits", list)
    monkeypatch.setenv("OMP_NUM_THREADS", stated)
    assert Launch(3, 4, 1, 2).threads(asked) == wanted


def test_each_process_of_a_machine_takes_its_own_gpu():
    assert (Launch(3, 4, 1, 2).device("CUDA"), Launch(1, 2, 0, 1).device("cuda:3")) == ("cuda:1", "cuda:3")
    with pytest.raises(DragomanError, match="--device cuda for a GPU each"):
        Launch(3, 4, 1, 2).device("cuda:0")


def test_torchrun_takes_none_of_our_options_for_an_abbreviation_of_its_own():
    parameters = typer.main.get_command(app).commands["train"].params
    words = ["train", *(name for parameter in parameters for name in parameter.opts)]
    assert "--resume" in words
    assert get_args_parser().parse_args(["-m", "dragoman", *words]).training_script_args == words


@pytest.mark.slow
def test_a_lone_process_loads_none_of_pytorchs_slow_modules(corpus, out):
    check = "import atexit, sys; atexit.register(lambda: print(*sys.modules)); from dragoman.cli import main; main()"
    command = [sys.executable, "-c", check, *arguments(corpus, out, "--steps", "2")]
    [code], [output], _ = together((command, {"RANK": "1", "WORLD_SIZE": "2"}, None))
    assert code == 0
    assert not {"torch._dynamo", "torch.nn.attention.varlen"} & set(output.split())


@pytest.mark.slow
def test_two_ranks_equal_one_process(corpus, tmp_path, float32):
    for number in range(30):
        soundfile.write(tmp_path / f"{number}.wav", tone(list(PITCHES)[number % 3], 0.2 + number / 300), 8000)
    (speech := tmp_path / "speech.tsv").write_text("".join(f"{n}.wav\t{list(PITCHES)[n % 3]}\n" for n in range(30)))
    train(corpus, base := tmp_path / "base")
    (lettered := tmp_path / "letters.tsv").write_text(corpus.read_text("utf-8").replace("rot", "ŋ"), "utf-8")
    unrandom = {"accumulation": 1, "dropout": 0.0, "word_dropout": 0.0}
    cases = {
        "dropout and a sampled softmax": (
            corpus,
            None,
            {"word_dropout": 0.1, "softmax_samples": 2, "batch_tokens": 30},
        ),
        "the whole batch at once": (corpus, None, unrandom),
        "three parts": (corpus, None, {"accumulation": 3}),
        "a rank with no part": (corpus, None, {"batch_tokens": 1}),
        "muon": (corpus, None, {"optimizer": "muon"}),
        "variants": (corpus, None, {"positions": "relative", "norm": "pre", "biases": False, "tie_embeddings": False}),
        "rnn": (corpus, None, {"architecture": "rnn", "scheduled_sampling": 0.5}),
        "speech": (speech, None, {"batch_tokens": 60, "join_recordings": 3}),
        "fine-tuning": (write_pairs(tmp_path / "more.tsv", 300, seed=1), str(base), {}),
        "adapters and new rows": (lettered, str(base), {"lora_rank": 2, "freeze_embeddings": True, "frozen_layers": 1}),
    }
    jobs = [
        {"corpus": str(text), "out": str(tmp_path / name), "steps": 6, "settings": TINY | STEADY | more, "base": start}
        for name, (text, start, more) in cases.items()
    ]
    (tmp_path / "jobs.json").write_text(json.dumps(jobs))
    torchrun(RANK, "jobs", tmp_path / "jobs.json")
    for job in jobs:
        train(job["corpus"], alone := Path(job["out"] + " alone"), job["settings"], steps=6, from_model=job["base"])
        assert_same_run(Path(job["out"]), alone)


@pytest.mark.slow
def test_two_machines_share_no_files_and_keep_to_rank_0s_clock(corpus, tmp_path):
    port, starts = free_port(), []
    for node in "01":
        (folder := tmp_path / node).mkdir()
        write_pairs(folder / "pairs.tsv", 600)
        meeting = ["--nnodes", "2", "--node-rank", node, "--master-addr", "127.0.0.1", "--master-port", port]
        words = arguments("pairs.tsv", "model", "--minutes", "0.2", "--threads", "1")
        starts.append(([*TORCHRUN, *meeting, "-m", "dragoman", *words], {}, folder))
    codes, outputs, errors = together(*starts)
    assert codes == [0, 0], errors
    assert "first of 2 processes" in errors[0]
    assert read_checkpoint(tmp_path / "0" / "model").progress.spent == 1
    assert (outputs[1], [path.name for path in (tmp_path / "1").iterdir()]) == ("", ["pairs.tsv"])


@pytest.mark.slow
@pytest.mark.parametrize(
    ("seed", "options", "message"),
    [(1, [], "machine of rank 1 has other text"), (0, ["--device", "cuda:99"], "In rank 1: PyTorch")],
)
def test_a_machine_with_other_text_or_no_such_device_is_refused(tmp_path, seed, options, message):
    folders = [tmp_path / "0", tmp_path / "1"]
    for folder, own in zip(folders, (0, seed), strict=True):
        folder.mkdir()
        write_pairs(folder / "pairs.tsv", 600, own)
    command = ["-m", "dragoman", *arguments("pairs.tsv", "model", "--steps", "5")]
    codes, errors = unwatched(command, [*command, *options], folders=folders)
    assert codes == [1, 1]
    assert message in errors[0]
    assert "Another process of this job has ended" in errors[1]
    assert not (folders[0] / "model").exists()


@pytest.mark.slow
def test_a_job_outlives_a_killed_rank_and_goes_on_in_three_processes_and_in_one(corpus, tmp_path, out, float32):
    settings = STEADY | {"accumulation": 3}
    words = arguments(corpus, out, "--steps", "12", "--resume", settings=settings)
    codes, errors = unwatched(*[[RANK, "SIGKILL", "1", "4", tmp_path / "killed", *words]] * 2)
    assert (codes, read_checkpoint(out).progress.step) == ([1, -9], 3)
    assert "run this again with --resume" in errors[0]

    codes, errors = unwatched(*[[RANK, "SIGTERM", "2", "7", tmp_path / "asked", *words]] * 3)
    assert (codes, errors[1:]) == ([130] * 3, ("", ""))
    assert "Stopped after step 8" in errors[0]

    train(corpus, out, settings, steps=12, resume=True)
    train(corpus, tmp_path / "whole", settings, steps=12)
    assert_same_run(out, tmp_path / "whole")


@pytest.mark.slow
@pytest.mark.parametrize("gone", [0, 1])
def test_a_job_waits_for_a_busy_rank_but_not_for_a_machine_that_vanishes(corpus, tmp_path, out, gone, monkeypatch):
    """A stopped process leaves its connections open and silent, as a machine without power does."""
    monkeypatch.setenv("BEAT_SECONDS", "0.2")
    words = arguments(corpus, out, "--steps", "12")
    faults = {
        gone: ["SIGSTOP", str(gone), "9", tmp_path / "gone"],
        1 - gone: ["busy", str(1 - gone), "2", tmp_path / "b"],
    }
    codes, errors = unwatched(*([RANK, *faults[rank], *words] for rank in (0, 1)), frozen=gone)
    assert codes[1 - gone] == 1
    assert f"Nothing has come from rank {gone}" in errors[1 - gone]
    assert read_checkpoint(out).progress.step == 6
    assert train(corpus, out, STEADY, steps=12, resume=True).steps == 12


@pytest.mark.slow
def test_torchrun_restarts_a_job_from_its_checkpoint(corpus, tmp_path, out, float32):
    fault = [RANK, "SIGKILL", "0", "9", tmp_path / "killed"]
    output, errors = torchrun("--max-restarts", "1", *fault, *arguments(corpus, out, "--steps", "12"))
    assert "from step 6" in errors
    assert output.count("Saved the best model") == 1
    train(corpus, tmp_path / "whole", STEADY, steps=12)
    assert_same_run(out, tmp_path / "whole")


def test_a_restart_takes_up_no_run_but_its_own(corpus, out, monkeypatch):
    train(corpus, out, steps=2)
    before = (out / CHECKPOINT).read_bytes()
    monkeypatch.setenv("TORCHELASTIC_RUN_ID", "test")
    monkeypatch.setattr(Launch, "from_environment", lambda: Launch(name="another"))
    with pytest.raises(DragomanError, match="already holds a run"):
        app(list(map(str, arguments(corpus, out, "--steps", "4", settings={}))))
    assert (out / CHECKPOINT).read_bytes() == before


@pytest.mark.slow
def test_a_nan_in_one_rank_skips_the_step_in_all_and_an_error_in_one_ends_all(corpus, tmp_path, out):
    words = arguments(corpus, out, "--steps", "12", settings={"accumulation": 3})
    faults = [["none", "-", "0", "-"], ["nan", "1", "3", tmp_path / "spoilt"], ["memory", "2", "6", tmp_path / "full"]]
    codes, errors = unwatched(*([RANK, *fault, *words] for fault in faults))
    assert codes == [1, 1, 1]
    assert errors[0].count("Skipped step") == errors[0].count("Skipped step 3") == 1
    assert errors[1] == ""
    assert "In rank 2: The device ran out of memory" in errors[2]
    assert (read_checkpoint(out).progress.step, read_checkpoint(out).arrays["updates"]) == (5, 4)
