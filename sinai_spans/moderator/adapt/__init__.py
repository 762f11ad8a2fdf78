"""Fitting a moderator to a site's judged posts, without torch."""
