"""Language codes, as LibreTranslate spells them."""

import re

from babel import Locale

from dragoman.errors import DragomanError
from dragoman.text.languages import language_tag

AUTO = "auto"

_SHORT = {"zh": "zh-Hans", "zt": "zh-Hant", "pb": "pt-BR"}
_TRADITIONAL = {"Hant", "TW", "HK", "MO"}
_CODE = re.compile(r"[a-z][a-z0-9]*(-[a-z0-9]+)*", re.ASCII | re.IGNORECASE)


def spelling(code: str) -> str:
    """What all the ways to write one code in a request share."""
    code = code.strip().lower().replace("_", "-")
    return _SHORT.get(code, code).lower()


def exact_code(label: str) -> str:
    """The code for a label that was given to `serve`. It keeps its region."""
    code = language_tag(label) or label.lower().replace("_", "-")
    if not _CODE.fullmatch(code) or code == AUTO:
        raise DragomanError(f"{label!r} cannot be a language's code. Use letters, digits and hyphens, as in pt-BR.")
    return _SHORT.get(code, code)


def usual_code(label: str) -> str:
    """The code that clients ask for: a model of en-US is served as en. Chinese and Portuguese have two each."""
    code = exact_code(label)
    if not language_tag(code):
        return code
    language, *rest = code.split("-")
    if language == "zh":
        return "zh-Hant" if _TRADITIONAL.intersection(rest) and "Hans" not in rest else "zh-Hans"
    return code if code == "pt-BR" else "-".join([language, *(part for part in rest if len(part) == 4)])


def name_of(code: str) -> str:
    """In English. A language that the locale data lacks goes by its code."""
    english, (language, *rest) = Locale("en"), code.split("-")
    if code == "zh-Hans":
        return english.languages["zh"]
    name = english.languages.get(language)
    details = [english.scripts.get(part) or english.territories.get(part) or part for part in rest]
    return code if name is None else f"{name} ({', '.join(details)})" if details else name
