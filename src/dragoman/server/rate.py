"""How often one client may ask."""

import ipaddress
import math
import time
from collections import OrderedDict
from collections.abc import Callable

from dragoman.server.limits import RefusalError

_MOST_CLIENTS = 100_000


class Rate:
    """A bucket of `per_minute` texts for each client, which refills evenly.

    A batch may overdraw it, so that none is too large ever to pass. Its client then waits the longer.
    """

    def __init__(self, per_minute: int, clock: Callable[[], float] = time.monotonic) -> None:
        self._per_minute, self._clock = per_minute, clock
        self._full_at = OrderedDict[str, float]()  # the client that was charged longest ago comes first

    def charge(self, client: str, texts: int) -> None:
        now, each = self._clock(), 60 / self._per_minute
        while self._full_at and (next(iter(self._full_at.values())) <= now or len(self._full_at) > _MOST_CLIENTS):
            self._full_at.popitem(last=False)
        full_at = max(self._full_at.get(client, now), now)
        if (wait := math.ceil(round(full_at - now + each - 60, 6))) > 0:
            message = f"The limit is {self._per_minute:,} texts a minute. Try again in {wait} s."
            raise RefusalError(429, message, wait)
        self._full_at[client] = full_at + texts * each
        self._full_at.move_to_end(client)


def network_of(host: str) -> str:
    """One subscriber has a whole /64 of IPv6 addresses."""
    try:
        address = ipaddress.IPv6Address(host)
    except ValueError:
        return host
    return str(address.ipv4_mapped or ipaddress.IPv6Network((int(address), 64), strict=False))
