"""Convert the published data of a task into corpus files that Dragoman reads."""

import argparse
import json
import random
import re
import sys
import tarfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from benchmarks.harness import read_lines

Pair = tuple[str, str]

SPLITS = ("train", "dev", "test")
BABI_TASKS = {"qa1": "single-supporting-fact", "qa2": "two-supporting-facts"}
DIGITS = ("zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine")
STRINGS = {"dev": 100, "test": 300}
"""How many strings of digits are joined from each split's recordings."""
LONGEST_PAUSE = 0.2  # seconds

_RECORDING = re.compile(r"(\d)_([a-z]+)_(\d+)\.wav")


def g2p(data: Path, out: Path) -> None:
    """American English words and their phones, in the shared task's own splits."""
    for split in SPLITS:
        rows = (line.partition("\t") for line in read_lines(data / f"eng_us_{split}.tsv"))
        _write(out / f"{split}.tsv", ((word, phones) for word, _, phones in rows))


def babi(data: Path, out: Path) -> None:
    """The story so far and a question, and its answer. The last tenth of the training stories is the dev set."""
    for task, title in BABI_TASKS.items():
        train, test = (_stories(data / f"{task}_{title}_{split}.txt") for split in ("train", "test"))
        kept = len(train) * 9 // 10
        for split, stories in zip(SPLITS, (train[:kept], train[kept:], test), strict=True):
            _write(out / f"{task}-{split}.tsv", (pair for story in stories for pair in story))


def _stories(path: Path) -> list[list[Pair]]:
    """A story's lines are numbered from 1. A question has its answer after a tab, and is no part of the story."""
    stories: list[list[Pair]] = []
    told: list[str] = []
    for line in read_lines(path):
        number, _, rest = line.partition(" ")
        if number == "1":
            stories.append([])
            told = []
        text, *answer = rest.split("\t")
        if answer:
            stories[-1].append((" ".join([*told, text]), answer[0]))
        else:
            told.append(text)
    return stories


def xquad(data: Path, out: Path) -> None:
    """Every fourth article is the dev part, and the others are the test part."""
    articles = json.loads((data / "xquad.en.json").read_bytes())["data"]
    for split, part in (("dev", articles[::4]), ("test", [each for n, each in enumerate(articles) if n % 4])):
        (out / f"{split}.json").write_text(json.dumps({"data": part}), encoding="utf-8")


def scitldr(data: Path, out: Path) -> None:
    """A paper's abstract, and the first of its summaries, which is the authors' own."""
    for split in SPLITS:
        _write(out / f"{split}.tsv", ((" ".join(abstract), summary) for abstract, summary in papers(data, split)))


def papers(data: Path, split: str) -> list[tuple[list[str], str]]:
    """The sentences of each abstract, and its authors' summary."""
    records = map(json.loads, read_lines(data / f"{split}.jsonl"))
    return [(record["source"], record["target"][0]) for record in records]


@dataclass(frozen=True)
class Recording:
    path: str  # relative to the lists
    word: str
    speaker: str
    split: str


def speech(data: Path, out: Path) -> None:
    """Spoken digits, and strings of them. A speaker's takes 0 to 4 are the test set, and 5 and 6 the dev set."""
    recordings = sorted(_unpack(data / "recordings.tar.gz", out), key=lambda recording: recording.path)
    for split in SPLITS:
        chosen = [recording for recording in recordings if recording.split == split]
        _write(out / f"{split}.tsv", ((recording.path, recording.word) for recording in chosen))
        if split in STRINGS:
            _write(out / f"{split}-strings.tsv", _join_strings(chosen, split, out))


def _unpack(archive: Path, out: Path) -> Iterator[Recording]:
    (out / "recordings").mkdir(exist_ok=True)
    with tarfile.open(archive) as members:
        for member in members:
            if (name := _RECORDING.fullmatch(Path(member.name).name)) and (content := members.extractfile(member)):
                path, take = f"recordings/{name[0]}", int(name[3])
                (out / path).write_bytes(content.read())
                split = "test" if take < 5 else "dev" if take < 7 else "train"
                yield Recording(path, DIGITS[int(name[1])], name[2], split)


def _join_strings(recordings: Sequence[Recording], split: str, out: Path) -> Iterator[Pair]:
    """Each string is 3 to 7 of one speaker's recordings, with a silence between each two."""
    import numpy as np
    import soundfile

    (out / "strings").mkdir(exist_ok=True)
    draw, speakers = random.Random(split), sorted({recording.speaker for recording in recordings})
    for number in range(STRINGS[split]):
        speaker = speakers[number % len(speakers)]
        spoken = draw.choices([r for r in recordings if r.speaker == speaker], k=draw.randint(3, 7))
        parts = []
        for recording in spoken:
            samples, rate = soundfile.read(out / recording.path, dtype="int16")
            parts += [samples, np.zeros(round(rate * draw.uniform(0, LONGEST_PAUSE)), np.int16)]
        path = f"strings/{split}_{speaker}_{number}.wav"
        soundfile.write(out / path, np.concatenate(parts[:-1]), rate)
        yield path, " ".join(recording.word for recording in spoken)


def _write(path: Path, pairs: Iterable[Pair]) -> None:
    """Some abstracts hold line breaks, which would end a row, so each run of white space becomes one space."""
    rows = ("\t".join(" ".join(side.split()) for side in pair) + "\n" for pair in pairs)
    path.write_text("".join(rows), encoding="utf-8")


CONVERTERS: dict[str, tuple[Callable[[Path, Path], None], str]] = {
    "g2p": (g2p, "g2p"),
    "babi": (babi, "babi"),
    "xquad": (xquad, "xquad"),
    "scitldr": (scitldr, "scitldr"),
    "speech": (speech, "spoken-digits"),
}
"""Each task's converter, and where its published files lie in the data folder."""


def main(words: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.task_data", description=__doc__)
    parser.add_argument("name", choices=CONVERTERS, help="the task")
    parser.add_argument("data", type=Path, help="the folder that holds the corpora, or this task's folder in it")
    parser.add_argument("out", type=Path, help="the folder to write the corpus files in")
    arguments = parser.parse_args(words)

    convert, folder = CONVERTERS[arguments.name]
    data = arguments.data / folder if (arguments.data / folder).is_dir() else arguments.data
    try:
        arguments.out.mkdir(parents=True, exist_ok=True)
        convert(data, arguments.out)
    except FileNotFoundError as error:
        parser.error(f"there is no file {error.filename}; docs/benchmarks.md shows the layout of the data")
    except (OSError, tarfile.TarError) as error:
        parser.error(f"could not convert {data} into {arguments.out}: {error}")
    for path in sorted(arguments.out.glob("*.tsv")):
        print(f"{path}: {len(read_lines(path)):,} pairs", file=sys.stderr)


if __name__ == "__main__":
    main()
