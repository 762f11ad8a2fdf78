"""The real server, in a process of its own on a free loopback port."""

import os
import re
import subprocess
import sys
from contextlib import contextmanager

import httpx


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
