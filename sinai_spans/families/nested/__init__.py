"""A tagger for nested and overlapping spans, which scores each candidate span."""
