"""The model families. `table.py` lists them, and each has a folder."""
