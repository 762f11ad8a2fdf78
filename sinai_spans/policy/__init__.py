"""What a site decides about a model's scores. `applying.py` applies its markup and word lists to a post."""

from sinai_spans.policy.policy import BENCHMARK, Mode, Policy, PolicySource, as_policy

__all__ = ["BENCHMARK", "Mode", "Policy", "PolicySource", "as_policy"]
