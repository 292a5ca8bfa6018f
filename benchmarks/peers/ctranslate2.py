"""CTranslate2 in int8, as its users would run it: as a function, as a command and behind FastAPI.

    python -m benchmarks.peers.ctranslate2 translate FOLDER PREFIX BEAM INTER INTRA FILE
    python -m benchmarks.peers.ctranslate2 serve FOLDER PREFIX BEAM INTER INTRA

The command's start-up is measured, so each function imports only what it needs itself.
"""

import json
import sys
from collections.abc import Callable
from pathlib import Path

Translate = Callable[[list[str], int], list[str]]

BATCH = 32  # sentences, where the batch has not been tuned


def export(model: Path, out: Path, sentencepiece_model: Path | None = None) -> None:
    """Dragoman's export, made as quick to load and to run as can be. Give a model that exports none its tokenizer."""
    import copy
    import shutil
    from unittest import mock

    from ctranslate2.specs import TransformerSpec

    import dragoman

    # Dragoman saves float32 and the whole vocabulary, so its specification is copied just before it is finished.
    unfinished, register = [], TransformerSpec.register_target_vocabulary

    def copy_and_register(spec: TransformerSpec, tokens: list[str]) -> None:
        unfinished.append((copy.deepcopy(spec), tokens))
        register(spec, tokens)

    (check := out.with_suffix(".check.txt")).write_text("A dog runs.\n")
    with mock.patch.object(TransformerSpec, "register_target_vocabulary", copy_and_register):
        dragoman.export(model, to="ctranslate2", out=out, check=check)
    [(spec, tokens)] = unfinished
    spec.register_target_vocabulary(_trim_output_layer(spec, tokens))
    spec.validate()
    spec.optimize(quantization="int8")
    (out / "shared_vocabulary.json").unlink()
    spec.save(str(out))
    if sentencepiece_model:
        shutil.copy(sentencepiece_model, out / "sentencepiece.model")


def _trim_output_layer(spec, tokens: list[str]) -> list[str]:
    """Keep only the tokens that the model may write, as Dragoman's engine does, and return them.

    A vocabulary map would do the same, but selects its rows anew for each batch.
    """
    decoder, special = spec.decoder, {spec.config.unk_token, spec.config.bos_token, spec.config.decoder_start_token}
    kept = [i for i, token in enumerate(tokens) if decoder.projection.bias[i] > -1000 or token in special]
    if len(kept) > 0.99 * len(tokens):  # too little gain for a second copy of a tied table
        return tokens
    decoder.embeddings.weight = decoder.embeddings.weight[kept]
    decoder.projection.weight, decoder.projection.bias = decoder.projection.weight[kept], decoder.projection.bias[kept]
    return [tokens[i] for i in kept]


def load(folder: Path, prefix: str, inter: int, intra: int, batch: int = BATCH, vmap: bool = False) -> Translate:
    """A function from texts and a beam to translations."""
    # Where they are installed, CTranslate2 imports these for its converters. A deployment has neither.
    sys.modules.update(torch=None, transformers=None)
    import ctranslate2

    options = json.loads((folder / "options.json").read_text())
    translator = ctranslate2.Translator(str(folder), compute_type="int8", inter_threads=inter, intra_threads=intra)
    import sentencepiece

    pieces = sentencepiece.SentencePieceProcessor(str(folder / "sentencepiece.model"), num_threads=inter)

    def translate(texts: list[str], beam: int) -> list[str]:
        if len(texts) == 1:  # a batch would start threads
            sources = [pieces.encode(prefix + texts[0], out_type=str)]
        else:
            sources = pieces.encode([prefix + text for text in texts], out_type=str)
        # It has no cap that follows the source, so each batch of like lengths gets one, or a loop would hold it up.
        order, results = sorted(range(len(texts)), key=lambda i: -len(sources[i])), {}
        for start in range(0, len(order), batch):
            some = order[start : start + batch]
            cap = min(3 * len(sources[some[0]]) // 2 + 10, options["max_decoding_length"])
            search = options | {"beam_size": beam, "max_decoding_length": cap, "use_vmap": vmap, "asynchronous": True}
            results.update(zip(some, translator.translate_batch([sources[i] for i in some], **search), strict=True))
        return [pieces.decode(results[i].result().hypotheses[0]) for i in range(len(texts))]

    return translate


def serve(translate: Translate, beam: int) -> None:
    """One plain route, on the same event loop and HTTP parser as Dragoman, with no access log."""
    import socket

    import uvicorn
    from fastapi import FastAPI
    from pydantic import BaseModel

    class Question(BaseModel):
        q: str
        source: str
        target: str

    class Answer(BaseModel):
        translatedText: str

    app = FastAPI()

    @app.post("/translate")
    def answer(question: Question) -> Answer:
        return Answer(translatedText=translate([question.q], beam)[0])

    listener = socket.create_server(("127.0.0.1", 0))
    print(f"Serving at http://127.0.0.1:{listener.getsockname()[1]}", file=sys.stderr, flush=True)
    uvicorn.Server(uvicorn.Config(app, access_log=False, log_level="error")).run([listener])


def main(command: str, folder: str, prefix: str, beam: str, inter: str, intra: str, file: str = "") -> None:
    translate = load(Path(folder), prefix, int(inter), int(intra))
    if command == "serve":
        serve(translate, int(beam))
    else:
        print(*translate(Path(file).read_text(encoding="utf-8").splitlines(), int(beam)), sep="\n")


if __name__ == "__main__":
    main(*sys.argv[1:])
