"""Scoring transcripts: their language, and text normalisation as in Radford et al. 2022, appendix C."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

from dragoman.errors import import_extra
from dragoman.translator import Transcript, Translation


def most_spoken(results: Iterable[Translation]) -> str | None:
    """The language in which most of the speech was found to be, if there was any."""
    seconds: dict[str, float] = defaultdict(float)
    for segment in (segment for result in results if isinstance(result, Transcript) for segment in result.segments):
        seconds[segment.language] += segment.end - segment.start
    return max(seconds, key=seconds.__getitem__, default=None)


def describe_normalization(language: str | None) -> str:
    kind = "English" if language == "en" else "basic"
    return f"WER, CER and exact match are of normalised text, by Whisper's {kind} normaliser."


def normalize(texts: Sequence[str], language: str | None) -> list[str]:
    """In lower case, and without punctuation or what stands in brackets.

    English also gets one spelling for numbers, contractions, and British and American words.
    """
    if language == "en":
        normalizer = import_extra("whisper_normalizer.english", "speech").EnglishTextNormalizer()
    else:  # the paper's own drops marks too, and with them the vowels of Hindi or Thai
        normalizer = import_extra("whisper_normalizer.basic", "speech").BasicTextNormalizer(preserve_marks=True)
    # Of an ellipsis, the English one leaves a full stop, which would count as a word.
    return [" ".join(word for word in normalizer(text).split() if word != ".") for text in texts]
