"""Stopping, clients that leave or stall, and workers."""

import json
import random
import re
import signal
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import httpx
import psutil
import pytest
from serving import SCRIPTED, serving, wait_for

# Every window that the model runs is counted in the length of a file.
COUNTING = """
from sinai_spans.runtime.onnx import OnnxScorer

def run_stage(self, stage, windows, real=OnnxScorer.run_stage):
    if stage == 0:
        with open({path!r}, "a") as file:
            file.write("." * len(windows))
    return real(self, stage, windows)

OnnxScorer.run_stage = run_stage
"""


@contextmanager
def sending(server, content):
    with socket.socket() as connection:
        connection.settimeout(60)
        connection.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
        connection.connect(("127.0.0.1", server.port))
        connection.sendall(content)
        yield connection


def request(body):
    content = json.dumps(body).encode()
    return b"POST /v1/detect HTTP/1.1\r\nHost: localhost\r\nContent-Length: %d\r\n\r\n%s" % (len(content), content)


def is_closed(server):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", server.port)) != 0


def in_progress(server, count):
    return f"requests_in_progress {count}" in server.http.get("/metrics").text


def test_overload_gets_429_and_sigterm_finishes_what_was_accepted(tmp_path):
    with serving("--max-queue", 3, "--shutdown-timeout", 120, before=SCRIPTED) as server, ThreadPoolExecutor(3) as pool:
        held = [pool.submit(server.http.post, "/v1/detect", json={"text": f"wait {tmp_path / 'go'}"}) for _ in range(3)]
        wait_for(lambda: in_progress(server, 3))
        refused = server.http.post("/v1alpha1/comments:analyze", json={})
        assert (refused.status_code, refused.headers["Retry-After"]) == (429, "1")
        assert server.http.get("/health").json() == {"status": "UP"}
        server.send_signal(signal.SIGTERM)
        wait_for(lambda: is_closed(server))
        (tmp_path / "go").touch()
        assert [reply.result().status_code for reply in held] == [200] * 3
        assert server.wait(60) == 0
        assert server.stdout.read() == ""


def test_sigterm_ends_the_server_though_a_client_never_reads_and_a_post_never_ends(tmp_path):
    with (
        serving("--shutdown-timeout", 1, before=SCRIPTED) as server,
        sending(server, request({"texts": [" " * 1_000_000] * 8})) as deaf,
        sending(server, request({"text": f"wait {tmp_path / 'never'}"})),
    ):
        assert deaf.recv(12).endswith(b"200")
        wait_for(lambda: in_progress(server, 1))
        server.send_signal(signal.SIGTERM)
        assert server.wait(60) == 0
        assert "before every reply was sent" in server.stdout.read()


def test_a_request_whose_client_has_gone_stops_costing(tmp_path):
    words, windows = random.Random(0).choices(["park", "rain", "road", "vote", "town"], k=200_000), tmp_path / "windows"
    sentences = [" ".join(words[at : at + 100]) + "." for at in range(0, len(words), 100)]
    with serving("--threads", 1, before=COUNTING.format(path=str(windows))) as server:
        for body in ({"texts": sentences[:1000]}, {"text": " ".join(sentences)}):
            windows.write_text("")
            with sending(server, request(body)):
                wait_for(windows.read_text)
            # A request of the same kind waits in the same lane, behind whatever is left of the first.
            same = {"texts": [" "] * 1000} if "texts" in body else {"text": " " * 10_000}
            assert server.http.post("/v1/detect", json=same).status_code == 200
            assert len(windows.read_text()) < 500
        assert 'route="/v1/detect",status="499"} 2' in server.http.get("/metrics").text


def test_a_connection_that_never_finishes_its_headers_is_closed(tmp_path):
    quick = SCRIPTED + "import sinai_spans.server.app as app; app.HEAD_SECONDS = 1"
    with serving(before=quick) as server, sending(server, request({"text": f"wait {tmp_path / 'go'}"})) as patient:
        for start in (b"", b"GET / HTTP/1.1\r\nHost: loc"):
            with sending(server, start) as stalled:
                assert stalled.recv(1) == b""
        (tmp_path / "go").touch()
        assert patient.recv(4096).startswith(b"HTTP/1.1 200")  # waiting for an answer is not stalling
        patient.sendall(b"GET / HTTP/1.1\r\nHost: loc")
        wait_for(lambda: patient.recv(4096) == b"")


def test_the_images_command_and_health_check():
    dockerfile = (Path(__file__).parents[2] / "Dockerfile").read_text()
    check, command = (json.loads(re.search(rf"{name} (\[.*)", dockerfile)[1]) for name in ("CMD", "ENTRYPOINT"))
    with serving(*command[2:], "--host", "127.0.0.1", "--port", 0, SINAI_SPANS_API_KEY="key") as server:
        check = [sys.executable, *(part.replace("8000", str(server.port)) for part in check[1:])]
        assert subprocess.run(check).returncode == 0
    assert subprocess.run(check, capture_output=True).returncode == 1


def workers_of(server):
    return [child for child in psutil.Process(server.pid).children() if "spawn_main" in " ".join(child.cmdline())]


def test_workers_share_the_port_and_the_counts_and_are_replaced():
    with serving("--workers", 2) as server:
        first, second = workers_of(server)
        for paused in (first, second):  # so that each of them answers once
            paused.suspend()
            reply = httpx.post(f"{server.url}/v1/detect", json={"text": "You idiot."}, timeout=60, trust_env=False)
            paused.resume()
            assert reply.json()["toxic"]
        assert "sinai_spans_posts_total 2" in server.http.get("/metrics").text
        first.kill()
        assert "Starting another" in server.stdout.readline()
        wait_for(lambda: len(workers_of(server)) == 2)
        workers = workers_of(server)
        server.send_signal(signal.SIGTERM)
        assert server.wait(60) == 0
        assert not any(worker.is_running() for worker in workers)


def test_workers_end_with_a_parent_that_is_killed():
    with serving("--workers", 2) as server:
        server.kill()
        wait_for(lambda: is_closed(server))


def test_a_model_that_the_workers_cannot_open_is_reported_once(tmp_path):
    with pytest.raises(AssertionError) as failed, serving("--workers", 2, "--model", tmp_path):
        pass
    message = str(failed.value).partition("\nassert")[0]
    assert message.count("Error: ") == 1 and str(tmp_path) in message and "Traceback" not in message
