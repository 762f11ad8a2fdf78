"""The moderator, which scores a post and marks its abuse. Begin with `pipeline.py`."""
