"""What /metrics reports. Every label is one of a fixed few, and none comes from a request."""

from collections.abc import Callable

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector

_SECONDS = (0.002, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 10, 60, 300)


class Metrics:
    def __init__(self, in_hand: Callable[[], float], stored_bytes: Callable[[], float]) -> None:
        self.registry = registry = CollectorRegistry()
        ProcessCollector(registry=registry)
        self.requests = Counter("dragoman_requests", "Requests answered.", ["route", "status"], registry=registry)
        self.seconds = Histogram(
            "dragoman_request_seconds", "Time to answer.", ["route"], buckets=_SECONDS, registry=registry
        )
        self.characters = Counter(
            "dragoman_characters", "Characters translated by /translate.", ["source", "target"], registry=registry
        )
        self.batches = Histogram(
            "dragoman_batch_requests", "Short requests in a batch.", buckets=(1, 2, 4, 8, 16, 32, 64), registry=registry
        )
        Gauge("dragoman_queue_requests", "Requests in hand.", registry=registry).set_function(in_hand)
        Gauge("dragoman_stored_bytes", "Translated files that are kept.", registry=registry).set_function(stored_bytes)
