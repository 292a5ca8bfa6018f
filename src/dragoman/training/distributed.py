"""Distributed data-parallel training, under torchrun. A lone process is the plain case: a `World` of size 1.

Rank 0 runs the job as a lone process would: it alone plans, makes batches, keeps time, validates, prints and writes.
The others are workers. They get its model, then each of its batches, and learn their micro-batches of that. So
nothing has to be agreed on but the gradient, which DistributedDataParallel all-reduces.
"""

import dataclasses
import os
import signal
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor, distributed, nn

from dragoman import __version__
from dragoman.config.settings import ModelSettings, TrainingSettings
from dragoman.corpus import Corpus
from dragoman.errors import DragomanError
from dragoman.kernels import builds
from dragoman.kernels.devices import find_device, hold_shares, keep_freed_memory, use_threads
from dragoman.kernels.threads import thread_count
from dragoman.nn.models import build_model
from dragoman.nn.packed import Layout, Packed
from dragoman.storage.folder import Weights
from dragoman.text.wording import counted
from dragoman.training.batches import CPU, Batch
from dragoman.training.channel import Channel, Message, PeerLostError, in_contact
from dragoman.training.contention import Contention
from dragoman.training.corpora import Reader, corpus_hash
from dragoman.training.fine_tuning.freezing import freeze, scale_adapters, trained_rows
from dragoman.training.speed import operations_per_second

if TYPE_CHECKING:
    from dragoman.training.trainer import Trainer


@dataclass(frozen=True)
class Launch:
    """What torchrun tells a process about its place in a job."""

    rank: int = 0
    world_size: int = 1
    local_rank: int = 0
    local_world_size: int = 1
    name: str | None = None  # of this one call of torchrun, which its restarts share

    @classmethod
    def from_environment(cls) -> "Launch":
        words = [os.environ.get(name, "") for name in ("RANK", "WORLD_SIZE", "LOCAL_RANK", "LOCAL_WORLD_SIZE")]
        if not all(word.isdecimal() for word in words):
            return cls()
        rank, world_size, local_rank, local_world_size = map(int, words)
        # LOGS/attempt_N/RANK/error.json, where LOGS is a new temporary folder for each call
        folders = Path(os.environ.get("TORCHELASTIC_ERROR_FILE", "")).parts
        return cls(rank, world_size, local_rank, local_world_size, folders[-4] if len(folders) > 3 else None)

    @property
    def leads_another_machine(self) -> bool:
        return self.rank > 0 and self.local_rank == 0

    def device(self, name: str) -> str:
        """With `cuda`, each process of a machine takes its own GPU."""
        name = name.strip().lower()
        if name == "mps" or (name.startswith("cuda:") and self.local_world_size > 1):
            raise DragomanError(
                f"Several processes cannot train on {name}.", "Use --device cpu, or --device cuda for a GPU each."
            )
        return f"cuda:{self.local_rank}" if name == "cuda" else name

    def threads(self, asked: int | None) -> int:
        """An equal share of the cores. An OMP_NUM_THREADS of 1 is taken for torchrun's default, and is dropped."""
        if self.local_world_size > 1 and os.environ.get("OMP_NUM_THREADS") == "1":
            del os.environ["OMP_NUM_THREADS"]
        is_shared = asked is None and "OMP_NUM_THREADS" not in os.environ
        return max(1, thread_count(asked) // (self.local_world_size if is_shared else 1))


class World:
    """The processes that train together, as one of them sees it. This is the lone one, with nobody to tell."""

    def __init__(self, device: torch.device = CPU, threads: int = 1, launch: Launch | None = None) -> None:
        self.device, self.threads, self.launch = device, threads, launch or Launch()
        self.rank, self.size = self.launch.rank, self.launch.world_size
        self.signals: list[int] = []  # that have asked this process, or any other, to stop
        self.contention: Contention | None = None  # if its threads are to give way to other programs

    @staticmethod
    def alone(device: str, threads: int | None, launch: Launch | None = None) -> "World":
        return World(find_device(device), use_threads(threads), launch)

    def __str__(self) -> str:
        place = f"{builds.describe()}, {counted(self.threads, 'thread')}" if self.device == CPU else str(self.device)
        return place if self.size == 1 else f"{place}, in the first of {self.size} processes"

    @contextmanager
    def training(self) -> Iterator[None]:
        """The block around all of a job's work. It leaves PyTorch's random state as it was."""
        keep_freed_memory()
        accelerators = [] if self.device == CPU else [self.device]
        try:
            with torch.random.fork_rng(accelerators, device_type=self.device.type), torch.enable_grad():
                yield
        except torch.OutOfMemoryError:
            raise DragomanError(
                "The device ran out of memory.",
                "Go on with --resume and a larger --set accumulation=N, which cuts each step's batch_tokens into so "
                "many parts. Or train a smaller model.",
            ) from None
        finally:
            self.take_all_threads()
            hold_shares(0)

    def give_way(self, wait: bool = False) -> int:
        """Compute on no more threads than other programs leave cores free. Returns how many that is."""
        if not self.contention:
            return self.threads
        if (threads := min(self.threads, self.contention.free_cores(wait))) != torch.get_num_threads():
            torch.set_num_threads(threads)
        return threads

    def take_all_threads(self) -> None:
        if self.contention:
            torch.set_num_threads(self.threads)

    @contextmanager
    def deferred_stop(self) -> Iterator[list[int]]:
        """Collect Ctrl-C and SIGTERM in `signals`. When the block has ended, the first takes its usual effect."""
        wanted = (signal.SIGINT, signal.SIGTERM) if threading.current_thread() is threading.main_thread() else ()
        previous = {
            kind: signal.signal(kind, lambda number, _: self.signals.append(number))
            for kind in wanted
            if signal.getsignal(kind) is not None
        }
        try:
            yield self.signals
        finally:
            for kind, handler in previous.items():
                signal.signal(kind, handler)
        if self.signals:
            signal.raise_signal(self.signals[0])

    def check_corpora(self, corpus: Corpus, dev: Corpus | None, langs: tuple[str, str] | None, clean: bool) -> None:
        """Only rank 0's text is learnt. Whoever put other text on another machine expects something else."""

    def operations_per_second(self) -> float:
        """Of all the processes together."""
        return operations_per_second(self.device, self.give_way(wait=True))

    def replicate(self, trainer: "Trainer") -> None:
        """Give every process rank 0's model and optimizer, as they are now."""

    def step(self, number: int, batch: Batch, spent: float) -> AbstractContextManager[None]:
        """The block in which every process learns from this batch."""
        return nullcontext()

    def gradient_sync(self, enabled: bool) -> AbstractContextManager[None]:
        """The block of one forward and backward pass. If `enabled`, that averages the processes' gradients."""
        return nullcontext()

    def forward(self, loss: Callable[[], Tensor]) -> Tensor:
        return loss()

    def sum(self, value: Tensor) -> Tensor:
        """Over all the processes."""
        return value

    def close(self) -> None:
        """After a job that went well. After any other, rank 0 just ends, which the workers notice."""


def join(device: str, threads: int | None, read: Reader, trainer_type: type["Trainer"]) -> World:
    """Only rank 0 returns. The workers exit when its job ends, and keep quiet about what it reports itself."""
    launch = Launch.from_environment()
    if launch.world_size == 1:
        return World.alone(device, threads, launch)
    world = DistributedWorld(launch, device, threads)
    if launch.rank == 0:
        return world
    try:
        world.work(read, trainer_type)
    except PeerLostError:
        if launch.leads_another_machine:
            raise
        sys.exit(1)
    except DragomanError as error:
        raise DragomanError(f"In rank {launch.rank}: {error.cause}", error.advice) from None
    sys.exit(0)


class DistributedWorld(World):
    """In rank 0 a method first broadcasts an order, and `work` then makes the same call in each worker."""

    def __init__(self, launch: Launch, device: str, threads: int | None) -> None:
        super().__init__(CPU, use_threads(launch.threads(threads)), launch)
        self._channel = Channel(self.rank, self.size, self.signals)
        self._group: Any = None  # for weights and gradients, with PyTorch's own timeout: nobody idles in a step
        about: Message = {"release": __version__, "elsewhere": launch.leads_another_machine}
        try:
            self.device = find_device(launch.device(device))
        except DragomanError as error:
            about["fault"] = error.cause, error.advice
        everyone = self._channel.all_gather(about | {"kind of device": self.device.type})
        self._spans_machines = any(about["elsewhere"] for about in everyone)
        if self.rank == 0:
            _check_alike(everyone)

    def work(self, read: Reader, trainer_type: type["Trainer"]) -> None:
        """A worker's whole life."""
        with self.deferred_stop(), self.training():
            try:
                self._obey(read, trainer_type)
            except PeerLostError:
                if not self.signals:
                    raise

    def _obey(self, read: Reader, trainer_type: type["Trainer"]) -> None:
        while True:
            message, arrays = self._channel.receive()
            match message["order"]:
                case "read":
                    langs = message["langs"] and tuple(message["langs"])
                    self._channel.all_gather(self._own_corpora(read, langs, message["clean"]))
                case "measure":
                    self.operations_per_second()
                case "replicate":
                    model = build_model(ModelSettings(**message["model"]))
                    freeze(model, settings := TrainingSettings(**message["training"]), message["rows"])
                    vocabulary = {name: torch.from_numpy(array) for name, array in arrays.items()}
                    trainer = trainer_type(model, settings, message["seed"], self, **vocabulary)
                    self.replicate(trainer)
                case "step":
                    trainer.step(message["number"], _unpack(arrays), message["spent"])
                case "end":
                    return self._channel.close()

    def check_corpora(self, corpus: Corpus, dev: Corpus | None, langs: tuple[str, str] | None, clean: bool) -> None:
        if not self._spans_machines:
            return
        self._order("read", langs=langs, clean=clean)
        texts = self._channel.all_gather(_identify(corpus, dev))
        if others := [rank for rank, text in enumerate(texts) if text and text != texts[0]]:
            raise DragomanError(
                f"The machine of rank {others[0]} has other text than that of rank 0 in {corpus.name} or the dev set.",
                "Put the whole corpus on rank 0's machine, and the same or none on the others.",
            )

    def _own_corpora(self, read: Reader, langs: tuple[str, str] | None, clean: bool) -> Message:
        if self.launch.leads_another_machine:
            with suppress(DragomanError):  # it needs no text of its own
                return _identify(*read(langs, clean))
        return {}

    def operations_per_second(self) -> float:
        """All are timed at once, as they will work. Their micro-batches are equal, so the slowest sets the pace."""
        self._order("measure")
        speeds = self._channel.all_gather({"speed": super().operations_per_second()})
        return self.size * min(each["speed"] for each in speeds)

    def replicate(self, trainer: "Trainer") -> None:
        model, training = dataclasses.asdict(trainer.model.settings), dataclasses.asdict(trainer.settings)
        vocabulary = {"proposal": trainer.proposal, "spelling": trainer.spelling}
        arrays = {name: tensor.cpu().numpy() for name, tensor in vocabulary.items() if tensor is not None}
        self._order(
            "replicate", arrays, model=model, training=training, seed=trainer.seed, rows=trained_rows(trainer.model)
        )
        with in_contact():
            if self._group is None:
                if self.device.type == "cuda":
                    torch.cuda.set_device(self.device)
                self._group = distributed.new_group(backend="nccl" if self.device.type == "cuda" else "gloo")
            for tensor in (*trainer.state().values(), trainer.model.generator.allowed, trainer.hard_negatives.pieces):
                sendable = tensor.view(torch.uint8) if tensor.dtype == torch.bool else tensor
                distributed.broadcast(sendable, 0, None if tensor.is_cpu else self._group)
            scale_adapters(trainer.model, trainer.settings)  # to the weights that have just arrived
            self._parallel = nn.parallel.DistributedDataParallel(
                _LossModule(trainer.model), process_group=self._group, init_sync=False, forward_sync_buffers=False
            )

    def step(self, number: int, batch: Batch, spent: float) -> AbstractContextManager[None]:
        self._order("step", _pack(batch), number=number, spent=spent)
        return in_contact()

    def gradient_sync(self, enabled: bool) -> AbstractContextManager[None]:
        return nullcontext() if enabled else self._parallel.no_sync()

    def forward(self, loss: Callable[[], Tensor]) -> Tensor:
        return self._parallel(loss)

    def sum(self, value: Tensor) -> Tensor:
        distributed.all_reduce(value, group=self._group)
        return value

    def close(self) -> None:
        with suppress(PeerLostError):  # the model is saved
            self._order("end")
            self._channel.close()

    def _order(self, order: str, arrays: Weights | None = None, **details: Any) -> None:
        if self.rank == 0:
            self._channel.send({"order": order, **details}, arrays or {})


class _LossModule(nn.Module):
    """DistributedDataParallel sees only what passes through `forward`, and a model's own gives logits."""

    def __init__(self, model: nn.Module) -> None:
        super().__init__()
        self.model = model

    def forward(self, loss: Callable[[], Tensor]) -> Tensor:
        return loss()


def _check_alike(everyone: list[Message]) -> None:
    for rank, about in enumerate(everyone):
        if "fault" in about:
            cause, advice = about["fault"]
            raise DragomanError(f"In rank {rank}: {cause}" if rank else cause, advice)
        for name in ("release", "kind of device"):
            if (own := about[name]) != (first := everyone[0][name]):
                raise DragomanError(f"All processes need one {name}: rank 0 has {first}, rank {rank} {own}.")


def _identify(corpus: Corpus, dev: Corpus | None) -> Message:
    return {"text": corpus_hash(corpus, dev) if dev else corpus_hash(corpus)}


def _pack(batch: Batch) -> Weights:
    arrays = {"labels": batch.labels.numpy()}
    for name, side in (("source", batch.source), ("inputs", batch.inputs)):
        arrays |= {name: side.values.numpy(), f"{name} lengths": side.layout.lengths}
    return arrays if batch.output_mask is None else arrays | {"output mask": batch.output_mask.numpy()}


def _unpack(arrays: Weights) -> Batch:
    source, inputs = (Packed(torch.tensor(arrays[n]), Layout(arrays[f"{n} lengths"])) for n in ("source", "inputs"))
    output_mask = torch.tensor(arrays["output mask"]) if "output mask" in arrays else None
    return Batch(source, inputs, torch.tensor(arrays["labels"]), output_mask)
