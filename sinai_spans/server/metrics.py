"""Prometheus's counters. No label comes from a request's own words."""

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector


class Metrics:
    def __init__(self) -> None:
        self.registry = registry = CollectorRegistry()
        ProcessCollector(registry=registry)
        self.requests = Counter("sinai_spans_requests", "Requests answered", ["route", "status"], registry=registry)
        self.seconds = Histogram("sinai_spans_request_seconds", "Time to answer", ["route"], registry=registry)
        self.accepted = Gauge("sinai_spans_requests_in_progress", "Accepted and not yet answered", registry=registry)
        self.posts = Counter("sinai_spans_posts", "Posts scored", registry=registry)
        self.flagged = Counter("sinai_spans_flagged_posts", "Posts that got a span", registry=registry)
        self.batches = Counter("sinai_spans_batches", "Batches run", registry=registry)
