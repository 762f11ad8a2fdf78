"""What the families' torch networks share, and their export to ONNX."""
