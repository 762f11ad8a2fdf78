"""What a site decides about a model's scores. `applying` puts those decisions around a model of any family."""

from sinai_spans.policy.decisions import BENCHMARK, Mode, Policy, PolicySource, as_policy

__all__ = ["BENCHMARK", "Mode", "Policy", "PolicySource", "as_policy"]
