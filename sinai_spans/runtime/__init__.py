"""Opening a model folder, and running an exported one without torch."""
