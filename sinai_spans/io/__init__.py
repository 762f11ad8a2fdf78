"""Atomic files, streams of text, limits and progress."""
