"""From scores to spans, in NumPy alone."""
