"""Marian's Transformer as ours: its options as settings, and its weights under our names."""

import re
import reprlib
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dragoman.config.settings import ModelSettings
from dragoman.errors import DragomanError
from dragoman.interop.families.marian import interleaving, permute_features
from dragoman.interop.marian.formats import damaged
from dragoman.interop.portable import SOURCE_EMBEDDING, TARGET_EMBEDDING
from dragoman.interop.tokenizers import TokenMap
from dragoman.storage.folder import OUTPUT_MASK, Weights
from dragoman.text.lines import harmless
from dragoman.text.tokenizer import BOS

_DEFAULTS: dict[str, Any] = {
    "dim-emb": 512,
    "enc-depth": 1,
    "dec-depth": 1,
    "dec-cell": "gru",
    "transformer-heads": 8,
    "transformer-attention-mask": "default",
    "transformer-dim-ffn": 2048,
    "transformer-ffn-depth": 2,
    "transformer-ffn-activation": "swish",
    "transformer-preprocess": "",
    "transformer-postprocess": "dan",
    "transformer-postprocess-emb": "d",
    "transformer-postprocess-top": "",
    "transformer-decoder-autoreg": "self-attention",
    "transformer-decoder-dim-ffn": 0,
    "transformer-decoder-ffn-depth": 0,
    "transformer-tied-layers": [],
}
"""Marian's own, which hold where a model is older than the option."""

_MAY_CHANGE_ARITHMETIC = re.compile("transformer-.*|right-left|ulr|lemma-dim-emb|factors-dim-emb")
"""Unless it is known to be harmless, such an option must be off. So a future one is refused, too."""
_HARMLESS = re.compile("transformer-(dim-aan|aan-.*|guided-alignment-layer|alibi-.*|dropout.*|depth-scaling)")

# The first releases in which these were as everywhere else.
_NORMED_KEYS = (1, 11, 0)  # before, pre-norm left the keys and values of self-attention as they were
_EXACT_GELU = (1, 12, 3)  # before, it was x sigmoid(1.702 x)

_MAX_POSITIONS = 512  # as on the hub. These models have seen sentences of 100 to 300 pieces


def import_settings(name: str, stated: dict[str, Any], vocab_size: int, is_joint: bool) -> ModelSettings:
    """Unless the vocabulary `is_joint`, a row means another piece on each side, and our ids cannot share a table."""
    options = _DEFAULTS | stated
    _check_supported(name, options)
    is_recurrent = options["transformer-decoder-autoreg"] == "rnn"
    is_shared = is_joint and _shares_embeddings(options)
    try:
        return ModelSettings(
            vocab_size=vocab_size,
            d_model=options["dim-emb"],
            d_ff=options["transformer-dim-ffn"],
            heads=options["transformer-heads"],
            encoder_layers=options["enc-depth"],
            decoder_layers=options["dec-depth"],
            norm="pre" if _steps(options, "preprocess") else "post",
            norm_epsilon=1e-6,
            activation=options["transformer-ffn-activation"],
            decoder="ssru" if is_recurrent else "attention",
            sinusoids="tensor2tensor",
            tie_embeddings=is_shared,
            tie_generator=not is_shared or _ties_generator(options),
            dropout=0.0 if is_recurrent else 0.1,  # no file states it, but students are distilled without
            max_positions=_MAX_POSITIONS,
        )
    except DragomanError as error:
        raise DragomanError(f"Dragoman's Transformer cannot hold {name}. {error.cause}") from None


def _check_supported(name: str, options: dict[str, Any]) -> None:
    def require(option: str, holds: bool, needed: str) -> None:
        if not holds:
            given = harmless(f"{option}: {reprlib.repr(options.get(option))}")
            raise DragomanError(f"{name} has the Marian option {given}, and Dragoman can compute only {needed}.")

    def one_of(option: str, *values: object) -> None:
        require(option, options.get(option) in values, " or ".join(map(repr, values)))

    one_of("type", "transformer")
    one_of("transformer-decoder-autoreg", "self-attention", "rnn")
    if options["transformer-decoder-autoreg"] == "rnn":
        one_of("dec-cell", "ssru")
        require("layer-normalization", not options.get("layer-normalization"), "an SSRU without it")
    one_of("transformer-attention-mask", "default")
    one_of("transformer-ffn-depth", 2)
    one_of("transformer-decoder-ffn-depth", 0, 2)
    one_of("transformer-decoder-dim-ffn", 0, options["transformer-dim-ffn"])
    one_of("transformer-ffn-activation", "relu", "swish", "gelu")
    require("input-types", options.get("input-types") in (None, [], ["sequence"] * 2), "a sequence on each side")

    release = _release(options.get("version"))
    is_exact = options["transformer-ffn-activation"] != "gelu" or release >= _EXACT_GELU
    require("transformer-ffn-activation", is_exact, "the GELU of Marian 1.12.3 and later, not its older approximation")
    before = _steps(options, "preprocess")
    require("transformer-preprocess", before in ("", "n"), "'' or 'n'")
    require("transformer-preprocess", not before or release >= _NORMED_KEYS, "the pre-norm of Marian 1.11 and later")
    after = "a" if before else "an"
    require("transformer-postprocess", _steps(options, "postprocess") == after, f"'d{after}' with that preprocess")
    require(
        "transformer-postprocess-top", _steps(options, "postprocess-top") == before, f"{before!r} with that preprocess"
    )
    require("transformer-postprocess-emb", not _steps(options, "postprocess-emb"), "'d'")

    tied = options["transformer-tied-layers"] or []
    fits = isinstance(tied, list) and len(tied) in (0, options["dec-depth"]) and all(type(n) is int for n in tied)
    require("transformer-tied-layers", fits, "a layer's number for each layer of the decoder")
    for option, value in options.items():
        if _MAY_CHANGE_ARITHMETIC.fullmatch(option) and option not in _DEFAULTS and not _HARMLESS.fullmatch(option):
            require(option, not value, "a model without it")


def _release(version: object) -> tuple[int, ...]:
    """Of the Marian that saved the model, from such as "v1.12.0 65bf82f 2023-02-21"."""
    numbers = re.match(r"v?(\d{1,4})\.(\d{1,4})\.(\d{1,4})", version) if isinstance(version, str) else None
    return tuple(map(int, numbers.groups())) if numbers else ()


def _steps(options: dict[str, Any], place: str) -> str:
    """What is done around a sublayer: a for add and n for norm. Dropout, d, is none of the arithmetic."""
    steps = options[f"transformer-{place}"] or ""
    return steps.replace("d", "") if isinstance(steps, str) else "?"


def _shares_embeddings(options: dict[str, Any]) -> bool:
    return bool(options.get("tied-embeddings-all") or options.get("tied-embeddings-src"))


def _ties_generator(options: dict[str, Any]) -> bool:
    return bool(options.get("tied-embeddings-all") or options.get("tied-embeddings"))


def _table_names(options: dict[str, Any]) -> tuple[str, str]:
    return ("Wemb", "Wemb") if _shares_embeddings(options) else ("encoder_Wemb", "decoder_Wemb")


def table_sizes(name: str, options: dict[str, Any], arrays: Weights) -> tuple[int, int]:
    """The rows of the source's and the target's embeddings."""
    _check_supported(name, _DEFAULTS | options)  # another kind of model has other tables, and should be told so
    for table in _table_names(options):
        if table not in arrays or arrays[table].ndim != 2:
            raise damaged(name, f"it lacks the table {table}")
    source, target = (len(arrays[table]) for table in _table_names(options))
    return source, target


def import_weights(
    name: str, options: dict[str, Any], arrays: Weights, settings: ModelSettings, tokens: TokenMap
) -> Weights:
    unused = arrays.keys() - {"Wpos"}  # which old models hold, though they read sinusoids

    def take(key: str, *shape: int) -> NDArray[Any]:
        if key not in arrays or arrays[key].shape != shape:
            found = list(arrays[key].shape) if key in arrays else "missing"
            raise damaged(name, f"{key} is {found}, where its options call for {list(shape)}")
        unused.discard(key)
        return arrays[key]

    d, (sources, targets) = settings.d_model, table_sizes(name, options, arrays)
    source_table, target_table = _table_names(options)
    weights = {SOURCE_EMBEDDING: take(source_table, sources, d)[tokens.source]}
    if not settings.tie_embeddings:
        weights[TARGET_EMBEDDING] = take(target_table, targets, d)[tokens.target]
    for table in weights.values():
        table[BOS] = 0  # Marian's decoder starts from no token
    if not (settings.tie_embeddings and settings.tie_generator):
        if _ties_generator(options):
            generator = take(target_table, targets, d)
        elif "decoder_ff_logit_out_W" in arrays:  # as older releases stored it
            generator = take("decoder_ff_logit_out_W", d, targets).T
        else:
            generator = take("decoder_ff_logit_out_Wt", targets, d)
        weights["generator.weight"] = generator[tokens.target]
    omitted = options.get("output-omit-bias")
    [bias] = np.zeros((1, targets), np.float32) if omitted else take("decoder_ff_logit_out_b", 1, targets)
    weights |= {"generator.bias": bias[tokens.target], OUTPUT_MASK: tokens.output_mask}
    for ours, theirs, shape in layer_weights(settings, options.get("transformer-tied-layers")):
        weights[ours] = take(theirs, *shape).T if len(shape) == 2 else take(theirs, 1, *shape)[0]
    if unused:
        raise DragomanError(f"{name} has the weights {harmless(min(unused))}, for which our Transformer has no place.")
    return permute_features(weights, interleaving(d))


_Weight = tuple[str, str, tuple[int, ...]]  # our name, Marian's, and the shape of a vector or of Marian's matrix


def layer_weights(settings: ModelSettings, tied_layers: list[int] | None) -> Iterator[_Weight]:
    d, d_ff, pre = settings.d_model, settings.d_ff, "_pre" if settings.norm == "pre" else ""

    def linear(ours: str, theirs: str, letter: str, inputs: int = d, outputs: int = d) -> list[_Weight]:
        weight = f"{ours}.weight", f"{theirs}_W{letter}", (inputs, outputs)
        return [weight, (f"{ours}.bias", f"{theirs}_b{letter}", (outputs,))]

    def norm(ours: str, theirs: str, suffix: str) -> list[_Weight]:
        scale = f"{ours}.norm.weight", f"{theirs}_ln_scale{suffix}", (d,)
        return [scale, (f"{ours}.norm.bias", f"{theirs}_ln_bias{suffix}", (d,))]

    def attention(layer: str, part: str, theirs: str, residual: int) -> Iterator[_Weight]:
        for projection in ("query", "key", "value", "output"):
            yield from linear(f"{layer}.{part}.{projection}", theirs, projection[0])
        yield from norm(f"{layer}.residuals.{residual}", f"{theirs}_Wo", pre)

    def feed_forward(layer: str, theirs: str, residual: int) -> Iterator[_Weight]:
        yield from linear(f"{layer}.feed_forward.inner", theirs, "1", outputs=d_ff)
        yield from linear(f"{layer}.feed_forward.output", theirs, "2", inputs=d_ff)
        yield from norm(f"{layer}.residuals.{residual}", f"{theirs}_ffn", pre)

    for index in range(settings.encoder_layers):
        layer, theirs = f"encoder.layers.{index}", f"encoder_l{index + 1}"
        yield from attention(layer, "self_attention", f"{theirs}_self", 0)
        yield from feed_forward(layer, f"{theirs}_ffn", 1)
    for index, number in enumerate(tied_layers or range(1, settings.decoder_layers + 1)):
        layer, theirs = f"decoder.layers.{index}", f"decoder_l{number}"
        if settings.decoder == "ssru":
            yield f"{layer}.ssru.input.weight", f"{theirs}_rnn_W", (d, d)
            yield from linear(f"{layer}.ssru.forget", f"{theirs}_rnn", "f")
            yield from norm(f"{layer}.residuals.0", f"{theirs}_rnn" if pre else f"{theirs}_rnn_ffn", pre)
        else:
            yield from attention(layer, "self_attention", f"{theirs}_self", 0)
        yield from attention(layer, "cross_attention", f"{theirs}_context", 1)
        yield from feed_forward(layer, f"{theirs}_ffn", 2)
    if pre:
        yield from norm("encoder", "encoder_top", "")
        yield from norm("decoder", "decoder_top", "")
