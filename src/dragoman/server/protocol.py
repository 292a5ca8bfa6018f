"""Uvicorn's HTTP on httptools, with bounded headers, errors in JSON, and the body of a request that offers HTTP/2."""

import json

import httptools
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

_LONGEST_ADDRESS = 65_535  # that httptools can parse
_LONGEST_HEAD = 1_000_000  # bytes; more than one read brings


class Protocol(HttpToolsProtocol):
    url = b""
    _head = 0  # the bytes read since the last part of a body, or the end of a request

    def data_received(self, data: bytes) -> None:
        self._unset_keepalive_if_required()
        self._head += len(data)
        if self._head > _LONGEST_HEAD:
            return self._refuse("The request's headers are too long.")
        rest = memoryview(data)
        try:
            while rest:
                try:
                    return self.parser.feed_data(rest)
                except httptools.HttpParserUpgrade as upgrade:
                    rest = rest[upgrade.args[0] :]
                    self._decline_upgrade()
        except (httptools.HttpParserError, httptools.HttpParserUpgrade):
            if len(self.url) > _LONGEST_ADDRESS:
                self._refuse(f"The address is longer than {_LONGEST_ADDRESS:,} bytes. Send the text in the body.")
            else:
                self._refuse("The request is not valid HTTP. Use http://, and escape the address's spaces and letters.")

    def on_headers_complete(self) -> None:
        if not self.parser.should_upgrade():
            super().on_headers_complete()

    def on_body(self, body: bytes) -> None:
        self._head = 0
        super().on_body(body)

    def on_message_complete(self) -> None:
        self._head = 0
        if not self.parser.should_upgrade():
            super().on_message_complete()

    def _decline_upgrade(self) -> None:
        """Java's HttpClient offers HTTP/2, at which httptools skips the body. So it reads the head again, without."""
        first = b"%s %s HTTP/%s" % (self.parser.get_method(), self.url, self.parser.get_http_version().encode())
        headers = [b"%s: %s" % header for header in self.headers if header[0] != b"upgrade"]
        self.parser = httptools.HttpRequestParser(self)
        self.parser.feed_data(b"\r\n".join([first, *headers, b"", b""]))

    def _refuse(self, message: str) -> None:
        body = json.dumps({"error": message}).encode()
        head = b"HTTP/1.1 400 Bad Request\r\ncontent-type: application/json\r\nconnection: close\r\ncontent-length: %d"
        self.transport.write(head % len(body) + b"\r\n\r\n" + body)
        self.transport.close()
