"""Word vectors, transformer encoders and their cache."""
