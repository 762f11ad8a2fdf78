"""The rater model, which learns from each rater's own spans, and ensembles of it."""
