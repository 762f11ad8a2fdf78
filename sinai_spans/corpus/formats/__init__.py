"""A module for each format of annotated corpus."""
