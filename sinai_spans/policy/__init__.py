"""What a site decides about a model's scores. `reading` applies its markup and word lists to a post."""

from sinai_spans.policy.decisions import BENCHMARK, Mode, Policy, PolicySource, as_policy

__all__ = ["BENCHMARK", "Mode", "Policy", "PolicySource", "as_policy"]
