"""Metrics, comparisons and the analysis of errors."""
