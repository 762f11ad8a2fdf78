"""The Ray engine, on a real cluster of two nodes on loopback."""

import json
import os
import socket
import subprocess
import sys

import psutil
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from serving import wait_for
from test_jobs import command, posts

from sinai_spans.jobs.folder import PRIVATE

LOOPBACK = os.environ | PRIVATE
CLUSTER = """
import sys
from ray.cluster_utils import Cluster

cluster = Cluster()
for _ in range(2):
    cluster.add_node(num_cpus=1, object_store_memory=2**28, include_dashboard=False)
print("address", cluster.address, flush=True)
sys.stdin.read()
cluster.shutdown()
"""
OWN_PIPELINE = """
import sys, ray, sinai_spans

ray.init(sys.argv[1])
posts = ray.data.from_items([{"body": "You are a stupid idiot."}, {"body": "Good morning."}], override_num_blocks=1)
for form in ("pyarrow", "numpy"):
    marked = posts.map_batches(sinai_spans.BatchDetector, batch_format=form, compute=ray.data.ActorPoolStrategy(size=1))
    assert [(row["toxic"], len(row["spans"]) > 0) for row in marked.take_all()] == [(True, True), (False, False)]
"""


@pytest.fixture(scope="module")
def cluster():
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-c", CLUSTER], env=LOOPBACK, **pipes) as process:
        process.address = next(line for line in process.stdout if line.startswith("address")).split()[1]
        yield process


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def test_the_same_parts_as_the_local_engine_though_a_worker_is_killed(cli, cluster, lexicon, tmp_path):
    (tmp_path / "in").mkdir()
    (tmp_path / "in/a.jsonl").write_text(posts(40_000) + "broken\n")
    pq.write_table(pa.Table.from_pylist(list(map(json.loads, posts(10_000).splitlines()))), tmp_path / "in/b.parquet")
    (tmp_path / "policy.toml").write_text('block = ["sta*"]')
    arguments = "detect", "--model", lexicon, "--policy", tmp_path / "policy.toml", "--input", tmp_path / "in"
    assert cli(*arguments, "--output", tmp_path / "local", "--rejects", tmp_path / "local.jsonl").code == 0
    on_ray = "--engine", "ray", "--address", cluster.address, "--output", tmp_path / "ray"
    with subprocess.Popen(command(*arguments, *on_ray, "--rejects", tmp_path / "ray.jsonl"), env=LOOPBACK) as job:

        def actors():
            workers = psutil.Process(cluster.pid).children(recursive=True)
            return [worker for worker in workers if "(_Actor)" in title(worker)]

        wait_for(lambda: len(list((tmp_path / ".ray.part").glob("a*"))) > 2 and len(actors()) == 2)
        assert len({actor.ppid() for actor in actors()}) == 2
        actors()[0].kill()
        assert len(list((tmp_path / ".ray.part").glob("[ab]*"))) < 26
        assert job.wait(300) == 0
    assert len(contents(tmp_path / "ray")) == 26
    assert contents(tmp_path / "ray") == contents(tmp_path / "local")
    assert b'"reasons": ["block: sta*"]' in contents(tmp_path / "ray")["a.jsonl-000000.jsonl"]
    assert (tmp_path / "ray.jsonl").read_text() == (tmp_path / "local.jsonl").read_text() != ""


def title(process):
    try:
        return " ".join(process.cmdline())
    except psutil.Error:
        return ""


def test_the_callable_in_ones_own_pipeline(cluster):
    subprocess.run([sys.executable, "-c", OWN_PIPELINE, cluster.address], env=LOOPBACK, check=True, timeout=300)


def test_with_no_address_ray_starts_here_and_a_bad_row_has_no_traceback(lexicon, tmp_path):
    source = tmp_path / "in.jsonl"
    source.write_text(posts(3) + "broken\n")
    arguments = command("mask", "--model", lexicon, "--engine", "ray", "--input", source, "--output", tmp_path / "out")
    done = subprocess.run(arguments, env=LOOPBACK, capture_output=True, text=True, timeout=300)
    assert done.returncode == 2
    assert "in.jsonl, row 4" in done.stderr and "Traceback" not in done.stderr


def test_an_address_where_nothing_listens(cli, lexicon, tmp_path):
    source = tmp_path / "in.jsonl"
    source.write_text(posts(3))
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        on_ray = "--engine", "ray", "--address", f"127.0.0.1:{unused.getsockname()[1]}"
        reply = cli("detect", "--model", lexicon, "--input", source, "--output", tmp_path / "out", *on_ray)
    assert (reply.code, list(tmp_path.iterdir())) == (2, [source])
    assert "Cannot connect to Ray" in reply.err
