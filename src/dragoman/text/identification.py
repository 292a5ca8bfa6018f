"""Language identification, by py3langid."""

from functools import cache
from typing import Any


@cache
def language_identifier() -> Any:
    """Among all the languages that it knows. It takes half a second to load."""
    from py3langid.langid import MODEL_FILE, LanguageIdentifier

    return LanguageIdentifier.from_model_file(MODEL_FILE, norm_probs=True)
