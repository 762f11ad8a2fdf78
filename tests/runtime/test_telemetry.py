import os
import subprocess
import sys

AT_IMPORT = """
import os, sys

def stop_at_onnxruntime(event, arguments):
    if event == "import" and arguments[0] == "onnxruntime":
        os._exit(0 if os.environ.get("ORT_DISABLE_TELEMETRY") == "1" else 1)

sys.addaudithook(stop_at_onnxruntime)
import sinai_spans
sinai_spans.load()
sys.exit(2)
"""


def test_onnxruntimes_telemetry_is_off_before_it_is_imported():
    environment = {name: value for name, value in os.environ.items() if name != "ORT_DISABLE_TELEMETRY"}
    assert subprocess.run([sys.executable, "-c", AT_IMPORT], env=environment).returncode == 0
