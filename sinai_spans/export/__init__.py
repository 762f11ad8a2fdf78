"""From a trained transformer model to an int8 ONNX folder."""
