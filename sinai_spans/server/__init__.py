"""The HTTP server: a thin shell over one detector."""
