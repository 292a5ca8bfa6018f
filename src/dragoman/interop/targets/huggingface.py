"""Export to Hugging Face: a folder for transformers, under whichever of its model families computes the same."""

import json
import shutil
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy

from dragoman.config.generation import GenerationConfig
from dragoman.config.settings import ModelSettings
from dragoman.errors import DragomanError, import_extra
from dragoman.interop.families import EXPORTABLE
from dragoman.interop.families.family import HUGGING_FACE, Family
from dragoman.interop.generation import export_generation
from dragoman.interop.hub import quiet_transformers
from dragoman.interop.model_card import front_matter, model_card
from dragoman.interop.parity import Decoded, Runtime
from dragoman.interop.portable import LanguagePieces, PortableModel, decoder_start, require_text_transformer
from dragoman.interop.tokenizers import bpe_to_pipeline, export_m2m100, export_marian, export_pipeline
from dragoman.storage.folder import OUTPUT_MASK, ModelConfig, Weights
from dragoman.text.imported import MarianTokenizer, PipelineTokenizer
from dragoman.text.tokenizer import BOS, Tokenizer

_USAGE = """\
from transformers import AutoModelForSeq2SeqLM, AutoTokenizer

folder, texts = ".", ["Your text."]
tokenizer, model = AutoTokenizer.from_pretrained(folder), AutoModelForSeq2SeqLM.from_pretrained(folder)
{source}inputs = tokenizer({texts}, return_tensors="pt", padding=True)
outputs = tokenizer.batch_decode(model.generate(**inputs{target}), skip_special_tokens=True)"""


def check_supported(config: ModelConfig, tokenizer: Tokenizer) -> None:
    require_text_transformer(HUGGING_FACE, config.model)
    _family(config.model).check_exportable(config.model)
    if len(config.search.opening) > 1:
        raise DragomanError(
            f"{HUGGING_FACE} can force one first token, and search.opening has more.", "Try --to ctranslate2."
        )
    import_extra("transformers", "interop")


def supported_generation(generation: GenerationConfig, settings: ModelSettings) -> GenerationConfig:
    """The config as transformers will carry it out. Its repetition penalty meets the token that it starts from."""
    return replace(generation, penalized=(decoder_start(settings),))


def write(model: PortableModel, folder: Path) -> list[str]:
    family = next((family for family in EXPORTABLE if family.holds(model)), _family(model.settings))
    prefix, langs = model.config.prefix, model.config.langs
    pad = model.pieces.index("<pad>") if "<pad>" in model.pieces else model.our_ids.index(BOS)
    special_tokens = {"pad_token_id": pad, "eos_token_id": model.eos, "decoder_start_token_id": model.start}
    task: str = model.config.task
    if task == "translation" and langs:
        task = "translation_{}_to_{}".format(*langs)
    config = {
        "model_type": family.model_type,
        "architectures": [family.model_class],
        "is_encoder_decoder": True,
        "dtype": "float32",
        "vocab_size": len(model.pieces),
        "d_model": model.settings.d_model,
        **family.export_config(model),
        **special_tokens,
        "task_specific_params": {task: {"prefix": prefix}},
    }
    masked = [] if family.has_output_bias else np.flatnonzero(~model.weights[OUTPUT_MASK]).tolist()
    generation = special_tokens | export_generation(model.generation, model.eos, masked)
    folder.mkdir()
    _write_json(folder / "config.json", config)
    _write_json(folder / "generation_config.json", generation)
    _write_weights(family.export_weights(model), folder)
    src_lang, token = _write_tokenizer(model, folder, pad), _target_token(model)
    if (pieces := model.language_pieces) and not src_lang:
        prefix = pieces.source + prefix
    code = _USAGE.format(
        source=f"tokenizer.src_lang = {src_lang!r}\n" if src_lang else "",
        texts=f"[{prefix!r} + text for text in texts]" if prefix else "texts",
        target=f", forced_bos_token_id=tokenizer.convert_tokens_to_ids({model.pieces[token]!r})" if token else "",
    )
    (folder / "README.md").write_bytes((front_matter(model.config) + model_card(model, code)).encode())
    notes = [
        f"It loads as a {family.model_class}. Its README.md is a model card, with the lines of Python that run it."
    ]
    if prefix:
        notes.append(f"Put the prefix {prefix!r} before each input.")
    return notes


def load(model: PortableModel, folder: Path) -> Runtime:
    with quiet_transformers() as transformers:
        safely = {"trust_remote_code": False, "local_files_only": True}
        tokenizer = transformers.AutoTokenizer.from_pretrained(folder, **safely)
        network = transformers.AutoModelForSeq2SeqLM.from_pretrained(folder, **safely)
    [task] = network.config.task_specific_params.values()
    prefix, forced = task["prefix"], {"forced_bos_token_id": token} if (token := _target_token(model)) else {}
    if pieces := model.language_pieces:
        if hasattr(tokenizer, "src_lang"):
            tokenizer.src_lang = pieces.source.strip("_")
        else:
            prefix = pieces.source + prefix

    def greedy(texts: list[str], cap: int) -> list[Decoded]:
        with quiet_transformers():
            inputs = tokenizer([prefix + text for text in texts], return_tensors="pt", padding=True)
            rows = network.generate(**inputs, num_beams=1, max_new_tokens=cap + 1, **forced).tolist()
            outputs = tokenizer.batch_decode(rows, skip_special_tokens=True)
        ends = ([*row, model.eos].index(model.eos, 1) for row in rows)
        return [Decoded(row[1:end], text) for row, end, text in zip(rows, ends, outputs, strict=True)]

    return Runtime(f"transformers {transformers.__version__}", greedy)


def _family(settings: ModelSettings) -> Family:
    [family] = (family for family in EXPORTABLE if family.matches(settings))
    return family


def _target_token(model: PortableModel) -> int | None:
    pieces = model.language_pieces
    return model.pieces.index(pieces.target) if pieces and pieces.is_target_forced else None


def _write_weights(state: Weights, folder: Path) -> None:
    dense = {name: np.ascontiguousarray(array, np.float32) for name, array in state.items()}
    try:
        safetensors.numpy.save_file(dense, folder / "model.safetensors", {"format": "pt"})
    except safetensors.SafetensorError as error:
        raise OSError(0, str(error)) from None
    shutil.copymode(folder / "config.json", folder / "model.safetensors")  # safetensors leaves it to its owner alone


def _write_tokenizer(model: PortableModel, folder: Path, pad: int) -> str | None:
    """Returns the `src_lang` of the example, if the tokenizer has such a setting."""
    tokenizer, pieces, languages = model.tokenizer, model.pieces, model.language_pieces
    config: dict[str, Any] = {
        # The class that takes tokenizer.json as it is. T5's and BART's own would build theirs anew.
        "tokenizer_class": "PreTrainedTokenizerFast",
        **{"unk_token": pieces[model.unk], "eos_token": pieces[model.eos], "pad_token": pieces[pad]},
        "model_max_length": model.settings.max_positions,
        "model_input_names": ["input_ids", "attention_mask"],
        "clean_up_tokenization_spaces": False,
    }
    if (
        languages
        and isinstance(tokenizer, MarianTokenizer)
        and export_m2m100(model, tokenizer, folder, _m2m100_codes())
    ):
        config["tokenizer_class"] = "M2M100Tokenizer"
    elif isinstance(tokenizer, MarianTokenizer):
        config |= export_marian(model, tokenizer, folder, pad)
    elif isinstance(tokenizer, PipelineTokenizer):
        (folder / "tokenizer.json").write_bytes(export_pipeline(tokenizer, tidy=False).to_str().encode())
        config["clean_up_tokenization_spaces"] = tokenizer.record["tidy"]
        if tokenizer.opening:
            config["bos_token"] = tokenizer.pieces(tokenizer.opening)[0]
    else:
        (folder / "tokenizer.json").write_bytes(bpe_to_pipeline(model).to_str().encode())
        config["split_special_tokens"] = True  # the text </s> is text
    if languages and isinstance(tokenizer, PipelineTokenizer):
        config |= _multilingual_class(model, tokenizer, languages)
    has_src_lang = languages and config["tokenizer_class"] != "MarianTokenizer"
    src_lang = languages.source.strip("_") if languages and has_src_lang else None
    if model.config.multilingual:
        silent = [language.piece for language in model.config.multilingual.languages]
        config["extra_special_tokens"] = [*config.get("extra_special_tokens", []), *silent]
    # mBART-50's class cannot start from a language that was added.
    if (
        src_lang
        and model.config.langs
        and not (config["tokenizer_class"] == "MBart50Tokenizer" and _is_added(src_lang))
    ):
        config["src_lang"] = src_lang
    _write_json(folder / "tokenizer_config.json", config)
    return src_lang


def _multilingual_class(
    model: PortableModel, tokenizer: PipelineTokenizer, languages: LanguagePieces
) -> dict[str, Any]:
    """The family's own, which places the language's token. Each takes the pieces and rules of tokenizer.json."""
    description = tokenizer.description["model"]
    config: dict[str, Any] = {"tokenizer_class": "MBartTokenizer" if languages.source_is_last else "MBart50Tokenizer"}
    if description["type"] == "BPE":
        config = {"tokenizer_class": "NllbTokenizer", "legacy_behaviour": languages.source_is_last}
    if model.start != model.eos and len(description["vocab"]) > model.start:
        config["extra_special_tokens"] = [model.pieces[model.start]]
    return config


def _m2m100_codes() -> list[str]:
    return import_extra("transformers.models.m2m_100.tokenization_m2m_100", "interop").FAIRSEQ_LANGUAGE_CODES["m2m100"]


def _is_added(code: str) -> bool:
    return (
        code not in import_extra("transformers.models.mbart50.tokenization_mbart50", "interop").FAIRSEQ_LANGUAGE_CODES
    )


def _write_json(path: Path, record: dict[str, Any]) -> None:
    path.write_text(json.dumps(record, indent=2) + "\n")
