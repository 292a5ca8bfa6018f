"""Self-contained HTML pages, whose Content-Security-Policy lets no script or style apply but their own."""

import base64
import hashlib


def inlined(style: str, script: str) -> dict[str, str]:
    """For a page's template: the two texts, and the hashes by which its policy names them."""
    return {"style": style, "style_hash": _hash(style), "script": script, "script_hash": _hash(script)}


def _hash(text: str) -> str:
    return "sha256-" + base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()
