"""Running a detector over files: one file as a stream, a folder in parts, or a folder on Ray."""
