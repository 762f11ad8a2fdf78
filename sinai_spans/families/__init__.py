"""The model families, which `loading.py` lists."""
