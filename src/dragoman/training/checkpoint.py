"""Checkpoints: all that a run needs to resume, in one safetensors file, which is replaced whole or not at all.

The fields' names are the keys of the stored JSON. storage/migrations.py fills in those that older files lack.
"""

import dataclasses
import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import safetensors
from numpy.typing import NDArray

from dragoman.config.generation import GenerationConfig
from dragoman.config.settings import ModelSettings, Task, TrainingSettings
from dragoman.errors import DragomanError
from dragoman.sources import SourceKind, source_kind
from dragoman.storage.arrays import is_intact, write_arrays
from dragoman.storage.folder import Weights, direction_of, parse_tokenizer, tokenizer_file
from dragoman.storage.migrations import CHECKPOINT_VERSION, migrate_checkpoint
from dragoman.text.lexicon import Lexicon
from dragoman.text.multilingual import Multilingual
from dragoman.text.tokenizer import Tokenizer
from dragoman.training.budget import Budget
from dragoman.training.plan import Plan

CHECKPOINT = "checkpoint.safetensors"

_NEW_ROWS, _SELECTED = "new rows of ", "selected as "  # before the names of those arrays

Record = dict[str, Any]
"""One line of metrics.jsonl."""


@dataclass
class Progress:
    """How far a run has come, over all the commands that worked on it."""

    step: int = 0
    tokens: int = 0
    skipped: int = 0
    seconds: float = 0.0
    train_seconds: float = 0.0
    setup_seconds: float = 0.0  # before the first step
    spent: float = 0.0  # the share of the budget
    rounds: int = 0  # of back-translation
    ended_early: bool = False  # there was nothing more to learn before the minutes were up
    launch: str | None = None  # the call of torchrun that last worked on it, whose restarts go on unasked
    start_scores: list[float] = field(default_factory=list)  # of each dev pair, before fine-tuning
    start_likelihoods: list[float] = field(default_factory=list)  # the same, of its target: the mean log-probability
    best: Record | None = None
    history: list[Record] = field(default_factory=list)


@dataclass(frozen=True)
class Inheritance:
    """What a fine-tuned model keeps of the one that it started from, besides the weights and the tokenizer."""

    record: dict[str, Any]  # its name, and the record of its own training
    prefix: str
    search: GenerationConfig
    length_ratio: float
    output_mask: NDArray[np.bool_]
    fewest_dev_pairs: int
    same_job: bool  # the languages and the task stay, so the start's outputs are a fair measure
    anchored: bool  # the bound on forgetting applies, and so the arrays hold the starting weights
    tethered: bool = False  # the same with the looser bound, for a corpus that is a domain of its own


@dataclass(frozen=True)
class FrozenBase:
    """How to get a run's frozen weights again, which its checkpoint leaves out: they are those of the base model."""

    path: str  # from the run's folder
    checksum: str
    new_pieces: list[int]
    new_rows: Weights  # of those pieces, in each array that has a row for every piece


@dataclass(frozen=True)
class Selection:
    """Rows of the corpus as it was read. A run keeps them, so that it resumes with the same pairs in any release."""

    duplicates: NDArray[np.int64]
    held_out: NDArray[np.int64]
    dev: NDArray[np.int64]  # those of them that are scored
    noisy: NDArray[np.int64]  # the training and dev pairs that their tokens showed to be unfit


@dataclass(frozen=True)
class Checkpoint:
    plan: Plan
    budget: Budget
    seed: int
    fingerprint: str  # the hash of the training, dev and monolingual text
    langs: tuple[str, str] | None
    tokenizer: Tokenizer
    task: Task
    inherited: Inheritance | None
    lexicon: Lexicon | None
    custom: bool  # a function of the user's builds the model, and so the arrays hold its fingerprint
    frozen: FrozenBase | None = None
    progress: Progress = field(default_factory=Progress)
    arrays: Weights = field(default_factory=dict)  # the state of the trainer, of back-translation and of the bound
    multilingual: Multilingual | None = None  # of which `langs` is the direction that is learnt
    selection: Selection | None = None

    @property
    def source_kind(self) -> SourceKind:
        return source_kind(self.plan.model, direction=direction_of(self.multilingual, self.langs))


def save_checkpoint(folder: Path, checkpoint: Checkpoint) -> None:
    state = {
        "format_version": CHECKPOINT_VERSION,
        "seed": checkpoint.seed,
        "fingerprint": checkpoint.fingerprint,
        "langs": checkpoint.langs,
        "task": checkpoint.task,
        "custom": checkpoint.custom,
        "tokenizer": tokenizer_file(checkpoint.tokenizer),
        **{name: dataclasses.asdict(getattr(checkpoint, name)) for name in ("plan", "budget", "progress")},
    }
    arrays = {**checkpoint.arrays, "tokenizer": np.frombuffer(checkpoint.tokenizer.proto, np.uint8)}
    if checkpoint.lexicon:
        arrays["lexicon"] = np.frombuffer(checkpoint.lexicon.data, np.uint8)
    if checkpoint.multilingual:
        state["multilingual"] = dataclasses.asdict(checkpoint.multilingual)
    if checkpoint.inherited:
        state["inherited"] = inherited = dataclasses.asdict(checkpoint.inherited)
        arrays["writable"] = inherited.pop("output_mask")
    if checkpoint.frozen:
        state["frozen"] = frozen = dict(vars(checkpoint.frozen))
        arrays |= {_NEW_ROWS + name: rows for name, rows in frozen.pop("new_rows").items()}
    if checkpoint.selection:
        arrays |= {_SELECTED + name: rows for name, rows in vars(checkpoint.selection).items()}
    write_arrays(folder / CHECKPOINT, arrays, {"state": json.dumps(state)})


def read_checkpoint(folder: Path) -> Checkpoint:
    try:
        with (folder / CHECKPOINT).open("rb") as stream:
            if not is_intact(stream):
                raise damaged_checkpoint(folder)
        with safetensors.safe_open(folder / CHECKPOINT, "numpy") as file:
            state = json.loads(file.metadata()["state"])
            arrays = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
        if state["format_version"] > CHECKPOINT_VERSION:
            raise DragomanError(f"A newer release wrote {folder / CHECKPOINT}.", "Upgrade Dragoman to resume it.")
        state = migrate_checkpoint(state)
        plan = state["plan"]
        plan.update(model=ModelSettings(**plan["model"]), training=TrainingSettings(**plan["training"]))
        if inherited := state.get("inherited"):
            inherited.update(search=GenerationConfig(**inherited["search"]), output_mask=arrays.pop("writable"))
            inherited = Inheritance(**inherited)
        if frozen := state.get("frozen"):
            names = [name for name in arrays if name.startswith(_NEW_ROWS)]
            frozen = FrozenBase(**frozen, new_rows={name.removeprefix(_NEW_ROWS): arrays.pop(name) for name in names})
        selected = {name.removeprefix(_SELECTED): arrays.pop(name) for name in [*arrays] if name.startswith(_SELECTED)}
        proto, prefix = arrays.pop("tokenizer").tobytes(), inherited.prefix if inherited else ""
        lexicon = Lexicon(arrays.pop("lexicon").tobytes()) if "lexicon" in arrays else None
        return Checkpoint(
            Plan(**plan),
            Budget(**state["budget"]),
            state["seed"],
            state["fingerprint"],
            state["langs"] and tuple(state["langs"]),
            parse_tokenizer(state["tokenizer"], proto, prefix),
            state["task"],
            inherited,
            lexicon,
            state["custom"],
            frozen,
            Progress(**state["progress"]),
            arrays,
            Multilingual.of_record(state["multilingual"]) if "multilingual" in state else None,
            Selection(**selected) if selected else None,
        )
    except (OSError, safetensors.SafetensorError, ValueError, KeyError, TypeError):
        raise damaged_checkpoint(folder) from None


def damaged_checkpoint(folder: Path) -> DragomanError:
    return DragomanError(
        f"{folder / CHECKPOINT} is damaged or cannot be read, so the run cannot go on.",
        "A model beside it works without it. To train anew, choose another --out.",
    )
