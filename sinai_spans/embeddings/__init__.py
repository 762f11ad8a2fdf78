"""Word vectors, transformer encoders, and their stack for Flair."""
