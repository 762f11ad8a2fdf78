"""The `sinai-spans` command: thin shells over the library."""
