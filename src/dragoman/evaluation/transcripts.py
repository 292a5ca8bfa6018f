"""Text normalisation for word error rates, as in the Whisper paper (Radford et al. 2022, appendix C)."""

from collections.abc import Sequence

from dragoman.errors import import_extra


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
