"""Who is asking: which web pages may (CORS and DNS rebinding), and whether a request comes from outside."""

import ipaddress
import logging
import re
from collections.abc import Iterable

from starlette.datastructures import Headers
from starlette.requests import Request

from dragoman.errors import DragomanError
from dragoman.server.limits import RefusalError
from dragoman.text.lines import harmless

ANY = "*"
OPEN_NOTICE = "Anyone who can reach {} may use the server. --api-keys restricts it."

_AUTHORITY = re.compile(r"(?P<name>[a-z0-9_.-]+|\[[0-9a-f:.]+\])(?::[0-9]{1,5})?")
_USUAL_PORTS = {"http": ":80", "https": ":443"}
# No public name server can answer for these. The last two are how a container reaches the machine that it runs on.
_LOCAL_NAMES = ("localhost", "host.docker.internal", "host.containers.internal")
_PROXY_HEADERS = frozenset(
    (b"forwarded", b"via", b"x-forwarded-for", b"x-forwarded-host", b"x-forwarded-proto", b"x-real-ip")
)
_CORS = {
    "access-control-allow-methods": "GET, POST",
    "access-control-allow-headers": "Authorization, Content-Type",
    "access-control-expose-headers": "Authorization",
    "access-control-allow-credentials": "true",
    "access-control-max-age": "1728000",
}
_MOST_NOTICES = 20

_log = logging.getLogger("dragoman.server")


def parse_origin(text: str) -> str:
    """A value of --allow-origin, spelt as a browser sends it."""
    origin = text.strip().lower().removesuffix("/")
    scheme, _, authority = origin.partition("://")
    is_extension = re.fullmatch("[a-z-]+-extension", scheme)
    if origin == ANY or (is_extension and authority == ANY):
        return origin
    if origin == "null" or scheme == "file":
        raise DragomanError(
            f"--allow-origin {harmless(text, 80)} would admit every site, since any can pose as a page from a file. "
            "Serve the page from an address such as http://localhost:8000, and give that."
        )
    if not (re.fullmatch("[a-z][a-z0-9+.-]*", scheme) and _AUTHORITY.fullmatch(authority)):
        raise DragomanError(
            f"--allow-origin takes a scheme and a host, with no path, not {text!r:.80}. "
            "Write it as in https://example.org, http://localhost:3000 or chrome-extension://ID."
        )
    return origin.removesuffix(_USUAL_PORTS.get(scheme, ""))


class Access:
    """A keyless server on loopback is private. Yet any page in its user's browser can send it requests, and can read
    the answers by pointing its own host name at 127.0.0.1. So both Origin and Host are checked.

    `host` is the name that the server was told to listen on.
    """

    def __init__(self, *, loopback: bool, keyed: bool, origins: Iterable[str] = (), host: str = "localhost") -> None:
        self._loopback, self._keyed, self._origins = loopback, keyed, frozenset(origins)
        self._private = loopback and not keyed
        self._any_origin = ANY in self._origins or not (self._private or self._origins)
        self._local_names = {*_LOCAL_NAMES, host.lower()}
        self._allowed_names = {_name_in(origin.partition("://")[2]) for origin in self._origins} - {""}
        self._noticed: set[str] = set()

    def admit(self, headers: Headers) -> dict[str, str]:
        """The CORS headers for the answer, unless the request is refused."""
        origin = headers.get("origin")
        if self._any_origin:
            cors = {"access-control-allow-origin": ANY, **_CORS}
        elif origin is not None and self._is_allowed(origin.lower()):
            cors = {"access-control-allow-origin": origin, "vary": "Origin", **_CORS}
        else:
            self._check_own(headers)
            cors = {"vary": "Origin"}
        if self._private and self.is_forwarded(headers):
            self._notice("Requests arrive through a proxy. " + OPEN_NOTICE.format("that"))
        return cors

    def is_forwarded(self, headers: Headers) -> bool:
        """A proxy says so, or else passes on a host name that does not lead to loopback."""
        return _has_proxy_headers(headers) or (self._loopback and not self._is_local(headers.get("host", "")))

    def is_outside(self, request: Request) -> bool:
        return not self._loopback or self.is_forwarded(request.headers)

    def _is_allowed(self, origin: str) -> bool:
        return origin in self._origins or f"{origin.partition('://')[0]}://{ANY}" in self._origins

    def _check_own(self, headers: Headers) -> None:
        """The request must come from the server's own page, or from no page."""
        origin, host = headers.get("origin"), headers.get("host", "").lower()
        is_known = not self._private or self._is_local(host) or _name_in(host) in self._allowed_names
        if origin is None:
            # A page can add a proxy's headers too, but it cannot leave out Origin on a POST, and only those translate.
            if not (is_known or _has_proxy_headers(headers)):
                raise self._refusal(f"under the name {harmless(host, 80)}", f"http://{host}")
            return
        # This server has no TLS, so a page on https cannot have come to it by a rebound name: a proxy stands between.
        if origin == f"https://{host}" and _has_proxy_headers(headers):
            return
        is_same = origin in (f"http://{host}", f"https://{host}") or headers.get("sec-fetch-site") == "same-origin"
        if not (is_known and is_same):
            raise self._refusal(f"pages from {harmless(origin, 80)}", origin)

    def _is_local(self, host: str) -> bool:
        """A request without a Host is no browser's."""
        name = _name_in(host.lower())
        if not host or name in self._local_names or name.endswith(".localhost"):
            return True
        try:
            address = ipaddress.ip_address(name.strip("[]"))
        except ValueError:
            return False
        return address.is_loopback or address.is_unspecified

    def _refusal(self, whom: str, origin: str) -> RefusalError:
        """A browser hides the answer from the page that was refused, so the log has it too."""
        message = f"This server does not answer {whom}."
        try:
            message += f" If you trust that, start it with --allow-origin {harmless(parse_origin(origin), 120)}"
        except DragomanError:
            message += " To admit a page, give its address to --allow-origin."
        self._notice(message)
        return RefusalError(403, message)

    def _notice(self, message: str) -> None:
        if message not in self._noticed and len(self._noticed) < _MOST_NOTICES:
            self._noticed.add(message)
            _log.warning("%s", message)


def _has_proxy_headers(headers: Headers) -> bool:
    return any(name in _PROXY_HEADERS for name, _ in headers.raw)


def _name_in(authority: str) -> str:
    found = _AUTHORITY.fullmatch(authority)
    return found["name"].removesuffix(".") if found else ""
