"""Running an exported model on onnxruntime, and the bundled one."""
