"""Pages and highlights for people to read."""
