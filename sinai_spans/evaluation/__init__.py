"""Scoring a run: its results, the analysis of its errors, comparisons and the report."""
