"""Uvicorn's fastest HTTP, with a bound on what comes before the body and with errors in JSON."""

import json

from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

_LONGEST_ADDRESS = 65_535  # that httptools can parse
_LONGEST_HEAD = 1_000_000  # bytes; more than one read brings


class Protocol(HttpToolsProtocol):
    _head: int | None = 0  # the bytes read since the last request ended; None within a body
    url = b""

    def data_received(self, data: bytes) -> None:
        if self._head is not None:
            self._head += len(data)
            if self._head > _LONGEST_HEAD:
                return self.send_400_response("The request's headers are too long.")
        super().data_received(data)

    def on_headers_complete(self) -> None:
        self._head = None
        super().on_headers_complete()

    def on_message_complete(self) -> None:
        self._head = 0
        super().on_message_complete()

    def send_400_response(self, msg: str) -> None:
        if len(self.url) > _LONGEST_ADDRESS:
            msg = f"The address is longer than {_LONGEST_ADDRESS:,} bytes. Send the text in the body, or in parts."
        body = json.dumps({"error": msg}).encode()
        head = b"HTTP/1.1 400 Bad Request\r\ncontent-type: application/json\r\nconnection: close\r\ncontent-length: %d"
        self.transport.write(head % len(body) + b"\r\n\r\n" + body)
        self.transport.close()
