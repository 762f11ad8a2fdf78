"""Taggers that Flair or transformers trained. They can be run, but not trained here."""
