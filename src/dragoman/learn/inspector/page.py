"""Puts the files of `web/` and the numbers into one HTML file."""

import json
import re
from importlib.resources import files
from string import Template
from typing import Any

from dragoman.text.pages import inlined

_STYLES = ("page.css", "parts.css", "views.css")
_IMPORT = re.compile(r'^import \{[^}]*\} from "\./([\w-]+\.js)";\n', re.MULTILINE)


def render(data: dict[str, Any]) -> str:
    """The data is the only part that varies. It has no "<", so nothing in it can end its element or begin another."""
    style, script = "\n".join(map(_read, _STYLES)), "\n".join(_bundle("main.js", {}).values())
    return Template(_read("page.html")).substitute(
        inlined(style, script),
        data=json.dumps(data, separators=(",", ":"), allow_nan=False).replace("<", "\\u003c"),
    )


def _bundle(name: str, modules: dict[str, str]) -> dict[str, str]:
    """Each module once, after those that it imports. They come to share one scope, so their names must differ."""
    if name not in modules:
        source = _read(name)
        for imported in _IMPORT.findall(source):
            _bundle(imported, modules)
        modules[name] = _IMPORT.sub("", source)
    return modules


def _read(name: str) -> str:
    return (files("dragoman.learn.inspector") / "web" / name).read_text(encoding="utf-8")
