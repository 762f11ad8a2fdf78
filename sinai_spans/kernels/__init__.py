"""Faster CPU forms of torch operations, with the same results."""
