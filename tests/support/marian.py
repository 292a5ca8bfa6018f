"""Tiny models in Marian's own files, with random weights; and Marian's arithmetic on those arrays, in NumPy."""

import functools
import io
import math
import struct

import numpy as np
import sentencepiece

from benchmarks.marian_files import FIREFOX_OPTIONS, with_options, write_bin
from tests.support.fakes import SENTENCES

TARGETS = ["der rote Drachen", "ein blaues Boot", "der Stein ist rot", "ein Drachen ist kein Boot", "weiter", "nein!"]
D, D_FF, HEADS = 8, 12, 2
SHAPE = {"dim-emb": D, "transformer-dim-ffn": D_FF, "transformer-heads": HEADS, "enc-depth": 2, "dec-depth": 2}
FIREFOX = FIREFOX_OPTIONS | SHAPE
OPUS = FIREFOX | {"transformer-decoder-autoreg": "self-attention", "transformer-ffn-activation": "swish"}
PRE_NORM = {
    "version": "v1.12.0 65bf82f",
    "transformer-preprocess": "n",
    "transformer-postprocess": "da",
    "transformer-postprocess-top": "n",
}


@functools.cache
def vocabulary(side="both", byte_fallback=True):
    """A SentencePiece model, numbered as Firefox's are."""
    texts, proto = {"source": SENTENCES, "target": TARGETS, "both": [*SENTENCES, *TARGETS]}[side], io.BytesIO()
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter([*texts, "X1 (X2) X3"] * 3),
        model_writer=proto,
        **{"vocab_size": 330, "hard_vocab_limit": False, "num_threads": 1, "minloglevel": 2},
        **{"eos_id": 0, "unk_id": 1, "bos_id": -1, "byte_fallback": byte_fallback},
    )
    return sentencepiece.SentencePieceProcessor(model_proto=proto.getvalue())


class Network:
    """As in Marian, a weight comes into being when the forward pass first asks for it."""

    def __init__(self, options, sizes):
        self.options, self.sizes, self.arrays, self._random = options, sizes, {}, np.random.default_rng(0)
        self.log_probs([0], [0])

    def weight(self, name, *shape):
        if name not in self.arrays:
            self.arrays[name] = self._random.normal(1 if "scale" in name else 0, 0.5, shape).astype(np.float32)
        return self.arrays[name].astype(np.float64)

    def log_probs(self, source, target, candidates=None):
        """Of each token of the target. All ids are Marian's."""
        option, shared = self.options.get, self.options.get("tied-embeddings-all")
        tables = [
            self.weight("Wemb" if shared or option("tied-embeddings-src") else f"{side}_Wemb", size, D)
            for side, size in zip(("encoder", "decoder"), self.sizes, strict=True)
        ]
        memory = self._embedded(tables[0][source])
        for layer in ("encoder_l1", "encoder_l2"):
            memory = self._feed_forward(self._attention(memory, f"{layer}_self"), f"{layer}_ffn")
        memory = self._top(memory, "encoder_top")
        x = self._embedded(np.vstack([np.zeros(D), tables[1][target[:-1]]]))
        for layer in (f"decoder_l{number}" for number in option("transformer-tied-layers", [1, 2])):
            if option("transformer-decoder-autoreg") == "rnn":
                x = self._ssru(x, f"{layer}_rnn")
            else:
                x = self._attention(x, f"{layer}_self", causal=True)
            x = self._feed_forward(self._attention(x, f"{layer}_context", memory), f"{layer}_ffn")
        is_tied = shared or option("tied-embeddings")
        output = tables[1] if is_tied else self.weight("decoder_ff_logit_out_Wt", self.sizes[1], D)
        logits = self._top(x, "decoder_top") @ output.T
        if not option("output-omit-bias"):
            logits += self.weight("decoder_ff_logit_out_b", 1, self.sizes[1])
        total = np.exp(logits[:, sorted(candidates or range(self.sizes[1]))]).sum(-1)
        return logits[range(len(target)), target] - np.log(total)

    def _embedded(self, x):
        angles = np.arange(len(x))[:, None] * np.exp(-np.arange(D // 2) * math.log(10000) / (D // 2 - 1))
        return x * math.sqrt(D) + np.hstack([np.sin(angles), np.cos(angles)])

    def _norm(self, x, name, suffix=""):
        x = (x - x.mean(-1, keepdims=True)) / np.sqrt(x.var(-1, keepdims=True) + 1e-6)
        return x * self.weight(f"{name}_ln_scale{suffix}", 1, D) + self.weight(f"{name}_ln_bias{suffix}", 1, D)

    def _top(self, x, name):
        return self._norm(x, name) if self.options["transformer-preprocess"] else x

    def _around(self, x, sublayer, before, after):
        if self.options["transformer-preprocess"]:
            return x + sublayer(self._norm(x, before, "_pre"))
        return self._norm(x + sublayer(x), after)

    def _affine(self, x, name, letter, width=D):
        return x @ self.weight(f"{name}_W{letter}", x.shape[1], width) + self.weight(f"{name}_b{letter}", 1, width)

    def _attention(self, x, name, memory=None, causal=False):
        def attend(x):
            seen = x if memory is None else memory
            q, k, v = (
                self._affine(each, name, letter).reshape(-1, HEADS, D // HEADS).swapaxes(0, 1)
                for each, letter in ((x, "q"), (seen, "k"), (seen, "v"))
            )
            weights = np.exp(q @ k.mT / math.sqrt(D // HEADS))
            weights = np.tril(weights) if causal else weights
            return self._affine(np.hstack(weights / weights.sum(-1, keepdims=True) @ v), name, "o")

        return self._around(x, attend, f"{name}_Wo", f"{name}_Wo")

    def _feed_forward(self, x, name):
        def feed(x):
            h, is_relu = self._affine(x, name, "1", D_FF), self.options["transformer-ffn-activation"] == "relu"
            return self._affine(h.clip(0) if is_relu else h / (1 + np.exp(-h)), name, "2")

        return self._around(x, feed, f"{name}_ffn", f"{name}_ffn")

    def _ssru(self, x, name):
        def recur(x):
            cell, outputs = np.zeros(D), []
            for u, gate in zip(x @ self.weight(f"{name}_W", D, D), self._affine(x, name, "f"), strict=True):
                cell = u + (cell - u) / (1 + np.exp(-gate))
                outputs.append(cell.clip(0))
            return np.array(outputs)

        return self._around(x, recur, name, f"{name}_ffn")


def lexicon(lists, frequent=3, offsets=None):
    """The bytes of a binary shortlist, in which the source id i lists `lists[i]`."""
    offsets = np.cumsum([0, *map(len, lists)]) if offsets is None else offsets
    ids = np.array([token for each in lists for token in each], "<u4")
    body = struct.pack("<4Q", frequent, 50, len(offsets), len(ids)) + np.array(offsets, "<u8").tobytes() + ids.tobytes()
    checksum = 0
    for (word,) in struct.iter_unpack("<Q", body[: len(body) // 8 * 8]):
        checksum ^= (word + 0x9E3779B9 + (checksum << 6) + (checksum >> 2)) % 2**64
    return struct.pack("<2Q", 0xF11A48D5013417F5, checksum) + body


def some_lists(sizes):
    """Of pieces that are no bytes."""
    return np.random.default_rng(1).integers(258, sizes[1], (sizes[0], 1)).tolist()


def save_firefox(folder, options=FIREFOX, int8=False, shortlist=False):
    """Returns the network, and the vocabulary of each side."""
    folder.mkdir(parents=True, exist_ok=True)
    is_joint = options.get("tied-embeddings-all") or options.get("tied-embeddings-src")
    sides = [vocabulary()] * 2 if is_joint else [vocabulary("source"), vocabulary("target")]
    for name, side in zip(["vocab"] * 2 if is_joint else ["srcvocab", "trgvocab"], sides, strict=True):
        (folder / f"{name}.ende.spm").write_bytes(side.serialized_model_proto())
    network = Network(options, sizes := list(map(len, sides)))
    scales = {f"{name}_QuantMultA": np.ones((1, 1), np.float32) for name in ("Wemb", "none", "encoder_l1_ffn_W1")}
    write_bin(folder / "model.ende.intgemm.alphas.bin", with_options(network.arrays | scales, options), int8)
    if shortlist:
        (folder / "lex.50.50.ende.s2t.bin").write_bytes(lexicon(some_lists(sizes)))
    return network, sides


def save_opus(folder, tags=()):
    """As its zips unpack. Returns the network, and the id of each piece."""
    folder.mkdir(parents=True)
    sides = {side: vocabulary(side, byte_fallback=False) for side in ("source", "target")}
    pieces = {piece: None for side in sides.values() for piece in side.id_to_piece(list(range(len(side))))}
    ids = {piece: row for row, piece in enumerate([*pieces, *tags])}
    network = Network(OPUS, [len(ids)] * 2)
    np.savez(folder / "opus.spm32k.model1.npz.best-perplexity.npz", **with_options(network.arrays, OPUS))
    for name, side in sides.items():
        (folder / f"{name}.spm").write_bytes(side.serialized_model_proto())
    texts = {
        "opus.spm32k.vocab.yml": "".join(f'"{piece}": {row}\n' for piece, row in ids.items()),
        "decoder.yml": "vocabs:\n" + "  - /old/opus.spm32k.vocab.yml\n" * 2 + "beam-size: 6\nnormalize: 0.6\n",
        "README.md": f"* source language(s): eng\n* target language(s): {'deu nld' if tags else 'deu'}\n",
        "LICENSE": "Attribution 4.0 International\n\n====\n",
    }
    for name, text in texts.items():
        (folder / name).write_text(text, encoding="utf-8")
    return network, ids
