"""Bodies as real clients send them: packed, or behind an offer to upgrade."""

import gzip
import json
import shutil
import subprocess

import pytest

from sinai_spans.server.guard import MAX_BODY, MAX_HELD

BODY = json.dumps({"text": "You idiot."}).encode()
JAVA = """
import java.net.URI;
import java.net.http.*;

public class Client {
    public static void main(String[] arguments) throws Exception {
        var client = HttpClient.newBuilder().proxy(HttpClient.Builder.NO_PROXY).build();
        var body = HttpRequest.BodyPublishers.ofString(arguments[1]);
        var request = HttpRequest.newBuilder(URI.create(arguments[0])).POST(body).build();
        for (int round = 0; round < 2; round++) {
            System.out.println(client.send(request, HttpResponse.BodyHandlers.ofString()).body());
        }
    }
}
"""


def send(server, content, encoding="gzip"):
    return server.http.post("/v1/detect", content=content, headers={"Content-Encoding": encoding})


def test_a_gzip_body_is_read(site):
    assert send(site, gzip.compress(BODY)).json()["toxic"]
    assert send(site, gzip.compress(BODY[:5]) + gzip.compress(BODY[5:]), "GZIP").json()["toxic"]
    assert send(site, BODY, "identity").json()["toxic"]


def test_a_gzip_body_is_held_to_the_limit_as_it_unpacks(site):
    over = gzip.compress(BODY.ljust(MAX_BODY + 1))
    for _ in range(MAX_HELD // MAX_BODY + 1):  # a refused body must not stay counted
        assert send(site, over).status_code == 413
    assert send(site, gzip.compress(BODY.ljust(MAX_BODY))).json()["toxic"]


def test_a_body_that_cannot_be_unpacked_is_refused(site):
    for content in (BODY, gzip.compress(BODY)[:-4], gzip.compress(BODY)[:10] + b"\xff" * 20):
        assert "is damaged" in send(site, content).json()["error"]["message"]
    assert send(site, BODY, "br").status_code == 415


def test_an_offer_to_upgrade_costs_no_body(site):
    offer = {"Connection": "Upgrade, HTTP2-Settings", "Upgrade": "h2c", "HTTP2-Settings": "AAMAAABkAAQAAP__"}
    for content in (BODY, iter([BODY[:5], BODY[5:]]), BODY.ljust(2**20)):
        assert site.http.post("/v1/detect", content=content, headers=offer).json()["toxic"]


@pytest.mark.skipif(not shutil.which("javac"), reason="needs a Java Development Kit on the PATH")
def test_javas_own_client(site, tmp_path):
    (tmp_path / "Client.java").write_text(JAVA)
    command = ["java", tmp_path / "Client.java", f"{site.url}/v1/detect", BODY]
    replies = subprocess.run(command, capture_output=True, check=True).stdout.splitlines()
    assert [json.loads(reply)["toxic"] for reply in replies] == [True, True]
