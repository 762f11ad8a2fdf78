"""The moderator, which scores whole posts and marks their abuse. Read `model.py` first."""
