"""`evaluate`, from the command line and from Python."""

import json
from types import SimpleNamespace

import pandas
import pytest
from sklearn.metrics import roc_auc_score

import sinai_spans
from sinai_spans import InputError, Policy, analysis
from sinai_spans.corpus.task import marked_to_post

GOLD = "Ann B-PER\nBo I-PER\nin O\nRome B-LOC\n\nhello O\n"
JUDGED = [
    {"text": "You are a stupid idiot.", "label": "toxic", "forum": "games", "insult": 1},
    {"text": "Shut up, you moron.", "label": "yes", "forum": "news", "insult": 1},
    {"text": "Thank you, zorblat.", "label": "1", "forum": "games", "insult": None},
    {"text": "The pool opens on Monday.", "label": "clean", "forum": "news", "insult": 0},
    {"text": "What an idiot I was.", "label": "no", "forum": "games", "insult": 0},
    {"text": "Good morning.", "label": "false", "forum": "games", "insult": None},
]


@pytest.fixture(scope="module")
def detector():
    return sinai_spans.load(threads=1)


def write(path, content):
    path.write_text(content)
    return path


def test_the_wnut_winner_has_its_official_score(shared):
    folder = shared / "data" / "wnut17"
    results = sinai_spans.evaluate(folder / "test.conll", predictions=folder / "uh_ritual.txt")
    assert round(results["span_f1"], 4) == 0.4186


def test_a_wrong_label_lowers_the_span_f1_alone(cli, tmp_path):
    gold, run = write(tmp_path / "g.conll", GOLD), write(tmp_path / "p.txt", GOLD.replace("LOC", "PER"))
    results = json.loads(cli("evaluate", gold, "--predictions", run, "--json").out)
    assert results == sinai_spans.evaluate(gold, predictions=run)
    assert (results["f1"], results["span_f1"], results["token_f1"]) == (1, 0.5, pytest.approx(2 / 3))
    assert {label: each["span_f1"] for label, each in results["labels"].items()} == {"LOC": 0, "PER": 2 / 3}
    assert "By label" in cli("evaluate", gold, "--predictions", run).out
    assert analysis.compare(gold, [run, gold])["scores"]["span_f1"].tolist() == [1, 0.5]
    assert analysis.compare(gold, [run, gold], metric="f1")["scores"]["f1"].tolist() == [1, 1]


@pytest.mark.parametrize(
    "content",
    [
        "Do O\nn't O\n, O\nyou B-Toxic\nidiot I-Toxic\n",
        "Don't\t0\t5\tO\n,\t5\t6\tO\nyou\t8\t11\tB-Toxic\nidiot\t12\t17\tI-Toxic\n",
        '{"text": "Don\'t,\\n\\nyou idiot", "spans": [{"start": 8, "end": 17, "label": "insult"}]}\n',
    ],
)
def test_predictions_in_a_taggers_own_tokens_are_laid_over_the_golds_text(tmp_path, content):
    results = sinai_spans.evaluate(
        [marked_to_post("Don't,\n\n[[you idiot]]")], predictions=write(tmp_path / "p", content)
    )
    assert (results["f1"], results["span_f1"]) == (1, 1)


def test_predictions_for_other_posts_are_refused(tmp_path, caplog):
    gold = write(tmp_path / "g.conll", GOLD)
    for content, message in [(GOLD.replace("in O\n", ""), "post 1 is 'Ann Bo Rome'"), (GOLD[:-8], "has 1 post")]:
        with pytest.raises(InputError, match=message):
            sinai_spans.evaluate(gold, predictions=write(tmp_path / "p.conll", content))
    unknown = write(tmp_path / "p.conll", GOLD.replace("Ann", "<unk>"))
    assert sinai_spans.evaluate(gold, predictions=unknown)["span_f1"] == 1 and "by position" in caplog.text


def test_tags_without_their_tokens_are_matched_by_position(tmp_path, caplog):
    gold = write(tmp_path / "g.conll", "Ask O\nAnn B-PER\nLee I-PER\n\nin O\nRome B-LOC\n")
    tags = "_ O\n_ B-PER\n_ I-PER\n\n_ B-LOC\n_ O\n"
    assert sinai_spans.evaluate(gold, predictions=write(tmp_path / "p.conll", tags))["span_f1"] == 0.5
    assert "by position" not in caplog.text
    with pytest.raises(InputError, match="post 2 are not one for each token"):
        sinai_spans.evaluate(gold, predictions=write(tmp_path / "p.conll", tags + "_ O\n"))
    with pytest.raises(InputError, match="gold must be in tokens"):
        sinai_spans.evaluate([marked_to_post("Ask [[Ann Lee]]")], predictions=write(tmp_path / "p.conll", tags))


def test_a_datasets_numbered_tags_take_their_names_from_its_features(tmp_path):
    class Dataset(list):
        features = {"ner_tags": SimpleNamespace(feature=SimpleNamespace(names=["O", "B-PER"]))}  # noqa: RUF012

    gold = Dataset([{"tokens": ["hi", "Ann"], "ner_tags": [0, 1]}])
    assert sinai_spans.evaluate(gold, predictions=write(tmp_path / "p.conll", "hi O\nAnn B-PER\n"))["span_f1"] == 1


def test_judged_posts_are_scored_as_detect_flags_them(detector, capfd):
    results = sinai_spans.evaluate(JUDGED, detector, by="forum")
    found = list(detector.detect_many(row["text"] for row in JUDGED))
    flags, scores = [each.toxic for each in found], [each.score for each in found]
    assert results["auc"] == pytest.approx(roc_auc_score([1, 1, 1, 0, 0, 0], scores))
    assert (results["recall"], results["false_alarms"]) == (sum(flags[:3]) / 3, sum(flags[3:]) / 3)
    assert results["precision"] == sum(flags[:3]) / sum(flags)
    assert (results["mode"], results["threshold"]) == ("moderation", detector.threshold)
    assert {name: each["posts"] for name, each in results["by"]["forum"].items()} == {"games": 4, "news": 2}
    insult, threat = results["labels"]["insult"], results["labels"]["threat"]
    assert (insult["against"], insult["posts"], threat["against"], threat["posts"]) == ("ratings", 4, "verdicts", 6)
    assert capfd.readouterr() == ("", "")


def test_a_file_a_frame_and_a_list_give_the_same_results(cli, detector, tmp_path):
    frame = pandas.DataFrame(JUDGED)
    frame.to_csv(tmp_path / "a.csv", index=False)
    printed = json.loads(cli("evaluate", tmp_path / "a.csv", "--json", "--by", "forum").out)
    for gold in (JUDGED, frame, frame.to_dict("list"), tmp_path / "a.csv"):
        assert sinai_spans.evaluate(gold, detector, by=["forum"]) == printed
    shown = cli("evaluate", tmp_path / "a.csv", "--by", "forum", "--max-false-alarms", "0").out
    assert all(words in shown for words in ("AUC", "False alarms", "Recommended", "By forum", "each threshold"))
    assert "no column 'board'" in cli("evaluate", tmp_path / "a.csv", "--by", "board").err


@pytest.mark.parametrize("limits", [{"min_precision": 1}, {"max_false_alarms": 0}])
def test_a_recommended_threshold_does_what_it_says(detector, limits):
    recommended = sinai_spans.evaluate(JUDGED, detector, **limits)["recommended"]
    again = sinai_spans.evaluate(JUDGED, detector, threshold=recommended["threshold"])
    assert (again["precision"], again["false_alarms"], again["recall"]) == (1, 0, recommended["recall"])


def test_a_blocked_word_is_caught_at_every_threshold(detector):
    results = sinai_spans.evaluate(JUDGED[2:4], detector, policy=Policy(block=["zorblat"]))
    assert {results["recall"], *(row["recall"] for row in results["thresholds"])} == {1}


def test_the_golds_columns_choose_the_level(detector):
    both = [{"text": "You idiot", "label": 1, "spans": [[4, 9]]}, {"text": "Hello", "label": 0, "spans": []}]
    assert "auc" not in sinai_spans.evaluate(both, detector)
    assert sinai_spans.evaluate(both, detector, level="posts")["spans"] == {"posts": 1, "f1": 1, "span_f1": 1}
    assert sinai_spans.evaluate([*both, {"text": "Moron", "label": 1}], detector)["posts"] == 3


def test_mostly_clean_span_gold_warns_of_benchmark_mode(detector, caplog):
    gold = list(map(marked_to_post, ["You [[idiot]]", "Hello", "Good morning"]))
    sinai_spans.evaluate(gold, detector, mode="moderation")
    sinai_spans.evaluate(gold[:1], detector)
    assert not caplog.text
    sinai_spans.evaluate(gold, detector)
    assert "--mode moderation" in caplog.text


def test_a_report_replaces_no_input(cli, lexicon, tmp_path):
    gold = write(tmp_path / "g.conll", GOLD)
    brat = write(tmp_path / "a.ann", "T1\tPER 0 3\tAnn\n")
    brat_text = write(tmp_path / "a.txt", "Ann left")
    assert "also an input" in cli("evaluate", brat, "--model", lexicon, "--report", brat_text).err
    assert "also an input" in cli("combine", brat, brat, "--output", brat_text).err
    for report in (gold, lexicon / "config.json"):
        with pytest.raises(InputError, match="also an input"):
            sinai_spans.evaluate(gold, lexicon, report=report)
        assert "also an input" in cli("evaluate", gold, "--model", lexicon, "--report", report).err


@pytest.mark.parametrize(
    ("gold", "options", "message"),
    [
        (JUDGED, {"max_false_alarms": 5}, "from 0 to 1"),
        (JUDGED, {"predictions": "p.txt"}, "need a model"),
        (["a text alone"], {}, "Post 1 is a str"),
        ([], {}, "holds no posts"),
        (JUDGED, {"label_map": ["PER=person"]}, "is a dict"),
    ],
)
def test_bad_arguments(gold, options, message):
    with pytest.raises(InputError, match=message):
        sinai_spans.evaluate(gold, **options)
