"""Tiny multilingual models with random weights, in transformers and imported."""

from functools import cache
from typing import Any, NamedTuple

import torch

import dragoman
from benchmarks.multilingual_models import save_random
from tests.support.fakes import SENTENCES
from tests.support.pretrained import TARGETS

_SHAPE = {"d_model": 16, "d_ff": 24, "heads": 2, "encoder_layers": 1, "decoder_layers": 1}


class Both(NamedTuple):
    folder: Any  # the imported one
    original: Any  # transformers' folder
    model: Any
    tokenizer: Any
    notes: tuple[str, ...]


def imported(kind, tmp_path_factory):
    return _imported(kind, tmp_path_factory.getbasetemp() / f"multilingual-{kind}")


@cache
def _imported(kind, folder):
    """Once for all tests. mBART's older layout writes German, and the others have no direction of their own."""
    model, tokenizer = save_random(kind, folder / "theirs", [*SENTENCES, *TARGETS, "A B."] * 3, 70, _SHAPE)
    silent = [token for token in range(model.config.vocab_size) if tokenizer.decode([token], True) in ("", "<unk>")]
    silent += getattr(tokenizer, "lang_token_to_id", {}).values()
    with torch.no_grad():
        for name, parameter in model.named_parameters():
            parameter.normal_(1 if "norm.weight" in name else 0, 2 if "encoder_attn.out_proj.weight" in name else 0.6)
        model.get_decoder().layer_norm.weight.normal_()  # or a tied table would write the last token again and again
        # No target has a language's token after the first, so training makes those unlikely.
        model.lm_head.weight[silent] *= 0.2
    model.generation_config.max_length = 12
    model.save_pretrained(folder / "theirs")
    langs = ("en", "de") if kind == "mbart-cc25" else None
    result = dragoman.import_model(folder / "theirs", out=folder / "ours", langs=langs)
    return Both(folder / "ours", folder / "theirs", model, tokenizer, result.notes)


@cache
def with_wixarika(folder):
    """After a few steps on a made-up language under that code, which has a letter of its own."""
    pairs = [
        f"{source} {'a' * n}\t{target.replace('e', 'ɨ')}\n"
        for n in range(1, 21)
        for source, target in zip(SENTENCES, TARGETS, strict=True)
    ]
    (corpus := folder.with_name("pairs.tsv")).write_text("".join(pairs), encoding="utf-8")
    out, settings = folder.with_name("tuned"), {"learning_rate": 0.01, "validations": 1}
    dragoman.train(
        corpus, from_model=folder, out=out, langs=("es", "hch"), steps=8, settings=settings, threads=1, quiet=True
    )
    return out
