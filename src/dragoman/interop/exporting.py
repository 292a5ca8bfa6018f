"""`dragoman.export`: a model as one file or in another engine's format, checked in the engine that will run it."""

import importlib
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from dragoman.config.generation import GenerationConfig
from dragoman.config.settings import MAX_TOKENS
from dragoman.config.validation import checked, one_of
from dragoman.corpus import parse_langs
from dragoman.errors import DragomanError
from dragoman.interop.portable import make_portable
from dragoman.interop.targets import TARGETS
from dragoman.storage.atomic import scratch_folder, unwritable
from dragoman.storage.folder import ModelConfig, PathLike, read_config, read_tokenizer
from dragoman.text.lines import harmless, read_lines
from dragoman.text.tokenizer import EOS, Tokenizer, check_characters
from dragoman.translator.directions import directed, if_a_choice


@dataclass(frozen=True)
class ExportResult:
    """Of `lines` greedy outputs, `same` were the same text in `engine`, and `near_ties` differed through rounding."""

    path: Path
    engine: str
    lines: int
    same: int
    near_ties: int
    notes: tuple[str, ...]


@checked
def export(
    model: PathLike,
    *,
    to: str,
    out: PathLike,
    langs: Sequence[str] | None = None,
    check: PathLike | None = None,
    encoding: str | None = None,
    threads: int | None = None,
) -> ExportResult:
    """Write a model as one int8 file (dragoman), or for ctranslate2, huggingface or argos, once it is checked there.

    The arguments are the options of `dragoman export`.
    """
    name, out = one_of("--to", to, "dragoman", *TARGETS), Path(out)
    if encoding and check is None:
        raise DragomanError("--encoding is that of the file given to --check.", "Add one, or leave it out.")
    _check_out(out)
    config, tokenizer = read_config(model), read_tokenizer(model)
    if config.custom:
        raise DragomanError(
            f"The model in {model} is custom: its author's function builds it, and an export cannot run that code.",
            "Use it from Python, with dragoman.load(folder, model=build).",
        )
    if if_a_choice(config, tokenizer, pair := parse_langs(langs)):
        config, tokenizer = directed(config, tokenizer, pair)
    else:
        config = replace(config, langs=pair or config.langs)
    check_characters(config.langs or ())
    lines = None if check is None else list(read_lines(Path(check), encoding))
    if name == "dragoman":
        return _export_model_file(Path(model), config, tokenizer, out, check, lines, threads)
    # PyTorch is slow to import, so the checks above come first.
    from dragoman.engines.loading import is_edited, load_torch_engine
    from dragoman.interop.parity import check_outputs, encode_lines, synthetic_lines

    target = importlib.import_module(f"dragoman.interop.targets.{name}")
    target.check_supported(config, tokenizer)
    own = _with_bans(config, tokenizer)
    config = replace(config, search=target.supported_generation(own, config.model))
    engine = load_torch_engine(model, config.model, threads, "cpu")
    if is_edited(model, config.model, engine):
        raise DragomanError(
            f"dragoman.nn has been edited, and {name} would run the model without the edit, so nothing was saved.",
            "Use the model with Dragoman, or export it with the code as it was released.",
        )
    had_shortlist, engine.shortlist = engine.shortlist is not None, None
    weights = {key: tensor.numpy() for key, tensor in engine.model.state_dict().items()}
    portable = make_portable(config, tokenizer, weights)
    if not (inputs := encode_lines(portable, synthetic_lines(tokenizer) if lines is None else lines)):
        raise _nothing_to_check(check, config)
    with _staged(out) as path:
        notes = target.write(portable, path)
        with _running(name):
            runtime = target.load(portable, path)
            parity = check_outputs(portable, engine, runtime, inputs, synthetic=lines is None)
    if left := _unsupported(own, config):
        notes.append(f"These settings of search cannot come along, so outputs may differ: {', '.join(left)}.")
    if had_shortlist:
        notes.append("The lexical shortlist is left behind, so outputs may differ.")
    notes += _left_unchecked(check, lines, len(inputs))
    return ExportResult(out, runtime.name, parity.lines, parity.same, parity.near_ties, tuple(notes))


def _export_model_file(
    folder: Path,
    config: ModelConfig,
    tokenizer: Tokenizer,
    out: Path,
    check: PathLike | None,
    lines: list[str] | None,
    threads: int | None,
) -> ExportResult:
    from dragoman.interop import shipping

    shipping.check_shippable(folder, out)
    inputs = None if check is None else shipping.real_inputs(config, tokenizer, lines or (), Path(check))
    if inputs == []:
        raise _nothing_to_check(check, config)
    with _staged(out) as path:
        engine, count, same = shipping.write_checked(folder, config, tokenizer, path, inputs, threads)
    notes = ["Some outputs differ from the folder's, since the weights are rounded to 8 bits."] if same < count else []
    return ExportResult(out, engine, count, same, 0, (*notes, *_left_unchecked(check, lines, count)))


def _with_bans(config: ModelConfig, tokenizer: Tokenizer) -> GenerationConfig:
    """A tag is never written. But other engines cannot force a token that they ban, as a language's must be."""
    search, banned = config.search, {*config.search.banned, *tokenizer.tag_ids}
    if config.multilingual and not config.multilingual.only_target:
        banned -= {language.token for language in config.multilingual.languages}
        search = replace(search, min_tokens=max(search.min_tokens, 2))
    return replace(search, banned=tuple(sorted(banned)))


def _nothing_to_check(check: PathLike | None, config: ModelConfig) -> DragomanError:
    return DragomanError(
        f"{check or 'The made-up text'} has no line to check: each is blank, or longer than the "
        f"{config.model.longest_source:,} tokens that the model reads.",
        "Give --check a file of short inputs.",
    )


def _left_unchecked(check: PathLike | None, lines: list[str] | None, checked: int) -> list[str]:
    left = len(lines or ()) - checked
    return [f"Blank or too long to check: {left:,} of the lines of {check}."] if left > 0 else []


def _unsupported(own: GenerationConfig, exported: ModelConfig) -> list[str]:
    left = [name for name, value in vars(own).items() if name != "penalized" and value != vars(exported.search)[name]]
    if own.repetition_penalty != 1 and (EOS in own.penalized) != (EOS in exported.search.penalized):
        left.append("whether repetition_penalty meets the end token")
    if exported.length_ratio < MAX_TOKENS:
        left.append("length_ratio, which stops an output that runs on")
    return left


@contextmanager
def _running(target: str) -> Iterator[None]:
    try:
        yield
    except DragomanError:
        raise
    except Exception as error:  # the other engines raise all kinds
        raise DragomanError(
            f"The export for {target} could not be run ({harmless(str(error)) or type(error).__name__}), so nothing "
            "was saved.",
            "Check the free space and memory, or try another release of that engine.",
        ) from None


def _check_out(out: Path) -> None:
    if os.path.lexists(out):
        raise DragomanError(f"{out} exists already, and export overwrites nothing.", "Choose another --out.")


@contextmanager
def _staged(out: Path) -> Iterator[Path]:
    """A free path in a hidden folder. What is there when the block ends well becomes `out`; all else is removed."""
    try:
        nearest = next(folder for folder in out.absolute().parents if folder.exists())
        with scratch_folder(nearest / "export") as folder:
            yield (path := folder / "model")
            _check_out(out)
            out.parent.mkdir(parents=True, exist_ok=True)
            path.rename(out)
    except OSError as error:
        raise unwritable(out, error.strerror or str(error)) from None
