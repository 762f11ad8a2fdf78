import hashlib
import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from sinai_spans.corpus import task as fetch

BODY = b"spans,text\n[],hello\n"


@pytest.fixture
def one_file(monkeypatch):
    monkeypatch.setattr(fetch, "TASK_FILES", {"a.csv": hashlib.sha256(BODY).hexdigest()})
    monkeypatch.setattr(fetch, "RATER_HASHES", {})
    monkeypatch.setattr(fetch, "write_dev", lambda *_: None)
    monkeypatch.setattr("pooch.core.time.sleep", lambda seconds: None)
    monkeypatch.setenv("no_proxy", "127.0.0.1")


@pytest.fixture
def server(one_file):
    """Serves `path`, with each fault in `faults` once and then properly."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            httpd.requests += 1
            fault = httpd.faults.pop(0) if httpd.faults else None
            if self.path != httpd.path or fault == "busy":
                self.send_error(503 if fault else 404)
            elif fault != "silent":
                self.send_response(200)
                self.send_header("Content-Length", str(len(BODY)))
                self.end_headers()
                self.wfile.write({"cut": BODY[:5], "corrupt": BODY.upper()}.get(fault, BODY))

        def log_message(self, *arguments):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as httpd:
        httpd.path, httpd.faults, httpd.requests = "/SemEval2021/data/a.csv", [], 0
        httpd.url = f"http://127.0.0.1:{httpd.server_port}"
        threading.Thread(target=httpd.serve_forever, args=[0.01], daemon=True).start()
        yield httpd
        httpd.shutdown()


@pytest.mark.parametrize("faults", [[], ["cut", "corrupt", "busy"], ["silent"]])
def test_fetch_retries_and_then_keeps_what_it_has(cli, server, tmp_path, faults):
    server.faults = list(faults)
    for _ in range(2):
        assert cli("corpus", "fetch", "--source", server.url, "--output", tmp_path).code == 0
    assert (tmp_path / "a.csv").read_bytes() == BODY
    assert server.requests == len(faults) + 1


@pytest.mark.parametrize(("fault", "cause"), [("cut", "IncompleteRead"), ("corrupt", "SHA256 hash"), ("busy", "503")])
def test_fetch_gives_up_and_leaves_nothing(cli, server, tmp_path, fault, cause):
    server.faults = [fault] * fetch.ATTEMPTS
    reply = cli("corpus", "fetch", "--source", server.url, "--output", tmp_path)
    assert reply.code == 2
    assert cause in reply.err.splitlines()[-1]
    assert not list(tmp_path.iterdir())


def test_fetch_from_a_flat_mirror(server, tmp_path):
    server.path = "/a.csv"
    assert fetch.fetch(tmp_path, server.url + "/")[0].read_bytes() == BODY
    assert server.requests == 2


def test_fetch_stops_reading_an_oversized_reply(cli, server, tmp_path, monkeypatch):
    monkeypatch.setattr(fetch, "MAX_BYTES", 5)
    assert "larger than" in cli("corpus", "fetch", "--source", server.url, "--output", tmp_path).err


def test_fetch_checks_a_folder_and_never_replaces_a_file(cli, one_file, tmp_path):
    (tmp_path / "a.csv").write_bytes(b"mine")
    assert "wrong SHA-256" in cli("corpus", "fetch", "--source", tmp_path, "--output", tmp_path / "out").err
    assert "Move it away" in cli("corpus", "fetch", "--source", tmp_path / "out", "--output", tmp_path).err
    assert (tmp_path / "a.csv").read_bytes() == b"mine"


def test_check(cli, tmp_path):
    (tmp_path / "a.csv").write_text('spans,text\n"[0, 1]",idiot\n"[0, 7, -1]",a b\n[],Same  text\n')
    (tmp_path / "b.csv").write_text("spans,text\n[],same text\n[],idiot\n")
    report = json.loads(cli("corpus", "check", tmp_path / "a.csv", tmp_path / "b.csv", "--json").out)
    first, shared = report["files"][0], report["shared_texts"][0]
    assert (first["posts"], first["posts_without_spans"]) == (3, 1)
    assert (first["rows_cutting_a_word"], first["rows_out_of_range"], first["offsets_out_of_range"]) == ([1], [2], 2)
    assert (shared["identical"], shared["ignoring_case_and_spacing"]) == (1, 2)
    assert "offsets out of range: 2 (row 2)" in cli("corpus", "check", tmp_path / "a.csv").out


def test_the_tasks_files_match_their_hashes_and_known_counts(cli, task, tmp_path):
    report = json.loads(cli("corpus", "check", *fetch.fetch(tmp_path, str(task)), "--json").out)
    assert [(file["posts"], file["spans_cutting_a_word"]) for file in report["files"]] == [
        (7939, 223),
        (690, 19),
        (2000, 8),
    ]
    assert report["shared_texts"][0]["identical"] == 8
