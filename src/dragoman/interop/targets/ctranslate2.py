"""Export to CTranslate2: a folder in float32, with the tokenizer and the decoding options beside the model."""

import json
import math
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from sentencepiece import SentencePieceProcessor

from dragoman.config.generation import GenerationConfig
from dragoman.config.settings import MAX_TOKENS, ModelSettings
from dragoman.errors import import_extra
from dragoman.interop.model_card import model_card
from dragoman.interop.parity import Decoded, Runtime
from dragoman.interop.portable import EMBEDDINGS, MASKED_LOGIT, PortableModel, require_text_transformer, sinusoid_table
from dragoman.interop.tokenizers import export_pipeline, export_sentencepiece
from dragoman.storage.folder import ModelConfig
from dragoman.text.imported import LANGUAGE_TAG, PipelineTokenizer
from dragoman.text.tokenizer import Tokenizer

SENTENCEPIECE = "sentencepiece.model"
_PIPELINE, _OPTIONS = "tokenizer.json", "options.json"
_ACTIVATIONS = {"relu": "RELU", "gelu": "GELU", "gelu_tanh": "GELUTanh", "swish": "SWISH"}

_USAGE = """\
import json
import ctranslate2, {library}

folder, texts = ".", ["Your text."]
tokenizer = {load}
options = json.load(open(f"{{folder}}/options.json"))
translator = ctranslate2.Translator(folder)  # or with compute_type="int8"
results = translator.translate_batch([{encode} for text in texts]{opening}, **options)
outputs = [{decode} for result in results]"""
_SENTENCEPIECE_USAGE = {
    "library": "sentencepiece",
    "load": 'sentencepiece.SentencePieceProcessor(f"{folder}/sentencepiece.model")',
    "encode": "tokenizer.encode({}text, out_type=str)",
    "decode": "tokenizer.decode(result.hypotheses[0])",
}
_TAGGED_USAGE = _SENTENCEPIECE_USAGE | {  # a tag such as >>deu<< is one token
    "library": "re, sentencepiece",
    "encode": r'[*re.findall("^>>.*?<<", text), *tokenizer.encode({}re.sub(r"^>>.*?<<\s*", "", text), out_type=str)]',
}
_PIPELINE_USAGE = {
    "library": "tokenizers",
    "load": 'tokenizers.Tokenizer.from_file(f"{folder}/tokenizer.json")',
    "encode": "tokenizer.encode({}text, add_special_tokens=False).tokens",
    "decode": "tokenizer.decode([i for i in map(tokenizer.token_to_id, result.hypotheses[0]) if i is not None])",
}


def check_supported(config: ModelConfig, tokenizer: Tokenizer) -> None:
    require_text_transformer("CTranslate2", config.model)
    import_extra("ctranslate2", "interop")


def supported_generation(generation: GenerationConfig, settings: ModelSettings) -> GenerationConfig:
    """The config as CTranslate2 will carry it out. Its beam always stops at a count, and bans before its softmax."""
    generation = replace(generation, penalized=())
    if generation.beam == 1:
        return generation
    alters_scores = (
        generation.banned or generation.no_repeat or generation.min_tokens > 1 or generation.repetition_penalty != 1
    )
    return replace(generation, stop_early=True, renormalize=generation.renormalize or bool(alters_scores))


def write(model: PortableModel, folder: Path) -> list[str]:
    write_weights(model, folder)
    tokenizer = model.tokenizer
    if isinstance(tokenizer, PipelineTokenizer):
        usage = _PIPELINE_USAGE
        (folder / _PIPELINE).write_bytes(export_pipeline(tokenizer, tokenizer.record["tidy"]).to_str().encode())
    else:
        tagged = tokenizer.tags and not model.config.prefix
        usage = _TAGGED_USAGE if tagged else _SENTENCEPIECE_USAGE
        (folder / SENTENCEPIECE).write_bytes(export_sentencepiece(model))
    (folder / _OPTIONS).write_text(json.dumps(decoding_options(model), indent=2) + "\n")
    prefix, opening = split_prefix(model.config, tokenizer)[1], _opening(model)
    before, after = _around_source(model)
    encode = usage["encode"].format(f"{prefix!r} + " if prefix else "")
    usage = usage | {
        "encode": " + ".join(filter(None, [repr(before) if before else "", encode, repr(after) if after else ""]))
    }
    code = _USAGE.format(**usage, opening=f", [{opening!r}] * len(texts)" if opening else "")
    (folder / "README.md").write_bytes(model_card(model, code).encode())
    notes = ["Its README.md has the lines of Python that run it."]
    if model.generation.beam > 1 and model.generation.repetition_penalty != 1:
        notes.append("CTranslate2's beam applies repetition_penalty to logits, and Dragoman's to log-probabilities.")
    return notes


def load(model: PortableModel, folder: Path) -> Runtime:
    options, prefix = json.loads((folder / _OPTIONS).read_text()), split_prefix(model.config, model.tokenizer)[1]
    if (folder / SENTENCEPIECE).exists():
        processor = SentencePieceProcessor(model_proto=(folder / SENTENCEPIECE).read_bytes())
        return run_translator(
            model, folder, options, lambda text: _encode(model, processor, prefix + text), processor.decode_pieces
        )
    pipeline = import_extra("tokenizers", "interop").Tokenizer.from_buffer((folder / _PIPELINE).read_bytes())
    return run_translator(
        model,
        folder,
        options,
        lambda text: pipeline.encode(prefix + text, add_special_tokens=False).tokens,
        lambda pieces: pipeline.decode([i for i in map(pipeline.token_to_id, pieces) if i is not None]),
    )


def _encode(model: PortableModel, processor: SentencePieceProcessor, text: str) -> list[str]:
    tag, rest = _split_tag(text, model.tokenizer)
    return ([tag] if tag else []) + processor.encode(rest, out_type=str)


def run_translator(
    model: PortableModel,
    folder: Path,
    options: dict[str, Any],
    encode: Callable[[str], list[str]],
    decode: Callable[[list[str]], str],
) -> Runtime:
    library = import_extra("ctranslate2", "interop")
    translator = library.Translator(str(folder), compute_type="float32", intra_threads=torch.get_num_threads())
    ids, opening = {name: i for i, name in enumerate(model.pieces)}, _opening(model)
    before, after = _around_source(model)

    def greedy(texts: list[str], cap: int) -> list[Decoded]:
        lengths = {"max_decoding_length": cap, "min_decoding_length": min(cap, options["min_decoding_length"])}
        results = translator.translate_batch(
            [[*before, *encode(text), *after] for text in texts],
            [opening] * len(texts) if opening else None,
            **options | lengths | {"beam_size": 1},
        )
        outputs = (result.hypotheses[0] for result in results)
        return [Decoded([ids[name] for name in pieces], decode(pieces) if pieces else "") for pieces in outputs]

    return Runtime(f"CTranslate2 {library.__version__}", greedy)


def _opening(model: PortableModel) -> list[str]:
    pieces = model.language_pieces
    return [pieces.target] if pieces and pieces.is_target_forced else model.forced_prefix


def _around_source(model: PortableModel) -> tuple[list[str], list[str]]:
    """What users put before and after a multilingual model's source. As in CTranslate2's own NLLB, that has the end."""
    if not (pieces := model.language_pieces):
        return [], []
    end = model.pieces[model.eos]
    return ([], [end, pieces.source]) if pieces.source_is_last else ([pieces.source], [end])


def decoding_options(model: PortableModel) -> dict[str, Any]:
    generation = model.generation
    return {
        "beam_size": generation.beam,
        "length_penalty": generation.length_penalty,
        "min_decoding_length": generation.min_tokens,
        "max_decoding_length": generation.max_tokens,
        "no_repeat_ngram_size": generation.no_repeat,
        "repetition_penalty": generation.repetition_penalty,
        "max_input_length": 0,  # or a long input is cut without a word
    }


def split_prefix(config: ModelConfig, tokenizer: Tokenizer) -> tuple[str | None, str]:
    """The token that CTranslate2 itself can put before each source, as its BOS; and the text that is left to users."""
    if isinstance(tokenizer, PipelineTokenizer) and tokenizer.opening:
        return tokenizer.pieces(tokenizer.opening)[0], config.prefix
    return _split_tag(config.prefix, tokenizer)


def _split_tag(text: str, tokenizer: Tokenizer) -> tuple[str | None, str]:
    tag = LANGUAGE_TAG.match(text)
    if tag and tag[1] in tokenizer.tags:
        return tag[1], text[tag.end() :]
    return None, text


def write_weights(model: PortableModel, folder: Path) -> None:
    specs, settings = import_extra("ctranslate2.specs", "interop"), model.settings
    shape = {
        "pre_norm": settings.norm == "pre",
        "activation": specs.Activation[_ACTIVATIONS[settings.activation]],
        "layernorm_embedding": settings.embedding_norm,
        "relative_attention_bias": settings.positions == "relative",
        "ffn_glu": settings.gated,
        "rms_norm": settings.norm_type == "rms",
        "head_dim": settings.d_k,
    }
    spec = specs.TransformerSpec(
        specs.TransformerEncoderSpec(settings.encoder_layers, settings.heads, **shape),
        specs.TransformerDecoderSpec(settings.decoder_layers, settings.heads, **shape),
    )
    spec.encoder.embeddings[0].weight, spec.decoder.embeddings.weight, spec.decoder.projection.weight = (
        model.weights[name] for name in EMBEDDINGS
    )
    # CTranslate2 bans before its softmax, so a bias does the same, and users need pass nothing.
    spec.decoder.projection.bias = bias = model.masked_bias()
    bias[list(model.generation.banned)] = MASKED_LOGIT
    _fill_stack(model, spec.encoder, "encoder", "positions")
    _fill_stack(model, spec.decoder, "decoder", "target_positions")

    config, first = spec.config, split_prefix(model.config, model.tokenizer)[0]
    config.unk_token, config.eos_token = model.pieces[model.unk], model.pieces[model.eos]
    config.decoder_start_token, config.bos_token = model.pieces[model.start], first or model.pieces[model.start]
    config.add_source_bos, config.add_source_eos = bool(first), not model.config.multilingual
    config.layer_norm_epsilon = settings.norm_epsilon
    spec.register_source_vocabulary(model.pieces)
    spec.register_target_vocabulary(model.pieces)
    spec.validate()
    spec.optimize()  # stores equal arrays once
    folder.mkdir()
    spec.save(str(folder))


def _fill_stack(model: PortableModel, stack: Any, name: str, positions: str) -> None:
    settings, weights = model.settings, model.weights

    def norm(spec: Any, name: str) -> None:
        spec.gamma = weights[f"{name}.weight"]
        if settings.norm_type == "layer":
            spec.beta = weights[f"{name}.bias"]

    def linear(spec: Any, block: str, *parts: str) -> None:
        for kind in ("weight", "bias") if settings.biases else ("weight",):
            arrays = [weights[f"{block}.{part}.{kind}"] for part in parts]
            setattr(spec, kind, np.concatenate(arrays) if len(arrays) > 1 else arrays[0])

    def attention(spec: Any, block: str, *groups: tuple[str, ...]) -> None:
        for projection, parts in zip(spec.linear, (*groups, ("output",)), strict=True):
            linear(projection, block, *parts)
        spec.queries_scale = (
            1.0 if settings.score == "dot" else 1 / math.sqrt(settings.attention_width // settings.heads)
        )

    stack.scale_embeddings = settings.scale_embeddings
    if settings.positions == "sinusoidal":  # CTranslate2's own table is not the paper's
        stack.position_encodings.encodings = sinusoid_table(settings, MAX_TOKENS)
    elif settings.positions == "learned":
        stack.position_encodings.encodings = weights[f"{positions}.table.weight"]
    if settings.embedding_norm:
        norm(stack.layernorm_embedding, f"{positions}.norm")
    if settings.norm == "pre":
        norm(stack.layer_norm, f"{name}.norm")
    for index, layer in enumerate(stack.layer):
        at, sublayers = f"{name}.layers.{index}", [layer.self_attention, layer.ffn]
        attention(layer.self_attention, f"{at}.self_attention", ("query", "key", "value"))
        if settings.positions == "relative":
            layer.self_attention.relative_attention_bias = weights[f"{at}.self_attention.heads.relative.table.weight"]
            layer.self_attention.relative_attention_max_distance = np.int32(settings.relative_distance)
        if name == "decoder":
            attention(layer.attention, f"{at}.cross_attention", ("query",), ("key", "value"))
            sublayers.insert(1, layer.attention)
        linear(layer.ffn.linear_0, f"{at}.feed_forward", "inner")
        linear(layer.ffn.linear_1, f"{at}.feed_forward", "output")
        if settings.gated:
            linear(layer.ffn.linear_0_noact, f"{at}.feed_forward", "gate")
        for number, sublayer in enumerate(sublayers):
            norm(sublayer.layer_norm, f"{at}.residuals.{number}.norm")
