"""All that `serve` was asked for, as one value that can be sent to a worker process."""

from collections.abc import Mapping
from dataclasses import dataclass

from sinai_spans.models.choice import ModelChoice
from sinai_spans.policy import Policy
from sinai_spans.runtime.threads import core_count
from sinai_spans.server.access import Access

Policies = Mapping[str | None, Policy]  # each community's by its name, and the default under None


@dataclass(frozen=True)
class ServerOptions:
    model: ModelChoice
    policies: Policies
    access: Access
    max_queue: int  # in each worker
    workers: int
    shutdown_seconds: float

    @property
    def threads(self) -> int:
        """How many batches each worker scores at a time. By default the workers share the cores."""
        return self.model.threads or max(core_count() // self.workers, 1)
