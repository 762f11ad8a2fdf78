"""Adapting a moderator to one site, from the posts that its moderators have judged. Nothing here needs torch.

`run` follows one adaptation from the file to the folder, and `model` is what that folder opens as.
"""
