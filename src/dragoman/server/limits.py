"""How much the server takes on, and how it says no."""

from dataclasses import dataclass

from dragoman.errors import DragomanError

MB = 1_000_000
PUBLIC_RATE = 600
"""Texts a minute for each client, by default, unless it is on this machine and the server listens on loopback."""


@dataclass(frozen=True)
class Limits:
    characters: int = 250_000  # of one text
    batch: int = 1000  # texts in one request
    alternatives: int = 10
    file_bytes: int = 25 * MB
    rate: int | None = None  # texts a minute for each client; 0 for no limit, None for PUBLIC_RATE from outside
    queue: int = 500  # requests in hand
    queue_bytes: int = 250 * MB  # of their bodies together
    body_seconds: float = 120  # for a body to arrive
    stored_files: int = 10_000  # translations that wait to be downloaded
    stored_bytes: int = 500 * MB
    stored_seconds: float = 30 * 60

    @property
    def text_body(self) -> int:
        """Room for the longest text, of which JSON may write each character in 12 bytes, and for a glossary."""
        return max(4 * MB, 12 * self.characters + MB)

    @property
    def file_body(self) -> int:
        return self.file_bytes + self.text_body


class RefusalError(DragomanError):
    """A refusal with a status of its own. Any other DragomanError is a 400."""

    def __init__(self, status: int, message: str, retry_after: int | None = None) -> None:
        super().__init__(message)
        self.status, self.retry_after = status, retry_after
