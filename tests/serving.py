"""The real server, in a process of its own on a free loopback port."""

import os
import re
import subprocess
import sys
import time
from contextlib import contextmanager

import httpx

# A post "wait PATH" is held until that file exists, and "fail" raises an error that quotes it.
SCRIPTED = """
import os, time, sinai_spans

def detect_many(self, texts, real=sinai_spans.Detector.detect_many, **options):
    for text in texts:
        while text.startswith("wait ") and not os.path.exists(text[5:]):
            time.sleep(0.01)
        if text.startswith("fail"):
            raise RuntimeError(text)
    return real(self, texts, **options)

sinai_spans.Detector.detect_many = detect_many
"""


def wait_for(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


@contextmanager
def serving(*arguments, before="", **environment):
    code = f"{before}\nfrom sinai_spans.cli.main import main\nmain()"
    command = [sys.executable, "-c", code, "serve", "--port", "0", *map(str, arguments)]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    with subprocess.Popen(command, env=os.environ | environment, **pipes) as process:
        try:
            first = process.stdout.readline()
            found = re.search(r"http://\S+:(\d+)", first)
            assert found, first + process.stdout.read()
            process.url, process.port = found[0], int(found[1])
            with httpx.Client(base_url=process.url, timeout=120, trust_env=False) as process.http:
                yield process
        finally:
            process.kill()
