"""Hyperparameters: every setting of a model and of its training, with its range and its meaning."""

import dataclasses
import inspect
import typing
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple, TypeVar

from dragoman.config.validation import alternatives, between, check, check_fields, check_name, describe, one_of
from dragoman.errors import DragomanError

MAX_TOKENS = 1024
"""The longest sequence, in subword tokens, that a model reads or writes."""

MAX_SOURCE_POSITIONS = 1500
"""The longest source of any model: Whisper's window of 30 seconds, at 50 positions a second."""

MIN_PARALLEL_SHARE = 1 / 3
"""The share of a batch that stays real pairs, however much text is translated back."""

Task = Literal["translation", "other"]
Architecture = Literal["transformer", "rnn"]
Norm = Literal["pre", "post"]
Init = Literal["small", "xavier", "he"]
Score = Literal["scaled_dot", "dot", "bilinear", "concat", "additive"]
Context = Literal["attention", "first_state", "every_step"]
Activation = Literal["relu", "gelu", "gelu_tanh", "swish"]
Positions = Literal["sinusoidal", "learned", "relative"]
FrontEnd = Literal["speech_transformer", "whisper"]
Sinusoids = Literal["paper", "tensor2tensor"]
Precision = Literal["auto", "int8", "16bit"]
Rate = Annotated[float, between(0, 0.9)]
Share = Annotated[float, between(0, 1)]

VARIANTS = (
    *("d_k", "activation", "gated", "biases", "norm_type", "norm_epsilon", "positions", "relative_buckets"),
    *("relative_distance", "embedding_norm", "scale_embeddings", "tie_generator", "max_positions", "sample_rate"),
    *("front_end", "mel_bands", "source_positions", "pad_source", "decoder", "sinusoids", "position_offset"),
)
"""The settings in which pretrained and speech models depart from the paper's Transformer."""

PLANNED = (
    *("vocab_size", "d_model", "d_ff", "heads", "encoder_layers", "decoder_layers", "dropout", "sample_rate"),
    *("batch_tokens", "weight_decay", "warmup_steps", "label_smoothing", "word_dropout", "stand_ins", "both_ways"),
    *("join_pairs", "validations", "spec_augment", "join_recordings", "curriculum", "copying"),
    *("shared_spelling", "rare_first", "softmax_samples", "beta2", "learning_rate", "muon_rate"),
    *("positions", "norm", "norm_type", "biases", "gated", "activation", "init"),
    *("lora_rank", "lora_scale", "freeze_embeddings", "frozen_layers"),
)
"""The settings that training chooses from the corpus and the budget, whatever their defaults here."""

FOR_SPEECH = (
    "sample_rate",
    "front_end",
    "mel_bands",
    "source_positions",
    "pad_source",
    "spec_augment",
    "join_recordings",
)
FOR_TEXT = ("both_ways", "join_pairs", "copying")

FREEZING = ("lora_rank", "freeze_embeddings", "frozen_layers")
"""The settings by which fine-tuning trains only a part of the model."""

ONLY_FOR = {
    "transformer": ("d_ff", "heads", "norm", "feed_forward_dropout", *VARIANTS),
    "rnn": ("cell", "context"),
}
"""Each architecture, and the settings that mean nothing to the other."""


@dataclass(frozen=True, kw_only=True)
class ModelSettings:
    """The shape of a model, under the paper's names."""

    architecture: Annotated[Architecture, "The Transformer, or an RNN encoder-decoder"] = "transformer"
    vocab_size: Annotated[int, between(4, 1_000_000), "The most subword pieces in the joint vocabulary"] = 4000
    d_model: Annotated[int, between(2, 8192), "Hidden size: the width of the model"] = 128
    d_ff: Annotated[int, between(1, 65_536), "The inner width of the feed-forward layers"] = 256
    heads: Annotated[int, between(1, 128), "Attention heads"] = 4
    encoder_layers: Annotated[int, between(1, 100), "The encoder's depth"] = 3
    decoder_layers: Annotated[int, between(1, 100), "The decoder's depth"] = 2
    norm: Annotated[Norm, "Pre-norm or post-norm: LayerNorm before a sublayer, or after the residual sum"] = "post"
    score: Annotated[Score, "Attention's score function: how a query is compared with a key"] = "scaled_dot"
    cell: Annotated[Literal["gru", "lstm"], "An RNN's cell"] = "gru"
    context: Annotated[Context, "How an RNN's decoder sees the source: attention, or a fixed vector"] = "attention"
    tie_embeddings: Annotated[bool, "Weight tying: one embedding table for source, target and output"] = True
    init: Annotated[Init, "Weight initialisation"] = "small"
    dropout: Annotated[Rate, "Residual dropout, on each sublayer's output"] = 0.1
    embedding_dropout: Annotated[Rate, "Dropout on the embeddings; by default the same as dropout"] | None = None
    attention_dropout: Annotated[Rate, "Dropout on the attention weights"] = 0.0
    feed_forward_dropout: Annotated[Rate, "Activation dropout, inside the feed-forward layers"] = 0.0
    d_k: Annotated[int, between(1, 1024), "Head dimension; by default d_model / heads"] | None = None
    activation: Annotated[Activation, "The feed-forward layers' activation function"] = "relu"
    gated: Annotated[bool, "Gated feed-forward layers (GLU)"] = False
    biases: Annotated[bool, "Biases in the projections and the output layer"] = True
    norm_type: Annotated[Literal["layer", "rms"], "LayerNorm or RMSNorm"] = "layer"
    norm_epsilon: Annotated[float, between(1e-30, 1), "The epsilon that a norm adds to the variance"] = 1e-5
    positions: Annotated[Positions, "Positional encoding; relative is T5's position bias"] = "sinusoidal"
    relative_buckets: Annotated[int, between(4, 1024), "Buckets of the relative position bias"] = 32
    relative_distance: Annotated[int, between(3, 1_000_000), "The distance at which its last bucket begins"] = 128
    embedding_norm: Annotated[bool, "A norm after the learned positions are added"] = False
    scale_embeddings: Annotated[bool, "Multiply the embeddings by the square root of d_model"] = True
    tie_generator: Annotated[bool, "Tie the output layer too, if the embeddings are tied"] = True
    max_positions: Annotated[int, between(16, MAX_TOKENS), "The most tokens that are read or written"] = MAX_TOKENS
    decoder: Annotated[Literal["attention", "ssru"], "The decoder's self-attention, or an SSRU instead"] = "attention"
    sinusoids: Annotated[Sinusoids, "Their frequencies; tensor2tensor's end at exactly 1 / 10000"] = "paper"
    position_offset: Annotated[int, between(0, MAX_TOKENS), "The sinusoids' position of the first token"] = 0
    sample_rate: Annotated[Literal[8000, 16_000], "The sample rate of a speech model, in Hz"] | None = None
    front_end: Annotated[FrontEnd, "A speech model's features and convolutions"] = "speech_transformer"
    mel_bands: Annotated[int, between(1, 128), "The bands in a frame, for front_end=whisper"] = 40
    source_positions: Annotated[int, between(16, MAX_SOURCE_POSITIONS), "Whisper's window, at 50 a second"] | None = (
        None
    )
    pad_source: Annotated[bool, "Silence fills up each window of a Whisper model, as in its pretraining"] = False

    def __post_init__(self) -> None:
        check_fields(self, _label)
        if self.d_model % 2:
            raise DragomanError(f"d_model ({self.d_model}) must be even.")
        if self.architecture == "transformer" and not self.d_k and self.d_model % self.heads:
            raise DragomanError(f"d_model ({self.d_model}) must be a multiple of heads ({self.heads}).")
        if self.embedding_norm and self.positions != "learned":
            raise DragomanError("The setting embedding_norm goes with positions=learned.")
        if self.positions != "sinusoidal" and (self.sinusoids != "paper" or self.position_offset):
            raise DragomanError("The settings sinusoids and position_offset go with positions=sinusoidal.")
        if self.sinusoids == "tensor2tensor" and self.d_model < 4:
            raise DragomanError("With sinusoids=tensor2tensor, d_model must be at least 4.")
        if self.relative_distance <= self.relative_buckets // 2:
            raise DragomanError("The setting relative_distance must be more than half of relative_buckets.")
        if self.sample_rate and self.architecture == "rnn":
            raise DragomanError("Only the Transformer hears speech.", "Leave out architecture=rnn.")
        if self.front_end == "whisper":
            if self.sample_rate != 16_000 or self.positions != "learned" or not self.source_positions:
                raise DragomanError(
                    "front_end=whisper needs sample_rate=16000, positions=learned and source_positions."
                )
        elif self.source_positions or self.pad_source or self.mel_bands != ModelSettings.mel_bands:
            raise DragomanError("The settings mel_bands, source_positions and pad_source go with front_end=whisper.")

    @property
    def longest_source(self) -> int:
        """In positions of the encoder."""
        return self.source_positions or self.max_positions

    @property
    def frames_a_position(self) -> int:
        """The front end's stride."""
        return 2 if self.front_end == "whisper" else 4

    @property
    def attention_width(self) -> int:
        """Of all heads side by side."""
        return self.heads * self.d_k if self.d_k else self.d_model

    @property
    def dropout_on_embeddings(self) -> float:
        return self.dropout if self.embedding_dropout is None else self.embedding_dropout


@dataclass(frozen=True)
class TrainingSettings:
    """The recipe: how a model learns."""

    batch_tokens: Annotated[int, between(1, 1_000_000), "Batch size in tokens, as the mean of the two sides"] = 1800
    max_length: Annotated[int, between(2, MAX_TOKENS), "Pairs with a side of more tokens are skipped"] = 256
    clean: Annotated[bool, "Corpus cleaning: drop duplicates, copies, the wrong language and misaligned pairs"] = True
    optimizer: Annotated[Literal["muon", "adam"], "Muon for the hidden matrices, or AdamW for everything"] = "muon"
    schedule: Annotated[Literal["linear", "paper"], "Warmup-stable-decay, or inverse square root (Noam)"] = "linear"
    schedule_factor: Annotated[float, between(0, 1000), "Multiplies the learning rate schedule"] = 1.0
    learning_rate: Annotated[float, between(0, 100), "AdamW's peak learning rate"] = 0.008
    muon_rate: Annotated[float, between(0, 100), "Muon's peak learning rate"] = 0.02
    muon_momentum: Annotated[float, between(0, 0.999), "Muon's Nesterov momentum"] = 0.9
    beta1: Annotated[float, between(0, 0.9999), "AdamW's decay of the first moment"] = 0.9
    beta2: Annotated[float, between(0, 0.9999), "AdamW's decay of the second moment"] = 0.98
    shared_spelling: Annotated[Share, "The rate at which pieces that are spelt alike share their updates"] = 0.0
    weight_decay: Annotated[float, between(0, 10), "Decoupled weight decay, on the matrices"] = 0.1
    warmup_steps: Annotated[int, between(0, 10**9), "Learning rate warm-up, in steps"] = 60
    decay_share: Annotated[Share, "The share of the budget over which the linear schedule decays"] = 0.7
    label_smoothing: Annotated[Rate, "Label smoothing, over the pieces that occur in the targets"] = 0.1
    word_dropout: Annotated[Rate, "Word dropout: the share of input tokens that a step hides"] = 0.0
    stand_ins: Annotated[Share, "Placeholder augmentation: the share of pairs in which a word is masked"] = 0.0
    copying: Annotated[Share, "Copy augmentation: the share of pairs whose names give way to made-up ones"] = 0.0
    join_pairs: Annotated[Share, "Concatenation augmentation: the share of pairs joined two by two"] = 0.0
    both_ways: Annotated[float, between(0, 0.95), "Bidirectional training, as a share of the budget"] = 0.0
    rare_first: Annotated[bool, "Data selection: an unfinished pass takes the pairs with rare tokens first"] = False
    curriculum: Annotated[Share, "Curriculum learning: the share of the budget in which examples grow longer"] = 0.0
    scheduled_sampling: Annotated[Share, "The final chance that the decoder is fed its own token"] = 0.0
    softmax_samples: Annotated[int, between(0, 256_000), "Sampled softmax: random negatives; 0 for the full"] = 800
    softmax_rivals: Annotated[int, between(0, 256_000), "Hard negatives of the sampled softmax"] = 0
    clip_norm: Annotated[float, between(0, 10**9), "Gradient clipping by norm; 0 turns it off"] = 1.0
    average_share: Annotated[Share, "Weight averaging (EMA) over this share of the steps; 0 turns it off"] = 0.05
    validations: Annotated[int, between(1, 10_000), "How many times the dev set is scored"] = 8
    spec_augment: Annotated[float, between(0, 0.5), "SpecAugment's widest mask, as a share of bands or time"] = 0.0
    join_recordings: Annotated[int, between(1, 100), "The most recordings that are joined into one example"] = 1
    accumulation: Annotated[int, between(1, 10_000), "Gradient accumulation: micro-batches in a step"] = 1
    precision: Annotated[Precision, "Mixed precision of the CPU kernels; auto is int8 for d_model 96 to 512"] = "auto"
    lora_rank: Annotated[int, between(0, 1024), "The rank of fine-tuning's adapters (LoRA); 0 trains the matrices"] = 0
    lora_scale: Annotated[float, between(0, 1000), "Multiplies what an adapter adds, relative to its matrix"] = 1.0
    freeze_embeddings: Annotated[bool, "Fine-tuning leaves the embeddings and the output layer as they are"] = False
    frozen_layers: Annotated[int, between(0, 100), "Fine-tuning leaves so many of the encoder's lowest layers"] = 0

    def __post_init__(self) -> None:
        check_fields(self, _label)

    @property
    def freezes(self) -> bool:
        return any(getattr(self, name) for name in FREEZING)


Settings = TypeVar("Settings", ModelSettings, TrainingSettings)

_TYPES = ModelSettings.__annotations__ | TrainingSettings.__annotations__


class SettingHelp(NamedTuple):
    name: str
    values: str  # such as "pre or post"
    meaning: str
    default: str  # as --set takes it, or "planned". Empty where the meaning gives it


def describe_settings(kind: type) -> list[SettingHelp]:
    """For --help."""

    def default(name: str) -> str:
        value = getattr(kind, name)
        return "planned" if name in PLANNED else "" if value is None else str(value).lower()

    return [
        SettingHelp(name, describe(annotation), alternatives(annotation)[0].__metadata__[-1], default(name))
        for name, annotation in kind.__annotations__.items()
    ]


def _label(name: str) -> str:
    return f"The setting {name}"


def check_build_function(build: object) -> None:
    """What `model=` takes, if it is given."""
    if build is None:
        return
    is_a_module = hasattr(build, "state_dict") and not inspect.isclass(build)  # which can be called too
    if callable(build) and not is_a_module:
        with suppress(TypeError, ValueError):
            inspect.signature(build).bind(ModelSettings())
            return
    raise DragomanError(
        "model= takes a function from ModelSettings to a module, with the settings as its one argument.",
        "The vocabulary and the shape are chosen first, so pass the function or class without calling it.",
    )


def check_task(task: object) -> Task | None:
    return None if task is None else typing.cast(Task, one_of("--task", task, *typing.get_args(Task)))


def check_overrides(overrides: Mapping[str, object]) -> dict[str, Any]:
    """Refuse unknown names and impossible values. They come back with Python's numbers for NumPy's."""
    for name in overrides:
        check_name("setting", name, _TYPES)
    return {name: check(_label(name), value, _TYPES[name]) for name, value in overrides.items()}


def check_relevance(overrides: Mapping[str, object]) -> None:
    """Refuse a setting that would do nothing, given the others."""
    architecture = overrides.get("architecture", "transformer")
    for other, names in ONLY_FOR.items():
        if other != architecture and (idle := [name for name in names if name in overrides]):
            raise DragomanError(
                f"The setting {idle[0]} is only for architecture={other}.",
                "Set that, or leave out the setting and any preset that has it.",
            )
    idle = [name for name in ("score", "attention_dropout") if name in overrides]
    if idle and overrides.get("context", "attention") != "attention":
        raise DragomanError(f"With context={overrides['context']} there is no attention.", f"Leave out {idle[0]}.")


def override(settings: Settings, overrides: Mapping[str, Any]) -> Settings:
    """Apply those of the overrides that belong to this kind of settings."""
    return dataclasses.replace(settings, **{k: v for k, v in overrides.items() if k in vars(settings)})


def read_overrides(path: Path) -> dict[str, Any]:
    """Read a TOML file of `name = value` lines."""
    import tomllib  # slow to import, and translating does without it

    try:
        return tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise DragomanError(f"Cannot read the settings file {path}: {error.strerror}.") from None
    except ValueError as error:
        raise DragomanError(f"The settings file {path} is not TOML in UTF-8: {error}.") from None


def parse_overrides(assignments: Iterable[str]) -> dict[str, Any]:
    """Read `name=value` words, as given to --set."""
    overrides: dict[str, Any] = {}
    for assignment in assignments:
        name, equals, text = (part.strip().lower() for part in assignment.partition("="))
        if not equals:
            raise DragomanError(f"--set takes NAME=VALUE, such as dropout=0.2, not {assignment!r}.")
        overrides[name.replace("-", "_")] = _parse_value(text)
    return overrides


def _parse_value(text: str) -> object:
    try:
        return int(text) if text.isdigit() else float(text)
    except ValueError:
        return {"true": True, "false": False}.get(text, text.replace("-", "_"))
