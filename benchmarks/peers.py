"""A translator from text to text in each engine, as its users would write it. Each imports only its own libraries.

python -m benchmarks.peers FOLDER PREFIX BEAM FILE INTER INTRA BATCH is `dragoman translate` in CTranslate2.
"""

import json
import sys
from collections.abc import Callable
from pathlib import Path

Translate = Callable[[list[str], int], list[str]]


def ours(folder: Path, threads: int, verbatim: bool = False, **options: str) -> Translate:
    import dragoman

    model = dragoman.load(folder, threads=threads, **options)

    def translate(texts: list[str], beam: int) -> list[str]:
        return model.translate(texts, beam=beam, verbatim=verbatim)

    translate.engine = model.engine
    return translate


def ctranslate2(folder: Path, prefix: str, inter: int, intra: int, batch: int) -> Translate:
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
            search = options | {"beam_size": beam, "max_decoding_length": cap, "asynchronous": True}
            results.update(zip(some, translator.translate_batch([sources[i] for i in some], **search), strict=True))
        return [pieces.decode(results[i].result().hypotheses[0]) for i in range(len(texts))]

    return translate


def transformers(folder: Path, prefix: str, threads: int, batch: int) -> Translate:
    import torch
    import transformers

    torch.set_num_threads(threads)
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    model = transformers.AutoModelForSeq2SeqLM.from_pretrained(folder).eval()

    def translate(texts: list[str], beam: int) -> list[str]:
        order, outputs = sorted(texts, key=len), {}
        for start in range(0, len(order), batch):
            some = order[start : start + batch]
            inputs = tokenizer([prefix + text for text in some], padding=True, return_tensors="pt")
            ids = model.generate(**inputs, num_beams=beam, max_new_tokens=2 * inputs.input_ids.shape[1] + 10)
            outputs.update(zip(some, tokenizer.batch_decode(ids, skip_special_tokens=True), strict=True))
        return [outputs[text] for text in texts]

    return translate


if __name__ == "__main__":
    _, model_folder, model_prefix, width, file, *sizes = sys.argv
    lines = Path(file).read_text(encoding="utf-8").splitlines()
    print(*ctranslate2(Path(model_folder), model_prefix, *map(int, sizes))(lines, int(width)), sep="\n")
