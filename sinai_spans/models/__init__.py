"""The model families, their settings and their folder. Nothing here needs torch."""
