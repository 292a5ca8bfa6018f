"""One sentence on its way through a model: the search, and then a teacher-forced pass over its best hypothesis."""

import math
import unicodedata
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from dragoman.audio.frames import BANDS, Frames
from dragoman.audio.recordings import Recording
from dragoman.config.generation import GenerationConfig
from dragoman.engines.engine import Output
from dragoman.engines.search.shortlisting import excluded
from dragoman.engines.torch_engine import pack
from dragoman.errors import DragomanError
from dragoman.learn.inspector.attention import attention_bytes, overflow, pack_matrix, watch_attention
from dragoman.learn.inspector.beam import RecordingEngine, describe_steps, forbidden, ranked_total
from dragoman.learn.inspector.tokens import label, label_times
from dragoman.nn.packed import Packed
from dragoman.nn.seq2seq import Seq2Seq
from dragoman.storage.folder import ModelConfig
from dragoman.storage.shortlist import Shortlist
from dragoman.text.languages import language_tag
from dragoman.text.tokenizer import BOS, EOS, Tokenizer
from dragoman.translator import Translator

_RUNNERS_UP = 4  # that are shown beside each token
_MAX_ATTENTION = 100_000_000  # bytes of the page


@torch.no_grad()
def describe_sentence(
    text: str, model: Seq2Seq, tokenizer: Tokenizer, config: ModelConfig, beam: int, shortlist: Shortlist | None = None
) -> dict[str, Any]:
    engine = RecordingEngine(model, shortlist)
    [translation] = Translator(engine, tokenizer, config).hypotheses([text], beam=beam, verbatim=True)
    outputs = [output for output in engine.outputs if math.isfinite(output.log_probability)]
    if not outputs:
        raise overflow()
    source, target = engine.source.ids, (*outputs[0].ids, EOS)
    if (size := attention_bytes(config.model, len(source), len(target))) > _MAX_ATTENTION:
        raise DragomanError(
            f"This model's attention over the sentence and its translation would take {size / 1e6:,.0f} MB, "
            f"and a page holds {_MAX_ATTENTION / 1e6:,.0f} MB.",
            "Give a shorter sentence.",
        )
    logits, attention = watch_attention(model, pack([source]), Packed.of([[BOS, *target[:-1]]]))
    if shortlist:
        logits = logits.masked_fill(excluded(shortlist, [source], [target]), -math.inf)
    source_language, target_language = config.langs or ("", "")
    return {
        "source": _audio_side(text, source)
        if isinstance(source, Frames)
        else _text_side(text, source, source_language, tokenizer),
        "target": _text_side(translation.text, target, target_language, tokenizer),
        "start": label([BOS], tokenizer)[0],
        "capped": translation.hypotheses[0].capped,
        "attention": attention,
        "predictions": [
            _prediction(row, target[:step], target[step], tokenizer, engine.generation)
            for step, row in enumerate(logits.softmax(-1))
        ],
        "beam": {
            "width": beam,
            "steps": describe_steps(engine.recorder, outputs, tokenizer),
            "finished": [
                {
                    "text": written,
                    "total": ranked_total(output, engine.recorder, engine.generation),
                    "tokens": len(output.ids) + 1,
                }
                for written, output in list(_distinct(outputs, tokenizer).items())[:beam]
            ],
        },
    }


def _distinct(outputs: Sequence[Output], tokenizer: Tokenizer) -> dict[str, Output]:
    """The best output for each text. As for --n-best, two segmentations of one word are one hypothesis."""
    best: dict[str, Output] = {}
    for text, output in zip(tokenizer.decode([output.ids for output in outputs]), outputs, strict=True):
        best.setdefault(text.replace("\r", " ").replace("\n", " "), output)
    return best


def _text_side(text: str, ids: Sequence[int], language: str, tokenizer: Tokenizer) -> dict[str, Any]:
    # As in Unicode's own rule, the first letter that has a direction gives it to the whole.
    first = next((kind for kind in map(unicodedata.bidirectional, text) if kind in ("L", "R", "AL")), "L")
    return {
        "text": unicodedata.normalize("NFC", text),
        "tokens": label(ids, tokenizer),
        "lang": language_tag(language) or "",
        "dir": "ltr" if first == "L" else "rtl",
    }


def _audio_side(path: str, frames: Frames) -> dict[str, Any]:
    return {
        "text": Recording(path).path.name,
        "tokens": label_times(len(frames)),
        "lang": "",
        "dir": "ltr",
        "frames": pack_matrix(torch.tensor(frames.values, dtype=torch.float32).view(-1, BANDS)),
    }


def _prediction(
    probabilities: Tensor, prefix: tuple[int, ...], written: int, tokenizer: Tokenizer, generation: GenerationConfig
) -> dict[str, Any]:
    values, tokens = probabilities.index_fill(0, torch.tensor(written), 0).topk(_RUNNERS_UP)
    [banned] = forbidden([prefix], len(probabilities), generation)
    return {
        "probability": probabilities[written].item(),
        "rivals": [
            {"token": label([token], tokenizer)[0], "probability": p, "forbidden": banned[token].item()}
            for token, p in zip(tokens.tolist(), values.tolist(), strict=True)
            if p > 0
        ],
    }
