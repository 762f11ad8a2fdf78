"""Fetching and checking the task's data."""
