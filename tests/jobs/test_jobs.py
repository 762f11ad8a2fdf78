"""Bad rows, stopped jobs and folders."""

import json
import os
import shutil
import signal
import subprocess
import sys
import threading

import pytest
from corpora import write_csv
from serving import wait_for

import sinai_spans
from sinai_spans import Detector
from sinai_spans.jobs import folder
from sinai_spans.tables.columns import has_text
from sinai_spans.tables.reading import open_table

# A process that starts in the background inherits an ignored SIGINT.
STOPPABLE = """
import signal
from sinai_spans.cli.main import main
from sinai_spans.jobs import job

signal.signal(signal.SIGINT, signal.default_int_handler)
job.WORTH_KEEPING = 0
main()
"""


def command(*arguments):
    return [sys.executable, "-m", "sinai_spans", *map(str, arguments)]


def posts(count):
    return "".join(
        json.dumps({"id": n, "text": f"Post {n}, you {'idiot' if n % 3 else 'star'}"}) + "\n" for n in range(count)
    )


@pytest.fixture
def detected(monkeypatch):
    """The texts that reach the model."""
    texts, detect = [], Detector.detect_many
    monkeypatch.setattr(Detector, "detect_many", lambda detector, batch: texts.extend(batch) or detect(detector, batch))
    return texts


def test_a_bad_row_stops_the_job_or_goes_to_rejects(cli, lexicon, tmp_path):
    source = tmp_path / "in.csv"
    source.write_text(f"id,text\n1,idiot\n2,a,b\n3,{'x' * 40_000}\n4,fine\n")
    output = tmp_path / "out.xlsx"
    output.write_text("earlier")
    arguments = "detect", "--model", lexicon, "--input", source, "--output", output
    reply = cli(*arguments)
    assert (reply.code, output.read_text(), len(list(tmp_path.iterdir()))) == (2, "earlier", 2)
    assert "in.csv, row 3 (line 3): 3 cell(s)" in reply.err
    assert "2 bad row(s)" in cli(*arguments, "--rejects", tmp_path / "bad.jsonl").err
    malformed, long = map(json.loads, (tmp_path / "bad.jsonl").read_text().splitlines())
    assert (malformed["row"], malformed["raw"], long["row"]) == (2, "2,a,b\n", 3)
    assert "32,767" in long["cause"]
    assert cli("detect", "--model", lexicon, "--input", output).out == "[[idiot]]\nfine\n"


@pytest.mark.parametrize("stop", [signal.SIGKILL, signal.SIGINT])
def test_a_stopped_job_goes_on_without_repeating_or_losing_a_row(cli, lexicon, tmp_path, detected, stop):
    source = tmp_path / "in.jsonl"
    source.write_text(posts(5000))
    output, kept = tmp_path / "out/marked.csv", tmp_path / "out/.marked.csv.journal"
    arguments = ["detect", "--model", lexicon, "--output", output, "--input"]
    with subprocess.Popen(
        [sys.executable, "-c", STOPPABLE, *arguments, "-"], stdin=subprocess.PIPE, stderr=subprocess.PIPE
    ) as job:
        job.stdin.write(posts(4000).encode())
        job.stdin.flush()
        wait_for(lambda: kept.exists() and kept.read_bytes().count(b"\n") > 1024)
        assert "Another job" in cli(*arguments, source).err
        job.send_signal(stop)
        job.stdin.close()
        assert b"Traceback" not in job.stderr.read()
    assert not output.exists()
    kept.write_bytes(kept.read_bytes()[:-5])
    done = kept.read_bytes().count(b"\n") - 1
    assert cli(*arguments, source).code == 0
    assert len(detected) == 5000 - done
    assert [path.name for path in output.parent.iterdir()] == ["marked.csv"]
    assert output.read_bytes().decode() == cli("detect", "--model", lexicon, "--input", source, "--format", "csv").out


@pytest.mark.parametrize(("change", "again"), [("nothing", 1), ("a row", 6), ("the threshold", 9)])
def test_the_journal_serves_only_the_same_rows_and_settings(
    cli, lexicon, tmp_path, detected, monkeypatch, change, again
):
    monkeypatch.setattr("sinai_spans.jobs.job.WORTH_KEEPING", 0)
    monkeypatch.setattr("sinai_spans.jobs.job.BATCH_ROWS", 2)
    source = tmp_path / "in.jsonl"
    source.write_text(posts(9) + "broken\n")
    arguments = "detect", "--model", lexicon, "--input", source, "--output", tmp_path / "out.jsonl"
    assert cli(*arguments).code == 2
    detected.clear()
    source.write_text(posts(9).replace("Post 3", "Idiot 3") if change == "a row" else posts(9))
    assert cli(*arguments, *(["--threshold", 0.9] if change == "the threshold" else [])).code == 0
    assert len(detected) == again


@pytest.mark.parametrize(("change", "cause"), [("version", "another version"), ("policy", "another model or policy")])
def test_a_job_that_starts_again_says_why(cli, lexicon, tmp_path, monkeypatch, change, cause):
    monkeypatch.setattr("sinai_spans.jobs.job.WORTH_KEEPING", 0)
    source = tmp_path / "in.jsonl"
    source.write_text(posts(3) + "broken\n")
    arguments = ["detect", "--model", lexicon, "--input", source, "--output", tmp_path / "out.jsonl"]
    assert "starts again" not in cli(*arguments).err
    if change == "version":
        monkeypatch.setattr("sinai_spans.__version__", "99.0")
    else:
        arguments += ["--threshold", 0.9]
    assert cause in cli(*arguments).err


@pytest.mark.parametrize("command", ["detect", "mask"])
@pytest.mark.parametrize("option", ["--output", "--rejects"])
@pytest.mark.parametrize("name", ["in.jsonl", "policy.toml", "link.jsonl", "model/config.json", "model/lexicon.json"])
def test_no_output_replaces_an_input(cli, lexicon, tmp_path, command, option, name):
    shutil.copytree(lexicon, tmp_path / "model")
    (tmp_path / "in.jsonl").write_text(posts(1))
    (tmp_path / "policy.toml").write_text("threshold = 0.5")
    (tmp_path / "link.jsonl").hardlink_to(tmp_path / "policy.toml")
    before = (tmp_path / name).read_bytes()
    inputs = ["--input", tmp_path / "in.jsonl", "--policy", tmp_path / "policy.toml", "--model", tmp_path / "model"]
    reply = cli(command, *inputs, "--format", "jsonl", option, tmp_path / name)
    assert reply.code == 2 and "is also an input" in reply.err
    assert (tmp_path / name).read_bytes() == before


@pytest.mark.parametrize("name", ["out.csv", "out.xlsx", "parts"])
def test_a_spreadsheet_has_a_column_for_each_kind(cli, tmp_path, name):
    text = "You are a stupid idiot."
    (tmp_path / "in").mkdir()
    source = write_csv(tmp_path / "in/a.csv", [["text", "insult"], [text, "no"]])
    assert cli("detect", "--input", source.parent if name == "parts" else source, "--output", tmp_path / name).code == 0
    written = next((tmp_path / name).iterdir()) if name == "parts" else tmp_path / name
    with open_table(written, has_text()) as table:
        (row,) = table.good_rows()
    expected = sinai_spans.load().detect(text).label_scores
    assert {"insult", "threat"} <= expected.keys()
    assert {kind: float(row.cells[f"{kind}_score"]) for kind in expected} == pytest.approx(expected)


def test_a_closed_pipe_ends_quietly(lexicon, tmp_path):
    source = tmp_path / "in.jsonl"
    source.write_text(posts(20_000))
    arguments = command("detect", "--model", lexicon, "--input", source, "--format", "csv")
    with subprocess.Popen(arguments, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as job:
        job.stdout.readline()
        job.stdout.close()
        assert job.stderr.read().decode().splitlines() == [f"{source}: reading the column 'text'."]


def test_an_output_never_replaces_redirected_stdin(lexicon, tmp_path):
    source = write_csv(tmp_path / "in.csv", [["text"], ["idiot"]])
    with source.open() as file:
        done = subprocess.run(command("mask", "--model", lexicon, "--input", "-", "--output", source), stdin=file)
    assert (done.returncode, source.read_text()) == (2, "text\nidiot\n")


def test_a_folder_becomes_ordered_parts_and_resumes(cli, lexicon, tmp_path, detected, monkeypatch):
    monkeypatch.setattr(folder, "PART_ROWS", 4)
    (tmp_path / "in/day=2").mkdir(parents=True)
    (tmp_path / "in/_SUCCESS").touch()
    (tmp_path / "in/a.jsonl").write_text(posts(10))
    (tmp_path / "in/day=2/a.jsonl").write_text(posts(2) + "broken\n")
    arguments = "detect", "--model", lexicon, "--input", tmp_path / "in", "--output", tmp_path / "out"
    assert (cli(*arguments).code, (tmp_path / "out").exists()) == (2, False)
    assert cli(*arguments, "--rejects", tmp_path / "bad.csv").code == 0
    parts = sorted(path for path in (tmp_path / "out").rglob("*") if path.is_file())
    assert [json.loads(line)["id"] for part in parts for line in part.read_text().splitlines()] == [*range(10), 0, 1]
    assert (len(parts), len(detected), (tmp_path / "bad.csv").read_text().count("broken")) == (4, 12, 1)
    assert "is in use" in cli(*arguments).err


@pytest.mark.parametrize(
    ("header", "line"),
    [("", "{}\n"), ("id,text\n", "1,{}\n"), ("", '{{"text": "{}"}}\n')],
    ids=["lines", "csv", "jsonl"],
)
def test_a_live_pipe_gets_each_answer_as_its_line_arrives(lexicon, header, line):
    """The pipe stays open, so an answer that waited for more would never come."""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True, "bufsize": 1}
    with subprocess.Popen(command("mask", "--model", lexicon, "--input", "-"), **pipes) as job:
        watchdog = threading.Timer(120, job.kill)
        watchdog.start()
        job.stdin.write(header + line.format("You idiot"))
        assert (header and job.stdout.readline()) == header
        assert job.stdout.readline() == line.format("You *****")
        job.stdin.write(line.format("Hello"))
        assert job.stdout.readline() == line.format("Hello")
        watchdog.cancel()
    assert job.returncode == 0


def test_an_xlsx_job_that_is_killed_leaves_no_comment_in_the_temporary_folder(lexicon, tmp_path):
    temporary = tmp_path / "tmp"
    temporary.mkdir()
    arguments = command("mask", "--model", lexicon, "--input", "-", "--output", tmp_path / "out.xlsx")
    with subprocess.Popen(arguments, stdin=subprocess.PIPE, env=os.environ | {"TMPDIR": str(temporary)}) as job:
        job.stdin.write(b"id,text\n" + b"1,You idiot\n" * 1000)
        job.stdin.flush()
        journal_file = tmp_path / ".out.xlsx.journal"
        wait_for(lambda: journal_file.exists() and journal_file.read_bytes().count(b"\n") > 1000)
        job.kill()
    assert not list(temporary.iterdir())


def test_a_ray_client_address_is_refused_before_anything_connects(cli, lexicon, tmp_path):
    source = tmp_path / "in.jsonl"
    source.write_text(posts(1))
    ray = "--engine", "ray", "--address", "ray://127.0.0.1:1"
    reply = cli("detect", "--model", lexicon, "--input", source, "--output", tmp_path / "out", *ray)
    assert reply.code == 2 and "does not work through a ray:// address" in reply.err
    assert list(tmp_path.iterdir()) == [source]
