"""faster-whisper in int8, in each of the ways that its documentation offers for speed."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

from benchmarks.process import THREADS

Transcribe = Callable[[Sequence[Path], int], list[str]]


class Way(NamedTuple):
    workers: int = 1  # that share the threads, each with a recording of its own
    batched: bool = False  # Silero's voice detector cuts a recording into windows, which are searched together
    timestamps: bool = False

    def __str__(self) -> str:
        how = "batched" if self.batched else f"{self.workers} workers" if self.workers > 1 else "sequential"
        return f"{how}, timestamps" if self.timestamps else how


FOR_SHORT = (Way(workers=THREADS),)
FOR_LONG = (Way(), Way(timestamps=True), Way(batched=True))


def convert(name: str, out: Path) -> None:
    from ctranslate2.converters import TransformersConverter

    files = ["tokenizer.json", "preprocessor_config.json"]
    TransformersConverter(name, copy_files=files).convert(str(out), quantization="int8")


def load(folder: Path, way: Way) -> Transcribe:
    """With no second try at a higher temperature, and no text before a window to read: both only slow it."""
    from faster_whisper import BatchedInferencePipeline, WhisperModel

    threads = {"cpu_threads": THREADS // way.workers, "num_workers": way.workers}
    model = WhisperModel(str(folder), device="cpu", compute_type="int8", **threads)
    runner = BatchedInferencePipeline(model) if way.batched else model
    options = {"temperature": 0, "condition_on_previous_text": False, "without_timestamps": not way.timestamps}

    def transcribe(paths: Sequence[Path], beam: int) -> list[str]:
        def text_of(path: Path) -> str:
            segments, _ = runner.transcribe(str(path), language="en", beam_size=beam, **options)
            return "".join(segment.text for segment in segments)

        with ThreadPoolExecutor(way.workers) as pool:
            return list(pool.map(text_of, paths))

    return transcribe
