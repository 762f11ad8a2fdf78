"""Word splitters, BIO tags and sub-words."""
