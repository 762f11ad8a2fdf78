"""A folder for each family of models."""
