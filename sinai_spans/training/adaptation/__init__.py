"""Fitting a moderator's adapter to a site's judged posts, and reporting whether that helped."""
