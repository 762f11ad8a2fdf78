"""Prometheus's counters. No label comes from a request's own words."""

import os

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector, generate_latest
from prometheus_client.multiprocess import MultiProcessCollector

SHARED_FOLDER = "PROMETHEUS_MULTIPROC_DIR"  # where this variable is set, processes keep their counts in that folder


class Metrics:
    def __init__(self) -> None:
        registry = CollectorRegistry()
        ProcessCollector(registry=registry)
        self.requests = Counter("sinai_spans_requests", "Requests answered", ["route", "status"], registry=registry)
        self.seconds = Histogram("sinai_spans_request_seconds", "Time to answer", ["route"], registry=registry)
        self.accepted = Gauge(
            "sinai_spans_requests_in_progress",
            "Accepted and not yet answered",
            registry=registry,
            multiprocess_mode="livesum",
        )
        self.posts = Counter("sinai_spans_posts", "Posts scored", registry=registry)
        self.flagged = Counter("sinai_spans_flagged_posts", "Posts flagged", registry=registry)
        self.batches = Counter("sinai_spans_batches", "Batches run", registry=registry)
        self._registry = registry
        if SHARED_FOLDER in os.environ:
            self._registry = CollectorRegistry()
            MultiProcessCollector(self._registry)

    def report(self) -> bytes:
        """With several workers, the sums over all of them."""
        return generate_latest(self._registry)
