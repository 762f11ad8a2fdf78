"""The papers' runs and their tables."""
