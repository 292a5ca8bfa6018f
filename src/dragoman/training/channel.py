"""Messages between the processes of a distributed job, and noticing one that is lost."""

import atexit
import json
import os
import sys
import threading
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import timedelta
from typing import Any

import numpy as np
import safetensors.numpy
import torch
from torch import distributed

from dragoman.errors import DragomanError
from dragoman.storage.folder import Weights

Message = dict[str, Any]

BEAT_SECONDS = 5.0
MISSED_BEATS = 24  # in a row. They are counted and not timed, so that a job that is paused as a whole lives on

_RENDEZVOUS_TIMEOUT = timedelta(minutes=10)
_IDLE_TIMEOUT = timedelta(days=1)  # while rank 0 reads a corpus or validates. A silent machine is for the heartbeat
_RESUME = "To go on, run this again with --resume."


class PeerLostError(DragomanError):
    def __init__(self) -> None:
        super().__init__(
            "Another process of this job has ended, or cannot be reached.", f"Its own output may say why. {_RESUME}"
        )


@contextmanager
def in_contact() -> Iterator[None]:
    """gloo raises a plain RuntimeError, which only its text tells from a fault in the model."""
    try:
        yield
    except RuntimeError as error:
        if isinstance(error, distributed.DistError) or "gloo" in str(error).lower():
            raise PeerLostError from error
        raise


class Channel:
    """JSON and safetensors over gloo. PyTorch's collectives for objects would unpickle what the network brings.

    Every process must make the same calls in the same order, with `receive` for rank 0's `send`.
    """

    def __init__(self, rank: int, size: int, signals: list[int]) -> None:
        if not distributed.is_available():
            raise DragomanError(f"PyTorch {torch.__version__} was built without torch.distributed.", "Use one process.")
        self._rank, self._size, self._signals = rank, size, signals
        with in_contact():
            store, *_ = next(distributed.rendezvous("env://", rank, size, timeout=_RENDEZVOUS_TIMEOUT))  # type: ignore[attr-defined]
            store = distributed.PrefixStore(self._name_attempt(store), store)  # type: ignore[attr-defined]
            self._heartbeat = _Heartbeat(store, rank, size)
            distributed.init_process_group("gloo", store=store, rank=rank, world_size=size, timeout=_IDLE_TIMEOUT)

    def _name_attempt(self, store: Any) -> str:
        """torchrun's store outlives a restart, with the addresses of dead processes in it, and the machines count
        restarts differently. So rank 0 makes up a name, and answers each process under that process's own."""
        name = uuid.uuid4().hex
        if self._rank:
            store.set(f"asks/{self._rank}", name)
            name = store.get(f"answers/{name}").decode()
            store.set(f"{name}/{self._rank}", "")
            return name
        deadline = time.monotonic() + _RENDEZVOUS_TIMEOUT.total_seconds()
        while missing := [rank for rank in range(1, self._size) if not store.check([f"{name}/{rank}"])]:
            for rank in missing:
                store.set(f"answers/{store.get(f'asks/{rank}').decode()}", name)
            if time.monotonic() > deadline:
                raise PeerLostError
            time.sleep(0.02)
        return name

    def send(self, message: Message, arrays: Weights) -> None:
        dense = {name: np.ascontiguousarray(array) for name, array in arrays.items()}
        dense["message"] = np.frombuffer(json.dumps(message).encode(), np.uint8)
        self._broadcast(0, safetensors.numpy.save(dense))

    def receive(self) -> tuple[Message, Weights]:
        arrays = safetensors.numpy.load(self._broadcast(0, b""))
        return json.loads(arrays.pop("message").tobytes()), arrays

    def all_gather(self, message: Message) -> list[Message]:
        own = json.dumps(message).encode()
        return [json.loads(self._broadcast(rank, own if rank == self._rank else b"")) for rank in range(self._size)]

    def close(self) -> None:
        with in_contact():
            distributed.barrier()
        self._heartbeat.stop()
        distributed.destroy_process_group()

    def _broadcast(self, sender: int, data: bytes) -> bytes:
        """The size goes first, and any process's signal to stop travels with it."""
        header = torch.tensor([len(data), max(self._signals, default=0)])
        with in_contact():
            distributed.all_reduce(header, distributed.ReduceOp.MAX)
            size, stop = header.tolist()
            buffer = bytearray(data or size)
            distributed.broadcast(torch.frombuffer(buffer, dtype=torch.uint8), sender)
        if stop and not self._signals:
            self._signals.append(stop)
        return bytes(buffer)


class _Heartbeat:
    """Notices a machine that has gone without closing its connections, as in a power cut.

    gloo cannot tell that from a process which is busy for hours with a large corpus. So a thread of each process
    counts up in the job's store, whatever its main thread is doing. Rank 0 listens for all the workers, and they for
    rank 0, whose end they notice at once.
    """

    def __init__(self, store: Any, rank: int, size: int) -> None:
        self._store, self._rank = store.clone(), rank  # a connection serves one call at a time
        self._counts = dict.fromkeys([0] if rank else range(1, size), 0)
        self._done = threading.Event()
        # They are two, since a call to a store on a machine that is gone never returns.
        self._threads = [threading.Thread(target=work, daemon=True) for work in (self._beat, self._listen)]
        for thread in self._threads:
            thread.start()
        atexit.register(self.stop)

    def stop(self) -> None:
        self._done.set()
        for thread in self._threads:
            thread.join(BEAT_SECONDS)

    def _beat(self) -> None:
        with suppress(distributed.DistError):  # the store has ended, so the counts stand still
            while not self._done.wait(BEAT_SECONDS):
                self._store.add(f"heartbeat/{self._rank}", 1)
                self._counts = {rank: self._store.add(f"heartbeat/{rank}", 0) for rank in self._counts}

    def _listen(self) -> None:
        heard, missed = self._counts, dict.fromkeys(self._counts, 0)
        while not self._done.wait(BEAT_SECONDS):
            counts = self._counts
            for rank, count in counts.items():
                missed[rank] = 0 if count > heard[rank] else missed[rank] + 1
                if missed[rank] >= MISSED_BEATS:
                    _give_up(rank)
            heard = counts


def _give_up(rank: int) -> None:
    """Nothing can interrupt a main thread that waits in gloo or NCCL. A run's files are whole at every moment."""
    with suppress(OSError):
        print(
            f"Nothing has come from rank {rank} for {MISSED_BEATS * BEAT_SECONDS:g} seconds, so this job ends. "
            f"Check its machine and the network. {_RESUME}",
            file=sys.stderr,
            flush=True,
        )
    os._exit(1)
