"""Training a moderator, from its sources to its exported graphs. Read `fit.py` first."""
