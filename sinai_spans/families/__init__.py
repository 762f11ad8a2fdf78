"""The model families, which `table.py` lists."""
