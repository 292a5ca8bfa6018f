"""A tiny Whisper with random weights, which transformers builds, and sounds to give it."""

import json

import numpy as np
import tokenizers

from dragoman.text.whisper import WhisperTokenizer

RATE = 16_000
LANGUAGES = ("en", "de", "jw")
CONTROLS = ("translate", "transcribe", "startoflm", "startofprev", "nospeech", "notimestamps")
SPECIALS = [f"<|{name}|>" for name in ("endoftext", "startoftranscript", *LANGUAGES, *CONTROLS)]
BYTES = {byte: number for number, byte in enumerate(sorted(tokenizers.pre_tokenizers.ByteLevel.alphabet()))}
IDS = BYTES | {name: len(BYTES) + number for number, name in enumerate(SPECIALS)}


def pipeline():
    built = tokenizers.Tokenizer(tokenizers.models.BPE(BYTES, []))
    built.pre_tokenizer, built.decoder = tokenizers.pre_tokenizers.ByteLevel(False), tokenizers.decoders.ByteLevel()
    built.add_special_tokens(SPECIALS)
    return built


def tokenizer(multilingual=True, positions=1500):
    record = {"kind": "whisper", "size": len(IDS) + positions + 1, "multilingual": multilingual}
    record |= {"specials": [IDS[f"<|{name}|>"] for name in ("startoflm", "startoftranscript", "endoftext")]}
    return WhisperTokenizer(
        record | {"start_is_new": False, "opening": [], "tidy": False, "pipeline": pipeline().to_str()}
    )


def save_whisper(folder, multilingual=True, generation=None, positions=100, **shape):
    """Returns transformers' own model. Its window is of two seconds."""
    import torch
    import transformers

    torch.manual_seed(0)
    end = IDS["<|endoftext|>"]
    ends = {"pad_token_id": end, "bos_token_id": end, "eos_token_id": end, "decoder_start_token_id": end + 1}
    sizes = {"d_model": 16, "encoder_layers": 2, "decoder_layers": 1, "encoder_ffn_dim": 24, "decoder_ffn_dim": 24}
    sizes |= {"encoder_attention_heads": 2, "decoder_attention_heads": 2, "vocab_size": len(IDS) + positions + 1}
    sizes |= {"max_source_positions": positions, "max_target_positions": 64, "begin_suppress_tokens": None}
    model = transformers.WhisperForConditionalGeneration(transformers.WhisperConfig(**ends | sizes | shape))
    with torch.no_grad():
        for name, parameter in model.named_parameters():
            parameter.normal_(1 if "norm.weight" in name else 0, 0.4)
    model.save_pretrained(folder)
    transformers.WhisperTokenizer(tokenizer_object=pipeline()).save_pretrained(folder)
    stated = ends | {"is_multilingual": multilingual, "max_length": 64, "suppress_tokens": [BYTES["#"]]}
    (folder / "generation_config.json").write_text(json.dumps(stated | (generation or {})))
    return model.eval()


def syllables(seconds, volume=0.3, pitch=300):
    """A tone that comes and goes three times a second, as speech does."""
    times = np.arange(round(seconds * RATE)) / RATE
    return (volume * np.sin(2 * np.pi * pitch * times) * np.sin(3 * np.pi * times) ** 4).astype(np.float32)


def silence(seconds):
    return np.zeros(round(seconds * RATE), np.float32)
