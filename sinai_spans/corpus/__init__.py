"""Labelled corpora, with a module for each format, and the task's data. `reading.py` reads any of them."""
