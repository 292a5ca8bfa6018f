"""The parts of the benchmark. Each yields its figures as soon as it has them."""

from benchmarks import (
    checks,
    exports,
    inference,
    large_corpus,
    pretrained,
    quality,
    real_text,
    serving,
    tasks,
    training,
)

PARTS = {
    "multi30k": (training.multi30k, "multi30k/tok"),
    "speed": (training.equal_shape, "multi30k/tok"),
    "eole": (training.race, "multi30k/tok"),
    "record": (quality.record, "multi30k/tok"),
    "budgets": (quality.budgets, "multi30k/tok"),
    "wixarika": (quality.wixarika, "americasnlp-es-hch"),
    "monolingual": (quality.monolingual, "multi30k/tok"),
    "scale": (training.scale, "tatoeba-fra-eng"),
    "large": (large_corpus.large_corpus, "."),
    "wmt14": (large_corpus.wmt14_rate, "."),
    "chinese": (training.chinese, "tatoeba-cmn-eng"),
    "raw": (training.raw, "multi30k/raw"),
    "profile": (training.profile, "."),
    "engine": (inference.against_ctranslate2, "."),
    "text": (real_text.real_text, "multi30k/raw"),
    "checks": (checks.checks, "."),
    "server": (serving.against_fastapi, "multi30k/tok"),
    "imports": (pretrained.imports, "newstest2014"),
    "trainer": (pretrained.against_trainer, "."),
    "export": (exports.exports, "."),
    "g2p": (tasks.g2p, "g2p"),
    "babi": (tasks.babi, "babi"),
    "scitldr": (tasks.scitldr, "scitldr"),
    "speech": (tasks.speech, "spoken-digits"),
}
"""Each part, and where its corpus lies in the data folder."""

NEED_EOLE = {"speed", "eole"}
