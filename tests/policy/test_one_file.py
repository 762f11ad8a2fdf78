"""One policy file gives the same answers wherever a model runs."""

import json

import pytest
from serving import serving

import sinai_spans
from sinai_spans.jobs import journal, single

POLICY = 'markup = "html"\nskip = ["quotes"]\nallow = ["idiot light"]\nblock = ["scrub*"]\n'
MASKED = {
    "<p>ez <b>$crubs</b></p>": "<p>ez <b>******</b></p>",
    "<q>idiot</q> was reported": "<q>idiot</q> was reported",
    "The idiot light is on, idiot": "The idiot light is on, *****",
}
FLAGS, DECIDED_BY = [True, False, True], [["block"], [], ["allow"]]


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
    assert cli("mask", *options, *MASKED).out.splitlines() == list(MASKED.values())
    results = json.loads(cli("evaluate", judged, *options, "--json").out)
    assert (results["recall"], results["false_alarms"]) == (1, 0)


def test_python_and_the_callable_for_ray(lexicon, policy):
    detector = sinai_spans.load(lexicon, policy=policy)
    assert list(map(detector.mask, MASKED)) == list(MASKED.values())
    assert list(sinai_spans.BatchDetector(lexicon, policy=policy)({"text": list(MASKED)})["toxic"]) == FLAGS


def test_the_server(lexicon, policy):
    with serving("--model", lexicon, "--policy", policy) as server:
        results = server.http.post("/v1/mask", json={"texts": list(MASKED), "threshold": 0.5}).json()["results"]
    assert [result["masked"] for result in results] == list(MASKED.values())
    assert [result.get("decided_by", []) for result in results] == DECIDED_BY


@pytest.mark.parametrize("is_edited", [False, True])
def test_a_resumed_job_follows_the_file_as_it_is_now(cli, lexicon, policy, judged, tmp_path, monkeypatch, is_edited):
    monkeypatch.setattr(journal, "WORTH_KEEPING", 0)
    monkeypatch.setattr(single, "BATCH_ROWS", 1)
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


def test_a_moderator_takes_a_threshold_for_each_of_its_kinds(exported_moderator):
    plain = sinai_spans.load(exported_moderator, policy=sinai_spans.Policy(threshold=1))
    scores = plain.detect("The pool opens on Monday.").label_scores
    assert {"sexual", "self_harm", "severe"} < set(scores)
    for kind, score in scores.items():
        strict = plain.with_policy(sinai_spans.Policy(threshold=1, thresholds={kind: score}))
        found = strict.detect("The pool opens on Monday.")
        assert (found.toxic, found.decided_by, found.label_scores) == (True, ("thresholds",), scores)


@pytest.mark.parametrize("markup", ["plain", "markdown", "html"])
def test_links_and_addresses_are_never_marked(exported_moderator, markup):
    policy = sinai_spans.Policy(threshold=0, markup=markup, block=["idiot"], every_swear_word=True)
    detector = sinai_spans.load(exported_moderator, policy=policy)
    for link in "https://a.example/you-idiot", "idiot@a.example", "<@284>":
        text = f"stupid {link} idiot"
        assert link in detector.mask(text)
        assert detector.detect(text).score == detector.detect("stupid idiot").score
