"""The native API and the guard."""

import json
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
from serving import SCRIPTED, serving

import sinai_spans
from sinai_spans import InputError
from sinai_spans.families.loading import read_config
from sinai_spans.models.choice import BUNDLED
from sinai_spans.server.guard import MAX_BODY
from sinai_spans.server.options import KEY_VARIABLE, choose_access
from sinai_spans.tables.writing import whole_json

POSTS = ["\U0001f600 You stupid idiot.", "Good morning.", "", "\ud83d \x00 You stupid idiot."]
ROUTES = [
    "/v1/detect",
    "/v1/mask",
    "/v1alpha1/comments:analyze",
    "/setup",
    "/predict",
    "/v1/moderations",
    "/v1/read",
    "/page/open",
    "/page/export",
]


def post(server, path, body, **options):
    return server.http.post(path, content=json.dumps(body), **options)


def test_the_results_are_the_python_apis(server):
    detector = sinai_spans.load()
    for options in ({}, {"threshold": 0}, {"mode": "benchmark"}):
        expected = list(map(whole_json, detector.detect_many(POSTS, **options)))
        assert post(server, "/v1/detect", {"texts": POSTS} | options).json() == {"results": expected}
        assert post(server, "/v1/detect", {"text": POSTS[0]} | options).json() == expected[0]
    masked = post(server, "/v1/mask", {"texts": POSTS, "style": "first-letter"}).json()["results"]
    assert [found["masked"] for found in masked] == [detector.mask(text, style="first-letter") for text in POSTS]
    assert masked[0]["masked"] != masked[0]["text"] == POSTS[0]


def test_a_mask_of_one_kind_hides_its_words_and_the_reply_has_only_the_documented_fields(server):
    reply = post(server, "/v1/mask", {"text": "You fucking idiot.", "labels": ["profanity"]}).json()
    assert reply["masked"] == "You ******* idiot."
    assert set(reply) == {"masked", "text", "toxic", "score", "spans", "label_scores"}
    assert set(reply["spans"][0]) == {"start", "end", "text", "score", "label"}


def test_the_model_is_described(server):
    about, detector = server.http.get("/v1/model").json(), sinai_spans.load()
    assert about["languages"] == list(read_config(BUNDLED).settings.languages)
    assert (about["language"], about["labels"], about["threshold"]) == ("en", list(detector.labels), detector.threshold)


def test_concurrent_clients_each_get_their_own_answer(server):
    texts = [f"Post {number}, you idiot" for number in range(200)]
    with ThreadPoolExecutor(32) as pool:
        replies = list(pool.map(lambda text: post(server, "/v1/detect", {"text": text}).json(), texts))
    assert replies == list(map(whole_json, sinai_spans.load().detect_many(texts)))
    assert 'sinai_spans_requests_total{route="/v1/detect",status="200"}' in server.http.get("/metrics").text


@pytest.mark.parametrize("route", ROUTES[:5])
def test_bad_bodies_get_a_4xx_with_a_cause(server, route):
    bodies = [b"", b"{", b"\xff", b"[]", b"[" * 100_000, b'{"a":' * 70 + b"1" + b"}" * 70, b"9" * 9000]
    wrong = ({"text": v, "comment": v, "schema": v, "tasks": v, "\ud800": 1} for v in (5, [None], float("nan")))
    for body in [*bodies, *map(json.dumps, wrong)]:
        reply = server.http.post(route, content=body)
        assert (reply.status_code, reply.json()["error"]["code"]) == (400, 400)


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ({"texts": [""] * 1001}, "at most 1000"),
        ({"text": "x" * (2**20 + 1)}, "characters at most"),
        ({"text": "a", "threshold": 2}, "'threshold'"),
        ({"text": "a", "treshold": 0.5}, "'treshold'"),
        ({"text": "a", "labels": ["insults"]}, "no label 'insults'"),
    ],
)
def test_bad_fields(server, body, message):
    assert message in post(server, "/v1/mask", body).json()["error"]["message"]


@pytest.mark.parametrize(
    ("sent", "status"),
    [
        (b"Content-Length: %d\r\n\r\n" % (MAX_BODY + 1), b"413"),
        (b"Transfer-Encoding: chunked\r\n\r\n%x\r\n" % (2 * MAX_BODY) + b"x" * (MAX_BODY + 1), b"413"),
    ],
    ids=["stated", "streamed"],
)
def test_a_large_body_is_refused_before_it_ends(server, sent, status):
    with socket.create_connection(("127.0.0.1", server.port), timeout=20) as connection:
        connection.sendall(b"POST /v1/detect HTTP/1.1\r\nHost: localhost\r\n" + sent)
        assert connection.recv(12).endswith(status)


def test_headers_without_end_are_cut_off(server):
    with socket.create_connection(("127.0.0.1", server.port), timeout=20) as connection, pytest.raises(ConnectionError):
        connection.sendall(b"GET / HTTP/1.1\r\nX-Long: " + b"x" * 2**26)


def test_uploaded_files(server):
    files = {"a.csv": 'id,body\n1,é\n2,"a,b"', "a.jsonl": '{"text": "é"}\n{"text": "a,b"}', "a.txt": "é\na,b"}
    for name, content in files.items():
        assert server.http.post("/v1/read", params={"name": name}, content=content).json() == {"texts": ["é", "a,b"]}
    assert "'a', 'b'" in server.http.post("/v1/read?name=.csv", content="a,b\n1,2").json()["error"]["message"]
    assert server.http.post("/v1/read", content="a\n" * 20_001).status_code == 413


def test_the_host_is_checked_and_cors_is_off(server):
    hosts = {"localhost:1": 200, "[::1]": 200, "evil.example": 403, "localhost.evil.example": 403, "a@localhost": 403}
    assert {host: server.http.get("/health", headers={"Host": host}).status_code for host in hosts} == hosts
    reply = post(server, "/v1/detect", {"text": "a"}, headers={"Origin": "https://site.example"})
    assert "access-control-allow-origin" not in reply.headers


def test_another_host_needs_a_key_or_the_flag(monkeypatch):
    monkeypatch.delenv(KEY_VARIABLE, raising=False)
    for host in ("0.0.0.0", "", "::", "site.example"):
        with pytest.raises(InputError, match="needs an API key"):
            choose_access(host, None, no_key=False, allowed_hosts=[], origins=[])
    assert choose_access("0.0.0.0", None, no_key=True, allowed_hosts=[], origins=[]).knows_host(b"any.example")


def test_keys_and_that_nothing_secret_is_logged(tmp_path):
    (tmp_path / "keys").write_text("secret-one\n")
    arguments = "--api-key-file", tmp_path / "keys", "--cors", "https://site.example", "--allow-host", "mod.example"
    with serving(*arguments, before=SCRIPTED, **{KEY_VARIABLE: "secret-two"}) as server:
        wrong = {"headers": {"Authorization": "Basic \xe9".encode()}, "params": {"key": "secret-on"}}
        assert {server.http.post(route, **wrong).status_code for route in ROUTES} == {401}
        assert [server.http.get(path).status_code for path in ("/health", "/", "/metrics")] == [200, 200, 401]
        ways = [{"params": {"key": "secret-one"}}, {"auth": ("anyone", "secret-two")}]
        ways += [{"headers": {"Authorization": "Bearer secret-one", "Host": "mod.example"}}]
        assert {post(server, "/v1/detect", {"text": "secret"}, **way).status_code for way in ways} == {200}
        assert post(server, "/v1/detect", {"text": "fail secret"}, **ways[0]).status_code == 500
        assert post(server, "/setup", {"access_token": "secret"}, **ways[0]).status_code == 200
        asking = {"Origin": "https://site.example", "Access-Control-Request-Method": "POST"}
        assert server.http.options("/v1/detect", headers=asking).headers["access-control-allow-origin"]
        server.terminate()
        log = server.stdout.read()
    assert "RuntimeError" in log and "secret" not in log


def test_any_family_is_served(lexicon):
    with serving("--model", lexicon) as server:
        assert post(server, "/v1/mask", {"text": "You idiot"}).json()["masked"] == "You *****"
        asked = {"comment": {"text": "idiot"}, "requestedAttributes": {"INSULT": {}}}
        assert post(server, ROUTES[2], asked).status_code == 400


def test_schemathesis(server, tmp_path):
    """A body can fit the schema and still be refused, or be read leniently as Google's APIs read it."""

    def without_policies(part):  # a policy's name is valid only if the server has it
        if "policy" in part.get("properties", {}):
            part["properties"]["policy"] = {"type": "null"}
        return part

    schema = server.http.get("/openapi.json").json(object_hook=without_policies)
    (tmp_path / "schema.json").write_text(json.dumps(schema))
    run = [sys.executable, "-m", "schemathesis.cli", "run", "schema.json", "--url", server.url, "--seed=1", "-n", "10"]
    run.append("--request-timeout=120")  # a request may hold 1,000 posts, and the machine may be busy
    lenient = "--exclude-checks=positive_data_acceptance,negative_data_rejection"
    for options in (["--include-path=/v1/detect"], ["--exclude-path=/v1/detect", lenient]):
        done = subprocess.run([*run, *options], cwd=tmp_path, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout[-6000:] + done.stderr
