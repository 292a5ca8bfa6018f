"""Speech corpora: the sources name recordings, by paths that start from the list's own folder."""

import dataclasses
from collections.abc import Sequence
from pathlib import Path

from dragoman.audio.recordings import BadRecordingError, Recording, names_recording
from dragoman.corpus.corpus import Corpus
from dragoman.errors import DragomanError
from dragoman.text.wording import counted, listed

_MAX_NAMED = 8  # faulty recordings
_SAMPLE = 200


def names_recordings(corpus: Corpus, folder: Path) -> bool:
    """Whether the sources are recordings. If the targets are, the corpus is refused."""
    if _names(corpus.sources):
        return True
    if any((folder / name).is_file() for name in _names(corpus.targets)):
        raise DragomanError(
            f"The targets in {corpus.name} name recordings, but a model writes text.",
            "Give --columns the column of the paths and then that of their texts, such as 2,1 or path,sentence.",
        )
    return False


def _names(texts: Sequence[str]) -> list[str]:
    """Of the first texts, those that name audio files, if at least half do. A header may be among the rest."""
    sample = [text for text in texts[:_SAMPLE] if text.strip()]
    names = [text for text in sample if len(text) < 1000 and names_recording(text)]
    return names if 2 * len(names) >= len(sample) else []


def with_recordings(corpus: Corpus, path: Path, strict: bool) -> Corpus:
    """A row whose recording is missing, empty or too long to train on is dropped and named.

    If `strict`, one that cannot be read is refused, and its length is for the model to judge.
    """
    if path.is_dir():
        raise DragomanError(f"The files in {path} list recordings.", "Name one list in place of the folder.")
    start = next(index for index, name in enumerate(corpus.sources) if names_recording(name))
    recordings: list[str] = []
    targets, faults, lost, heading = [], [], [], []
    for index, (name, target, line) in enumerate(zip(corpus.sources, corpus.targets, corpus.lines, strict=True)):
        recording = Recording(name, path.parent, f"{path}, line {line}")
        if index < start and name.strip() and not recording.path.is_file():  # a header, whatever its words
            heading.append(line)
            continue
        try:
            if name.strip():
                _ = recording.measures  # which reads the file's header
                if not strict:
                    recording.check_length()
        except BadRecordingError as error:
            if strict:
                raise
            faults.append(error)
            lost.append(line)
        else:
            recordings.append(recording)
            targets.append(target)
    if len(faults) > len(recordings):
        raise DragomanError(
            f"{len(faults):,} of {counted(len(faults) + len(recordings), 'row')} are unfit. {faults[0].cause}",
            faults[0].advice,
        )
    skipped = [f"Took {listed(heading)}, above the first recording, for a header."] if heading else []
    notes = (*corpus.notes, *skipped, *(fault.cause for fault in faults[:_MAX_NAMED]))
    dropped = {**corpus.dropped, **({"with an unfit recording": lost} if lost else {})}
    return dataclasses.replace(corpus, sources=recordings, targets=targets, dropped=dropped, notes=notes, lines=())
