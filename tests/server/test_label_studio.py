"""The ML backend, alone and behind a real Label Studio."""

import os
import socket
import subprocess
from contextlib import suppress

import httpx
import pytest
from serving import wait_for

from sinai_spans.corpus.reading import read_posts

RUDE = "\U0001f600 You are an idiot."
CONFIG = """<View>
  <Labels name="abuse" toName="post">{}</Labels>
  <Text name="post" value="$body"/>
</View>"""
LABELS = '<Label value="Threat"/><Label value="Insult"/>'


def predict(server, config, key="body"):
    tasks = [{"id": 1, "data": {key: RUDE}}, {"id": 2, "data": {key: "Good morning."}}]
    return server.http.post("/predict", json={"tasks": tasks, "label_config": config, "params": {"password": "x"}})


@pytest.mark.parametrize(
    ("labels", "expected"),
    [
        (LABELS, "Insult"),
        ('<Label value="Spam"/><Label value="TOXIC"/>', "TOXIC"),
        ('<Label value="Spam"/><Label value="Rude" predicted_values="insult,profanity"/>', "Rude"),
        ('<Label value="Abuse"/>', "Abuse"),
    ],
)
def test_names_come_from_the_config(server, labels, expected):
    rude, clean = predict(server, CONFIG.format(labels)).json()["results"]
    assert {(span["from_name"], span["to_name"], *span["value"]["labels"]) for span in rude["result"]} == {
        ("abuse", "post", expected)
    }
    assert (rude["result"][-1]["value"]["end"], clean["result"]) == (len(RUDE) - 1, [])


@pytest.mark.parametrize("config", ["<View>", "<View/>", '<!DOCTYPE a [<!ENTITY b "c">]><View/>', CONFIG.format("")])
def test_bad_configs(server, config):
    assert "labelling config" in predict(server, config).json()["error"]["message"]


def test_a_task_without_the_configs_key(server):
    assert "Task 1: it has no 'body'" in predict(server, CONFIG.format(LABELS), "text").json()["error"]["message"]


@pytest.mark.skipif("LABEL_STUDIO" not in os.environ, reason="set LABEL_STUDIO to a label-studio program")
def test_a_real_label_studio_gets_predictions_and_its_export_is_read(server, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    settings = {
        "ML_BLOCK_LOCAL_IP": "false",
        "SSRF_PROTECTION_ENABLED": "false",
        "LABEL_STUDIO_ENABLE_LEGACY_API_TOKEN": "true",
    }
    offline = {
        "COLLECT_ANALYTICS": "false",
        "LATEST_VERSION_CHECK": "false",
        "SENTRY_DSN": "",
        "FRONTEND_SENTRY_DSN": "",
    }
    command = [os.environ["LABEL_STUDIO"], "start", "--no-browser", "--internal-host=127.0.0.1", f"--port={port}"]
    command += [
        f"--data-dir={tmp_path}",
        "--username=a@b.example",
        "--password=a-test-password",
        "--user-token=a-test-token",
    ]
    homes = {"XDG_DATA_HOME": str(tmp_path), "XDG_CONFIG_HOME": str(tmp_path)}
    api = httpx.Client(
        base_url=f"http://127.0.0.1:{port}", headers={"Authorization": "Token a-test-token"}, trust_env=False
    )
    api.timeout = 120

    def is_up():
        with suppress(httpx.TransportError):
            return api.get("/health").is_success

    def call(path, body=None):
        reply = api.get(path) if body is None else api.post(path, json=body)
        assert reply.is_success, reply.text
        return reply.json()

    with subprocess.Popen(command, env=os.environ | settings | offline | homes) as studio, api:
        try:
            wait_for(is_up, seconds=600)
            project = call("/api/projects", {"title": "Test", "label_config": CONFIG.format(LABELS)})["id"]
            assert call("/api/ml", {"project": project, "url": server.url, "title": "ours"})["state"] == "CO"
            call(f"/api/projects/{project}/import", [{"body": RUDE}, {"body": "Good morning."}])
            call(f"/api/dm/actions?id=retrieve_tasks_predictions&project={project}", {})
            for prediction in call(f"/api/predictions?project={project}"):
                call(f"/api/tasks/{prediction['task']}/annotations", {"result": prediction["result"]})
            for form in ("JSON", "JSON_MIN", "CSV"):
                export = tmp_path / f"export.{form[:4].lower()}"
                export.write_bytes(api.get(f"/api/projects/{project}/export?exportType={form}").content)
                rude, clean = sorted(read_posts(export), key=lambda post: post.text != RUDE)
                assert (rude.raters[0][-1][1:], clean.raters) == ((len(RUDE) - 1, "Insult"), ((),))
        finally:
            studio.kill()
