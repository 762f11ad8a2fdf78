"""Recipes, the training loop, resuming and export."""
