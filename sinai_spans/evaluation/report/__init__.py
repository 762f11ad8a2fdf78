"""One self-contained page about a run, with no script and no link."""
