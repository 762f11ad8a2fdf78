"""Taggers that Flair or transformers trained. They are run as they are, and Flair's can be converted."""
