"""`dragoman.inspect`: from a model and a sentence to a page."""

import copy
import os
from collections.abc import Sequence
from html import escape
from pathlib import Path

from dragoman.audio.frames import TOKENS_A_SECOND
from dragoman.audio.recordings import BadRecordingError, Recording
from dragoman.config.settings import MAX_TOKENS
from dragoman.config.validation import checked
from dragoman.engines.loading import load_torch_engine
from dragoman.engines.torch_engine import TorchEngine
from dragoman.errors import DragomanError
from dragoman.learn.inspector.curves import read_curves
from dragoman.learn.inspector.model import describe_model
from dragoman.learn.inspector.page import render
from dragoman.learn.inspector.sentence import describe_sentence
from dragoman.sources import Audio
from dragoman.storage.atomic import write_atomically
from dragoman.storage.folder import ModelConfig, PathLike, read_config, read_tokenizer
from dragoman.text.tokenizer import Tokenizer
from dragoman.translator import Translator
from dragoman.translator.directions import check_direction, directed
from dragoman.translator.outputs import check_not_of_a_model

# What one page can hold.
MAX_BEAM = 32
_MAX_SOURCE_TOKENS = 200  # not counting EOS

_SHORTER = "Give a shorter one."


class Inspection:
    """A page that needs no other file and no network. As the last value of a notebook's cell, it shows itself."""

    def __init__(self, html: str, folder: Path) -> None:
        self.html, self._folder = html, folder

    @checked
    def save(self, path: PathLike) -> None:
        """Write the page. The file appears only when it is whole, and is never one of the model's."""
        check_destination(Path(path), self._folder)
        write_atomically(path, self.html.encode())

    def __repr__(self) -> str:
        return f"<Inspection of {self._folder.name!r}: {len(self.html):,} characters of HTML>"

    def _repr_html_(self) -> str:
        # The sandbox keeps the page's script, styles and ids apart from the notebook's and from other pages'.
        return (
            '<iframe title="Dragoman inspector" sandbox="allow-scripts" '
            f'style="width: 100%; height: 860px; border: 0; resize: vertical" srcdoc="{escape(self.html)}"></iframe>'
        )


@checked
def inspect(
    model: PathLike | Translator,
    text: PathLike | None = None,
    *,
    beam: int | None = None,
    langs: Sequence[str] | None = None,
) -> Inspection:
    """Show a model, which is a folder or has been loaded from one, and how it translates a sentence if one is given.

    For a speech model, `text` is the path of a recording. The `beam` is by default the model's own, and so are `langs`.
    """
    if isinstance(model, Translator):
        config, tokenizer, folder, engine = model.config, model.tokenizer, model.folder, model.engine
    else:
        config, tokenizer, folder, engine = read_config(model), read_tokenizer(model), Path(model), None
    if folder is None:
        raise DragomanError("This translator was not loaded from a folder.", "Give the path of a model's folder.")
    config, tokenizer = directed(config, tokenizer, langs)
    width = min(config.search.beam, MAX_BEAM) if beam is None else beam
    if not 1 <= width <= MAX_BEAM:
        raise DragomanError(f"For a page, --beam must be a whole number from 1 to {MAX_BEAM}, not {beam!r}.")
    sentence = None if text is None else _check_source(text, tokenizer, config)
    # The native engine shows nothing of its work. A user's own model is always on the other.
    if isinstance(engine, TorchEngine):
        network = copy.deepcopy(engine.model).cpu()  # to watch it, hooks are added, and other threads may be using it
    else:
        engine = load_torch_engine(folder, config.model, None, "cpu")
        network = engine.model
    folder = folder.resolve()
    data = {
        "model": describe_model(folder.name, config, network, tokenizer),
        "curves": read_curves(folder),
        "sentence": sentence and describe_sentence(sentence, network, tokenizer, config, width, engine.shortlist),
    }
    return Inspection(render(data), folder)


def check_destination(path: Path, model: Path) -> None:
    """Refuse to replace what should stay. What cannot be written at all shows when the file is opened."""
    advice = "Name another file, such as page.html."
    check_not_of_a_model(path, model, advice)
    if os.access(path, os.F_OK):
        if not path.is_file():
            raise DragomanError(f"{path} is a {'folder' if path.is_dir() else 'device or a pipe'}.", advice)
        if path.suffix.lower() not in (".html", ".htm"):
            raise DragomanError(f"{path} exists and is not named as a page, so it is left alone.", advice)
        if not os.access(path, os.W_OK):
            raise DragomanError(f"{path} is read-only.", advice)


def _check_source(text: PathLike, tokenizer: Tokenizer, config: ModelConfig) -> str:
    """The text to hand to the translator, which will take it in one piece."""
    if config.model.front_end == "whisper":
        raise DragomanError(
            f"Whisper attends over {config.model.longest_source:,} positions, however short the recording, "
            f"and a page shows up to {_MAX_SOURCE_TOKENS}.",
            "Leave out the recording to see the model alone.",
        )
    if isinstance(kind := config.source_kind, Audio):
        return _check_recording(
            os.fsdecode(text), kind.sample_rate, min(_MAX_SOURCE_TOKENS, config.model.max_positions)
        )
    if not isinstance(text, str):
        raise DragomanError(f"The text is {type(text).__name__}, not str: {text!r:.40}.", "Give one sentence.")
    if not text.strip():
        raise DragomanError("The text is blank.", "Give a sentence, or leave it out to see the model alone.")
    if config.task == "translation" and "\n" in (text := text.strip("\r\n")):
        raise DragomanError("The text has several lines, and a page shows one sentence.", "Inspect them one at a time.")
    check_direction(config)
    [ids], limit = kind.encode([text], tokenizer, MAX_TOKENS), min(_MAX_SOURCE_TOKENS, config.model.max_positions - 1)
    if ids is None or len(ids) - 1 > limit:
        length = f"{len(ids) - 1:,} tokens" if ids else f"{len(text):,} characters"
        prefix = " with the model's prefix" if ids and config.prefix else ""
        raise DragomanError(f"The text has {length}{prefix}, and a page shows up to {limit} tokens.", _SHORTER)
    return text


def _check_recording(path: str, rate: int, limit: int) -> Recording:
    if not path.strip():
        raise DragomanError("This model hears speech.", f"Give the path of a recording, not {path!r:.40}.")
    recording = Recording(path)
    if len(recording.frames(rate)) > limit:
        fault = f"lasts {recording.measures[0]:.2f} seconds, and a page shows up to {limit / TOKENS_A_SECOND:g}"
        raise BadRecordingError(recording, fault, _SHORTER)
    return recording
