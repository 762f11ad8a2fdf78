"""What every model has: its interface, its common settings and its folder. Nothing here needs torch."""
