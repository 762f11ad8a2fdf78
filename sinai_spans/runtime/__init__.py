"""Running an exported model on onnxruntime, and the bundled one."""

import os

# onnxruntime reports its use to Microsoft and stores a device id, unless this is set before it is imported.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
