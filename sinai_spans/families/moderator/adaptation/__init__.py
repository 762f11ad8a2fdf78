"""Adapting a moderator to one site, from the posts that its moderators have judged. Nothing here needs torch.

`site.py` is the part that an adapted moderator has, and `run.py` follows one adaptation from the file to the folder.
"""
