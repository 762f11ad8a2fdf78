"""Markdown and HTML. `structure` says what a reader sees and where it stands, and `masking` hides spans."""
