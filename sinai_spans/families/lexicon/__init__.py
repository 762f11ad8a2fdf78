"""The baseline: a list of toxic words."""
