"""What the processes of test_distributed.py run.

rank.py jobs FILE.json                      several jobs in one launch, since starting one takes seconds
rank.py FAULT RANK STEP MARK train ...      the command, with a fault in one rank at one step, unless MARK exists
"""

import json
import math
import os
import signal
import sys
import time
from functools import partial
from pathlib import Path

import torch

from dragoman.cli import main
from dragoman.training import channel, log
from dragoman.training.budget import Budget
from dragoman.training.corpora import read_corpora
from dragoman.training.train import Job, run_job, under_torchrun
from dragoman.training.trainer import Trainer


def run_jobs(jobs):
    with under_torchrun("cpu", 1, None) as world:
        for job in jobs:
            read = partial(read_corpora, job["corpus"], None, None, None, None, None)
            base = job["base"] and Path(job["base"])
            run_job(Job(Path(job["out"]), Budget(job["steps"], "steps"), job["settings"], base=base), read, world)


def plant(fault, step, mark):
    learn, loss, now = Trainer.step, Trainer._loss, []

    def counted(self, number, *arguments):
        now.append(number)
        return learn(self, number, *arguments)

    def faulty(*arguments):
        if now[-1] != step or mark.exists():
            return loss(*arguments)
        mark.touch()
        if fault == "memory":
            raise torch.OutOfMemoryError
        if fault == "busy":
            time.sleep(2 * channel.MISSED_BEATS * channel.BEAT_SECONDS)
        elif fault != "nan":
            os.kill(os.getpid(), signal.Signals[fault])
        return loss(*arguments) * (math.nan if fault == "nan" else 1)

    Trainer.step, Trainer._loss = counted, faulty


if __name__ == "__main__":
    log.draw_curve = lambda folder, records: None
    if "BEAT_SECONDS" in os.environ:
        channel.BEAT_SECONDS = float(os.environ["BEAT_SECONDS"])
    if sys.argv[1] == "jobs":
        run_jobs(json.loads(Path(sys.argv[2]).read_text()))
    else:
        fault, rank, step, mark = sys.argv[1:5]
        del sys.argv[1:5]
        if rank == os.environ["RANK"]:
            plant(fault, int(step), Path(mark))
        main()
