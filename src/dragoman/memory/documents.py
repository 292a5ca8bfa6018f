"""A document in one language and its reviewed translation, read as the units of a memory.

A wrong pair would come back as approved, so passages pair off only by their keys, or where all are in the same places.
"""

import dataclasses
from collections.abc import Callable, Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from dragoman.corpus.corpus import Corpus
from dragoman.corpus.files import MAX_FILES
from dragoman.corpus.options import ReadOptions
from dragoman.errors import DragomanError
from dragoman.formats import EXTENSIONS, MAX_BYTES, File, open_document
from dragoman.memory.entries import Entry
from dragoman.memory.keys import key_of, normalised
from dragoman.memory.languages import UNNAMED, Langs
from dragoman.memory.memory import Memory
from dragoman.memory.sentences import paired_parts, source_parts
from dragoman.text.identification import language_identifier
from dragoman.text.languages import language_of, normalize_tag
from dragoman.text.lines import harmless, opened
from dragoman.text.passage import plain
from dragoman.text.wording import counted, some

if TYPE_CHECKING:
    from dragoman.memory.skeletons import Placed

    Pairs = list[tuple[Placed, Placed]]

HOW_TO_PAIR = (
    "Name each source and then its reviewed translation: "
    "`dragoman memory add memory.db job/manual.docx job-de/manual.docx --langs en de`."
)

_BY_PLACE, _BY_KEY = ("docx", "pptx", "html", "markdown"), ("json", "arb", "android", "properties")
# The costs of a passage without a partner: at which a shift is possible, and at which it is plain.
_DOUBTFUL, _CERTAIN = 0.5, 4.0
_LIKELY, _SURE = 0.5, 0.99  # of a language
_SAMPLE = 5000  # characters


class Reviewed(NamedTuple):
    corpus: Corpus  # for the account
    entries: list[Entry]


def document_format(path: Path) -> str | None:
    """None for anything else, such as TMX in an .xml file, or JSON Lines in a .json file."""
    format = EXTENSIONS.get(path.suffix.lower())
    if format not in (*_BY_PLACE, *_BY_KEY) or (format in ("android", "json") and not path.is_file()):
        return None
    with suppress(DragomanError):
        if format == "android":
            from dragoman.formats.common.xml import root_name

            with opened(path) as stream:
                return format if root_name(stream, str(path), None) == "resources" else None
        if format == "json":
            document = open_document(File(_data(path), str(path), named=True), format)
            return format if getattr(document, "text", "").lstrip()[:1] != "[" else None
        return format
    return None


def holds_documents(folder: Path) -> bool:
    files = islice(folder.rglob("*"), MAX_FILES) if folder.is_dir() else ()
    return any(map(document_format, files))


def read_reviewed(
    source: Path, target: Path | None, langs: Langs, options: ReadOptions, check: Callable[[Path, Path], None] | None
) -> Reviewed:
    from dragoman.memory.skeletons import keyed_passages, placed_passages, with_shared_tags

    format = document_format(source)
    if not (format and target and EXTENSIONS.get(target.suffix.lower()) == format):
        raise DragomanError(f"{source} is in one language, and no file of its format follows it.", HOW_TO_PAIR)
    if langs == UNNAMED:
        raise DragomanError(f"{source} and {target} do not name their languages.", "Add --langs, such as en de.")
    langs, contents = (normalize_tag(langs[0]), normalize_tag(langs[1])), (_data(source), _data(target))
    if check:
        check(source, target)
    # As for translating, since that says from which text each form of a plural was made.
    first = open_document(File(contents[0], str(source), options.encoding, langs, named=True), format)
    second = open_document(File(contents[1], str(target), options.encoding, (langs[1],) * 2, named=True), format)
    _check_languages([list(map(plain, each.passages)) for each in (first, second)], source, target, langs)
    if format in _BY_KEY:
        ours, theirs = keyed_passages(first, format), keyed_passages(second, format)
        keys = [key for key in ours if len(ours[key]) == len(theirs.get(key, ()))]
        pairs = [pair for key in keys for pair in zip(ours[key], theirs[key], strict=True)]
        left = [each[0] for key, each in ours.items() if len(each) != len(theirs.get(key, ()))]
        why = "whose key the translation lacks, or has with other forms"
    else:
        pairs, left = _by_place(placed_passages(first, format), placed_passages(second, format), source, target)
        why = "whose translation may be a neighbour's, or may be incomplete"
    if not pairs:
        raise DragomanError(f"No passage of {source} has its translation in {target}.", HOW_TO_PAIR)
    if 2 * sum(plain(one.passage) == plain(other.passage) for one, other in pairs) > len(pairs) and _differ(langs):
        raise DragomanError(f"Most of {target} is the same as {source}, so it is no translation.", HOW_TO_PAIR)
    name = target.name.encode(errors="replace").decode()
    entries = [Entry(*with_shared_tags(one, other), None, f"{name}, {other.label}") for one, other in pairs]
    notes = (f"Skipped {counted(len(left), 'passage')} {why}: {some(list(map(_shown, left)))}.",) if left else ()
    sources, targets = [plain(each.source) for each in entries], [plain(each.target) for each in entries]
    return Reviewed(Corpus(sources, targets, f"{source} and {target}", langs=langs, notes=notes), entries)


def without_superseded(entries: Sequence[Entry], memory: Memory, langs: Langs) -> tuple[list[Entry], list[Entry]]:
    """What is to be added, and the entries that bring back a wording which has been corrected since.

    Of such a paragraph, the other sentences still count. What only repeats the store comes first, and so loses to a
    correction of the same source elsewhere in its document.
    """
    texts = [[text, *source_parts(text, langs[0])] for text in (plain(each.source) for each in entries)]
    asked = list({text for own in texts for text in own})
    wordings = {text: _wordings(found) for text, found in zip(asked, memory.exact(asked), strict=True)}

    def is_superseded(source: str, target: str, is_whole: bool) -> bool:
        newest, *older = wordings.get(source) or [""]
        if is_whole:
            return target != newest and target in older
        return any(old in target and (newest not in target or newest in old) for old in older if old != newest)

    repeats, new, outdated = [], [], []
    for entry, (whole, *parts) in zip(entries, texts, strict=True):
        target = key_of(plain(entry.target))
        if is_superseded(whole, target, True):
            outdated.append(entry)
        elif any(is_superseded(part, target, False) for part in parts):
            outdated.append(entry)
            for part in paired_parts(entry, langs):
                source, said = plain(part.source), key_of(plain(part.target))
                if not (part.is_doubtful or source_parts(source, langs[0]) or said in wordings.get(source, ())):
                    new.append(dataclasses.replace(part, is_part=False))
        elif target in wordings[whole]:
            repeats.append(entry)
        else:
            new.append(entry)
    return repeats + new, outdated


def _wordings(found: Sequence[Entry]) -> list[str]:
    """Of the source that answers, the newest first, and without their numbers."""
    source = normalised(plain(found[0].source)) if found else ""
    return [key_of(plain(each.target)) for each in found if normalised(plain(each.source)) == source]


def _by_place(
    sources: Sequence["Placed"], targets: Sequence["Placed"], source: Path, target: Path
) -> tuple["Pairs", list["Placed"]]:
    """The pairs, and the sources that are left out."""
    from dragoman.memory.alignment import Alignment

    alignment = Alignment(sources, targets)
    doubtful = set(alignment.strays(_DOUBTFUL))
    if doubtful and (strays := alignment.strays(_CERTAIN)):
        one, other = (_shown(side[strays[0]]) if strays[0] < len(side) else "its end" for side in (sources, targets))
        raise DragomanError(
            f"{source} and {target} part ways at about {one} and {other}. "
            f"They have {counted(len(sources), 'passage')} and {len(targets):,}.",
            "A paragraph seems to have been added, split, moved or removed. Make copies of them agree, and add those.",
        )
    pairs = [pair for place, pair in enumerate(zip(sources, targets, strict=True)) if place not in doubtful]
    return pairs, [sources[place] for place in sorted(doubtful)]


def _check_languages(sides: Sequence[Sequence[str]], source: Path, target: Path, langs: Langs) -> None:
    """A language that py3langid lacks may pass for the other one, and is known only by being unlike it."""
    if not _differ(langs):
        return
    wanted, known = list(map(language_of, langs)), set(language_identifier().labels)
    samples = (" ".join(texts[:: sum(map(len, texts)) // _SAMPLE + 1])[: 2 * _SAMPLE] for texts in sides)
    guesses = [language_identifier().classify(sample) for sample in samples]
    found = [language if chance > _LIKELY else None for language, chance in guesses]
    if found[0] != found[1] and (found[0] == wanted[1] or found[1] == wanted[0]):
        raise DragomanError(
            f"The languages are {' to '.join(langs)}, but {source} and {target} read like the opposite.",
            "Name the source first, or change --langs.",
        )
    is_sure = all(chance > _SURE for _, chance in guesses)
    if is_sure and found[0] == found[1] and found[0] in wanted and known.issuperset(wanted):
        raise DragomanError(f"{source} and {target} both read like {found[0]}.", HOW_TO_PAIR)


def _differ(langs: Langs) -> bool:
    return language_of(langs[0]) != language_of(langs[1])


def _shown(placed: "Placed") -> str:
    return f'"{harmless(plain(placed.passage), 40)}" ({placed.label})'


def _data(path: Path) -> bytes:
    """No more than it takes to refuse it."""
    with opened(path) as stream:
        return stream.read(MAX_BYTES + 1)
