"""From text to words, tags and sub-words, always at the original offsets."""
