"""The model-written sentences that the moderator learns from."""
