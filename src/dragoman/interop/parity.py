"""Parity checks: that an imported model has its original's logits, and an exported one our greedy output."""

import random
import time
import unicodedata
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, NamedTuple

import torch
from rapidfuzz.distance import Prefix

from dragoman.audio.frames import Frames
from dragoman.audio.whisper_features import RATE, SAMPLES_A_POSITION, whisper_frames
from dragoman.config.search import Greedy
from dragoman.config.settings import ModelSettings
from dragoman.engines.engine import Engine, Source
from dragoman.engines.torch_engine import pack
from dragoman.engines.torch_weights import restore_model
from dragoman.errors import DragomanError
from dragoman.interop.portable import PortableModel
from dragoman.nn.packed import Packed
from dragoman.sources import Ids, Input, Text
from dragoman.storage.folder import Weights, direction_of
from dragoman.text.tokenizer import BOS, EOS, Tokenizer

if TYPE_CHECKING:
    from dragoman.interop.hub import Pretrained

_PROBE_SOURCE, _PROBE_TARGET = "The ferry leaves at noon, doesn't it?", "Die Fähre legt um 12 Uhr ab."
_LOGIT_TOLERANCE = 1e-3  # rounding gives about 1e-6; more means that the architecture is not what it says

_SYNTHETIC_LINES = 200
_SYNTHETIC_SECONDS = 15  # after which no further batch begins
_SYNTHETIC_CAP, _REAL_CAP = 32, 256  # tokens written
_RARE = ("ŋ", "🙂", "ü，", "  ", "7,441.05")
_BATCH_LINES, _BATCH_TOKENS = 25, 2048
_NEAR_TIE = 1e-3  # of log-probability. Rounding in float32 gives about 1e-5
_MAX_DIFFERENT = 0.01  # of the outputs, leaving aside the near ties


class Decoded(NamedTuple):
    ids: Sequence[int]  # the exported model's, without the start and the end
    text: str


class Runtime(NamedTuple):
    """The other engine, on the files that were written."""

    name: str
    greedy: Callable[[list[str], int], list[Decoded]]  # from texts, and the most tokens to write
    postprocess: Callable[[str], str] = str  # what it would show for a text that we write


@dataclass
class OutputParity:
    lines: int = 0
    same: int = 0
    near_ties: int = 0
    different: list[tuple[str, str, str]] = field(default_factory=list)  # the source, ours and theirs


class Probe(NamedTuple):
    source: Input
    inputs: list[int]  # the decoder's
    logits: torch.Tensor  # the original's, of the tokens that may be written


def run_original(pretrained: "Pretrained", settings: ModelSettings) -> Probe:
    """On one sentence pair. It comes before the conversion, which may use up the original's weights."""
    tokenizer, tokens, room = pretrained.tokenizer, pretrained.tokens, settings.max_positions - 1
    source: Input
    if settings.sample_rate:
        source = _probe_recording(settings)
        given = {"input_features": torch.tensor(source.values).float().view(1, -1, settings.mel_bands).mT}
    else:
        source = (*tokenizer.encode([_PROBE_SOURCE])[0][:room], EOS)
        given = {"input_ids": torch.tensor(tokens.source[list(source)])[None]}
    inputs = [BOS, *tokenizer.encode_targets([_PROBE_TARGET])[0][:room]]
    with torch.no_grad():
        theirs = pretrained.model(
            **given,
            decoder_input_ids=torch.tensor(tokens.target[inputs])[None],
        ).logits[0, :, tokens.target[tokens.output_mask]]
    return Probe(source, inputs, theirs)


def check_logits(pretrained: "Pretrained", probe: Probe, settings: ModelSettings, weights: Weights) -> float:
    """The largest error of our logits, relative to the original's largest logit."""
    source, inputs, theirs = probe
    with torch.no_grad():
        ours = restore_model(pretrained.name, settings, weights).eval()(pack([source]), Packed.of([inputs]))
    difference = float(
        (ours[:, pretrained.tokens.output_mask] - theirs).abs().max() / theirs.abs().max().clamp(min=1e-30)
    )
    if not difference <= _LOGIT_TOLERANCE:
        raise DragomanError(
            f"In Dragoman, {pretrained.name} would not compute what it does in transformers: the logits differ by "
            f"{difference:.2g}. Its weights are damaged, or it departs from {pretrained.family.model_type} in some way."
        )
    return difference


def _probe_recording(settings: ModelSettings) -> Frames:
    """A rising tone that fills half of the window."""
    seconds = torch.arange(settings.longest_source * SAMPLES_A_POSITION // 2) / RATE
    return whisper_frames((0.1 * (1000 * seconds**2).sin()).numpy(), settings.mel_bands, settings.longest_source)


def synthetic_lines(tokenizer: Tokenizer) -> list[str]:
    """Runs of the model's own pieces, mostly the early ones, which are the common ones; and a few rare characters."""
    draw = random.Random(0)
    tokens = [EOS + 1 + int((len(tokenizer) - EOS - 1) * draw.random() ** 2) for _ in range(2000)]
    texts = tokenizer.decode([token] for token in tokens)
    # Not control characters, parts of characters, or tags such as >>deu<<.
    tokens = [t for t, text in zip(tokens, texts, strict=True) if text.isprintable() and not {*text} & {*"<\ufffd"}]
    lines = tokenizer.decode(draw.choices(tokens or [EOS], k=draw.randint(2, 12)) for _ in range(_SYNTHETIC_LINES))
    lines[::10] = (f"{line} {draw.choice(_RARE)}" for line in lines[::10])
    return [unicodedata.normalize("NFC", line) for line in lines]


def encode_lines(model: PortableModel, lines: Sequence[str]) -> list[tuple[str, Ids]]:
    """The lines that are neither blank nor too long, with their ids."""
    encoded = Text(direction=direction_of(model.config.multilingual, model.example.langs)).encode(
        lines, model.tokenizer, model.settings.max_positions
    )
    return [(line, ids) for line, ids in zip(lines, encoded, strict=True) if ids and line.strip()]


def check_outputs(
    model: PortableModel, engine: Engine, runtime: Runtime, inputs: Sequence[tuple[str, Ids]], synthetic: bool
) -> OutputParity:
    """Compare greedy outputs from text to text, and refuse the export if too many differ.

    Both engines get one cap, so that a model which never stops costs little. Spaces at either end do not count.
    """
    cap = min(model.generation.max_tokens, _SYNTHETIC_CAP if synthetic else _REAL_CAP)
    parity, deadline = OutputParity(), time.monotonic() + _SYNTHETIC_SECONDS
    opening = model.example.source_kind.opening
    for batch in _batches(inputs):
        sources = [Source(ids, cap, prefix=opening) for _, ids in batch]
        outputs = engine.search(sources, Greedy(False, generation=model.config.search))
        others = runtime.greedy([line for line, _ in batch], cap)
        for (line, source), [output], other in zip(batch, outputs, others, strict=True):
            ours, theirs = runtime.postprocess(model.tokenizer.decode([output.ids])[0]).strip(), other.text.strip()
            ids = tuple(model.our_ids[token] for token in other.ids)
            parity.lines += 1
            # Bytes that spell nothing are no text, and each library marks them in its own way.
            if ours == theirs or (ids == output.ids and "\ufffd" in ours and "\ufffd" in theirs):
                parity.same += 1
            elif _diverge_at_a_near_tie(engine, source, (*output.ids, EOS), (*ids, EOS)):
                parity.near_ties += 1
            else:
                parity.different.append((line, ours, theirs))
        if synthetic and time.monotonic() > deadline:
            break
    if len(parity.different) > _MAX_DIFFERENT * parity.lines:
        raise _outputs_differ(parity, runtime.name)
    return parity


def _outputs_differ(parity: OutputParity, engine: str) -> DragomanError:
    source, ours, theirs = parity.different[0]
    start = max(0, Prefix.similarity(ours, theirs) - 30)
    return DragomanError(
        f"In {engine}, {len(parity.different):,} of {parity.lines:,} greedy outputs differ from Dragoman's, "
        f"and rounding is not the cause, so nothing was saved. For {source!r:.100} it writes "
        f"{theirs[start:]!r:.80} where Dragoman writes {ours[start:]!r:.80}.",
        "Try another --to, or another release of that engine.",
    )


def _diverge_at_a_near_tie(engine: Engine, source: Ids, ours: Sequence[int], theirs: Sequence[int]) -> bool:
    """Where two tokens are as likely, rounding chooses, and a weak model has many such places."""
    for length, (mine, other) in enumerate(zip(ours, theirs, strict=False), 1):
        if mine != other:
            first, second = engine.score([source] * 2, [ours[:length], theirs[:length]])
            return abs(first - second) < _NEAR_TIE
    return False


def _batches(inputs: Sequence[tuple[str, Ids]]) -> Iterator[Sequence[tuple[str, Ids]]]:
    start = 0
    while batch := inputs[start : start + _BATCH_LINES]:
        batch = batch[: _BATCH_TOKENS // max(len(ids) for _, ids in batch)]
        yield batch
        start += len(batch)
