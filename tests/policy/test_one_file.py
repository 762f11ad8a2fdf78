"""One policy file gives the same answers wherever a model runs."""

import csv
import json

import pyarrow as pa
import pytest
from serving import serving

import sinai_spans

POLICY = 'markup = "html"\nskip = ["quotes"]\nallow = ["idiot light"]\nblock = ["scrub*"]\n'
MASKED = {
    "<p>ez <b>$crubs</b></p>": "<p>ez <b>******</b></p>",
    "<q>idiot</q> was reported": "<q>idiot</q> was reported",
    "The idiot light is on, idiot": "The idiot light is on, *****",
}
FLAGS = [True, False, True]
DECIDED_BY = [["block"], ["skip"], ["allow"]]
REASONS = [["block: scrub*"], ["skip: quotes"], ["allow: idiot light"]]


@pytest.fixture
def policy(tmp_path):
    (tmp_path / "policy.toml").write_text(POLICY)
    return tmp_path / "policy.toml"


@pytest.fixture
def judged(tmp_path):
    rows = (json.dumps({"text": text, "label": flag}) + "\n" for text, flag in zip(MASKED, FLAGS, strict=True))
    (tmp_path / "judged.jsonl").write_text("".join(rows))
    return tmp_path / "judged.jsonl"


def test_the_commands(cli, lexicon, policy, judged):
    options = "--model", lexicon, "--policy", policy
    rows = list(map(json.loads, cli("detect", *options, "--format", "jsonl", *MASKED).out.splitlines()))
    assert [(row["toxic"], row.get("decided_by", [])) for row in rows] == list(zip(FLAGS, DECIDED_BY, strict=True))
    assert [row.get("reasons", []) for row in rows] == REASONS
    sheet = csv.DictReader(cli("detect", *options, "--format", "csv", *MASKED).out.splitlines())
    assert [row["reasons"] for row in sheet] == ["block: scrub*", "skip: quotes", "allow: idiot light"]
    assert cli("detect", *options, "a scrub").out == "a [[scrub]]\t(policy: block: scrub*)\n"
    assert cli("mask", *options, *MASKED).out.splitlines() == list(MASKED.values())
    results = json.loads(cli("evaluate", judged, *options, "--json").out)
    assert (results["recall"], results["false_alarms"]) == (1, 0)


def test_python_and_the_callable_for_ray(lexicon, policy):
    detector = sinai_spans.load(lexicon, policy=policy)
    assert list(map(detector.mask, MASKED)) == list(MASKED.values())
    marked = sinai_spans.BatchDetector(lexicon, policy=policy)(pa.table({"text": list(MASKED)})).to_pydict()
    assert (marked["toxic"], marked["reasons"]) == (FLAGS, REASONS)


def test_the_server(lexicon, policy):
    with serving("--model", lexicon, "--policy", policy) as server:
        results = server.http.post("/v1/mask", json={"texts": list(MASKED), "threshold": 0.5}).json()["results"]
    assert [result["masked"] for result in results] == list(MASKED.values())
    assert [result.get("decided_by", []) for result in results] == DECIDED_BY
    assert [result.get("reasons", []) for result in results] == REASONS


@pytest.mark.parametrize("is_edited", [False, True])
def test_a_resumed_job_follows_the_file_as_it_is_now(cli, lexicon, policy, judged, tmp_path, monkeypatch, is_edited):
    monkeypatch.setattr("sinai_spans.jobs.job.WORTH_KEEPING", 0)
    monkeypatch.setattr("sinai_spans.jobs.job.BATCH_ROWS", 1)
    whole, output = judged.read_text(), tmp_path / "out.jsonl"
    arguments = "detect", "--model", lexicon, "--policy", policy, "--input", judged
    judged.write_text(whole + "broken\n")
    assert cli(*arguments, "--output", output).code == 2
    assert (tmp_path / ".out.jsonl.journal").exists()
    judged.write_text(whole)
    policy.write_text(POLICY.replace("scrub", "noob") if is_edited else POLICY)
    assert cli(*arguments, "--output", output).code == 0
    assert output.read_text() == cli(*arguments, "--format", "jsonl").out
    assert json.loads(output.read_text().splitlines()[0])["toxic"] != is_edited


def test_a_resumed_job_still_hides_the_words_of_a_kind_inside_other_spans(cli, tmp_path, monkeypatch):
    """A blocked word that the model marks as an insult is `other` only as an inner span."""
    monkeypatch.setattr("sinai_spans.jobs.job.WORTH_KEEPING", 0)
    monkeypatch.setattr("sinai_spans.jobs.job.BATCH_ROWS", 1)
    (tmp_path / "policy.toml").write_text('block = ["idiot"]')
    source = tmp_path / "in.jsonl"
    output = tmp_path / "out.jsonl"
    arguments = "mask", "--label", "other", "--policy", tmp_path / "policy.toml", "--input", source, "--output", output
    source.write_text('{"text": "You are an idiot."}\nbroken\n')
    assert cli(*arguments).code == 2
    source.write_text('{"text": "You are an idiot."}\n{"text": "Hello."}\n')
    assert "Resuming after 1 post" in cli(*arguments).err
    assert output.read_text() == '{"text": "You are an *****."}\n{"text": "Hello."}\n'


def test_the_moderator_reads_markup_and_lists_too(policy):
    detections = list(sinai_spans.load(policy=policy).detect_many(MASKED))
    assert [list(detection.reasons) for detection in detections] == REASONS
    assert "$crubs" in [span.text for span in detections[0].spans]
    assert not detections[1].toxic


def test_a_moderator_takes_a_threshold_for_each_of_its_kinds():
    plain = sinai_spans.load(policy=sinai_spans.Policy(threshold=1))
    scores = plain.detect("The pool opens on Monday.").label_scores
    assert {"sexual", "self_harm", "severe"} < set(scores)
    for kind, score in scores.items():
        strict = plain.with_policy(sinai_spans.Policy(threshold=1, thresholds={kind: score}))
        found = strict.detect("The pool opens on Monday.")
        assert (found.toxic, found.decided_by, found.label_scores) == (True, ("thresholds",), scores)


@pytest.mark.parametrize("markup", ["plain", "markdown", "html"])
def test_neither_the_model_nor_every_swear_word_reads_a_link(markup):
    policy = sinai_spans.Policy(threshold=0, markup=markup, every_swear_word=True)
    detector = sinai_spans.load(policy=policy)
    for link in "https://a.example/you-idiot", "big_idiot@a.example", "<@284>":
        text = f"stupid {link} idiot"
        assert link in detector.mask(text)
        assert detector.detect(text).score == detector.detect("stupid idiot").score
