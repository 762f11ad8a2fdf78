"""Wrong answers never get a good score: gold is not taken for predictions, and labels count."""

import json
import shutil

import pytest

import sinai_spans
from sinai_spans import InputError, analysis
from sinai_spans.spans import LabelledSpan, Post

TEXT = "The soup was cold, you idiot."
SOUP = [4, 8, "dish"]
CONLLEVAL = "Mira B-PER B-PER\nleft O O\nOslo B-LOC B-ORG\n. O O\n"


def write(path, content):
    path.write_text(content if isinstance(content, str) else "".join(json.dumps(row) + "\n" for row in content))
    return path


@pytest.mark.parametrize("suffix", ["jsonl", "json", "csv", "xlsx", "parquet", "jsonl.gz"])
@pytest.mark.parametrize(
    "rows",
    [
        [{"text": TEXT, "spans": [SOUP]}],
        [{"text": TEXT, "label": [SOUP]}],
        [{"text": TEXT, "label": [SOUP], "score": 3}],
        [{"text": TEXT, "spans": [SOUP], "rater": rater} for rater in "ab"],
        [{"text": "Hi", "spans": [], "answer": "reject"}, {"text": TEXT, "spans": [SOUP], "answer": "accept"}],
    ],
    ids=["spans", "doccano", "prefixed", "raters", "prodigy"],
)
def test_the_output_of_detect_is_scored_by_the_spans_that_it_added(cli, lexicon, tmp_path, rows, suffix):
    gold = write(tmp_path / "gold.jsonl", rows)
    output = tmp_path / f"out.{suffix}"
    assert cli("detect", "--model", lexicon, "--input", gold, "--output", output).code == 0
    results = sinai_spans.evaluate(gold, predictions=output)
    assert (results["f1"], results["span_f1"], results["labels"]["toxic"]["predicted_spans"]) == (0, 0, 1)
    assert sinai_spans.evaluate(output, predictions=output)["span_f1"] == 0


def test_the_tasks_gold_stays_gold_in_the_output_of_detect(cli, lexicon, tmp_path):
    gold = write(tmp_path / "gold.csv", f'spans,text\n"[4, 5, 6, 7]","{TEXT}"\n')
    output = tmp_path / "out.jsonl"
    cli("detect", "--model", lexicon, "--input", gold, "--output", output)
    assert sinai_spans.evaluate(output, predictions=output)["f1"] == 0
    assert sinai_spans.evaluate(output, lexicon)["f1"] == 0


@pytest.mark.parametrize(
    ("answers", "span_f1"),
    [
        ({"spans": [SOUP], "predictions": []}, 0),
        ({"spans": [SOUP], "pred_spans": [SOUP, [13, 17, "dish"]]}, 2 / 3),
        ({"gold_spans": [SOUP], "spans": [[13, 17, "dish"]]}, 0),
        ({"tokens": TEXT.split(), "ner_tags": ["O", "B-dish", *"OOOO"], "pred_tags": ["B-dish", *"OOOOO"]}, 0),
    ],
)
def test_another_taggers_predictions_are_told_from_the_gold_beside_them(tmp_path, answers, span_f1):
    predictions = write(tmp_path / "p.jsonl", [{"text": TEXT, **answers}])
    assert sinai_spans.evaluate([(TEXT, [SOUP])], predictions=predictions)["span_f1"] == span_f1


@pytest.mark.parametrize("names", [("spans", "output"), ("spans", "entities"), ("pred_a", "pred_b")])
def test_unclear_columns_of_spans_are_refused(tmp_path, names):
    predictions = write(tmp_path / "p.jsonl", [{"text": TEXT, **{name: [SOUP] for name in names}}])
    with pytest.raises(InputError, match=f"not clear which of the columns '{names[0]}', '{names[1]}'"):
        sinai_spans.evaluate([(TEXT, [SOUP])], predictions=predictions)


def test_a_conlleval_file_is_scored_as_conlleval_scores_it(tmp_path):
    both = write(tmp_path / "conlleval.txt", CONLLEVAL)
    gold = write(tmp_path / "gold.conll", "Mira B-PER\nleft O\nOslo B-LOC\n. O\n")
    assert sinai_spans.evaluate(both, predictions=both)["span_f1"] == 0.5
    assert sinai_spans.evaluate(both, predictions=shutil.copy(both, tmp_path / "copy.txt"))["span_f1"] == 0.5
    assert sinai_spans.evaluate(both, predictions=both, tag_column=2)["span_f1"] == 0.5
    assert sinai_spans.evaluate(gold, predictions=both)["span_f1"] == 0.5
    with pytest.raises(InputError, match="the last only repeats the gold"):
        sinai_spans.evaluate(both, predictions=both, tag_column=3)


def test_other_columns_of_tags_are_not_taken_for_predictions(tmp_path):
    gold = write(tmp_path / "gold.conll", "Oslo B-NP B-ORG B-LOC\nPort I-NP I-ORG O\nBo B-NP B-LOC O\n")
    added = write(tmp_path / "a.conll", "Oslo B-NP B-ORG B-LOC B-ORG\nPort I-NP I-ORG O I-ORG\nBo B-NP B-LOC O O\n")
    replaced = write(tmp_path / "b.conll", "Oslo B-NP B-ORG B-LOC\nPort I-NP I-ORG O\nBo B-NP O O\n")
    for predictions in (added, replaced):
        assert sinai_spans.evaluate(gold, predictions=predictions, tag_column=3)["span_f1"] == 2 / 3
    two_taggers = write(tmp_path / "c.conll", "Oslo B-ORG B-ORG B-LOC\nPort I-ORG O O\nBo B-LOC O B-LOC\n")
    with pytest.raises(InputError, match="not clear which of the columns 3 and 4"):
        sinai_spans.evaluate(gold, predictions=two_taggers, tag_column=3)


def test_predictions_that_overlap_or_claim_no_token_count_as_wrong(tmp_path):
    gold = [Post("Mira Holt left", raters=((LabelledSpan(0, 9, "PER"),),), tokens=((0, 4), (5, 9), (10, 14)))]
    spans = [[0, 9, "PER"], [0, 4, "LOC"], [10, 11, "PER"]]
    predictions = write(tmp_path / "p.jsonl", [{"text": "Mira Holt left", "spans": spans}])
    assert sinai_spans.evaluate(gold, predictions=predictions)["span_precision"] == 1 / 3


@pytest.fixture
def entities(tmp_path):
    """A gold file that is mostly without entities, and a function that writes a run on it."""

    def corpus(name, spans):
        return write(tmp_path / name, [{"text": "Mira left Oslo", "spans": spans}, *[{"text": "Hi", "spans": []}] * 30])

    return corpus("gold.jsonl", [[0, 4, "person"], [10, 14, "place"]]), corpus


def test_labelled_gold_is_headed_and_ranked_by_span_f1(cli, entities):
    gold, corpus = entities
    nothing = corpus("nothing.jsonl", [])
    swapped = corpus("swapped.jsonl", [[0, 4, "place"], [10, 14, "person"]])
    half = corpus("half.jsonl", [[0, 4, "person"]])
    shown = cli("evaluate", gold, "--predictions", nothing).out
    assert shown.split()[:3] == ["Span", "F1", "0.0000"] and "0.96" not in shown
    assert sinai_spans.evaluate(gold, predictions=nothing)["f1"] == 30 / 31
    scores = json.loads(cli("compare", gold, swapped, half, "--json").out)["scores"]
    assert [(row["run"], row["span_f1"]) for row in scores] == [(str(half), 2 / 3), (str(swapped), 0)]
    assert scores[1]["f1"] == 1


def test_the_task_is_still_headed_by_its_own_f1(cli, lexicon, sample):
    assert cli("evaluate", sample.trial, "--model", lexicon).out.startswith("F1 ")


def test_a_label_map_pairs_a_runs_labels_with_the_golds(cli, entities):
    gold, corpus = entities
    theirs = corpus("theirs.jsonl", [[0, 4, "PER"], [10, 14, "LOC"]])
    for command in (["evaluate", gold, "--predictions", theirs], ["compare", gold, theirs, gold]):
        assert "share no label" in cli(*command).err
        reply = cli(*command, "--label-map", "PER=person", "--label-map", "LOC=place", "--json")
        results = json.loads(reply.out)
        assert "share no label" not in reply.err and {row["span_f1"] for row in results.get("scores", [results])} == {1}
        assert "names 'PRE'" in cli(*command, "--label-map", "PRE=person").err
        for bad in (["PER"], ["PER=person,LOC=place"], ["PER=person", "--label-map", "PER=place"]):
            assert cli(*command, "--label-map", *bad).code == 2
    assert sinai_spans.evaluate(gold, predictions=theirs, label_map={"PER": "person"})["span_f1"] == 0.5
    assert analysis.compare(gold, [theirs, gold], label_map={"PER": "person"})["scores"]["span_f1"][1] == 0.5


def test_a_label_map_renames_a_models_labels(lexicon):
    gold = [("You idiot", [(4, 9, "rude")])]
    assert sinai_spans.evaluate(gold, lexicon)["span_f1"] == 0
    assert sinai_spans.evaluate(gold, lexicon, label_map={"toxic": "rude"})["span_f1"] == 1


def test_a_folder_of_seeds_gives_the_mean_and_spread(cli, sample, tmp_path):
    for seed, threshold in ((2, 0.1), (10, 1.0)):
        sample.train("lexicon", tmp_path / f"seed-{seed}", f"threshold={threshold}")
    low, high = sorted(sinai_spans.evaluate(sample.trial, tmp_path / f"seed-{seed}")["f1"] for seed in (2, 10))
    results = sinai_spans.evaluate(sample.trial, tmp_path)
    assert low < high and list(results["seeds"]) == ["2", "10"]
    assert results["f1"] == pytest.approx((low + high) / 2)
    assert results["standard_deviation"]["f1"] == pytest.approx((high - low) / 2**0.5)
    assert "mean of 2 seeds" in cli("evaluate", sample.trial, "--model", tmp_path).out
    assert "Name one" in cli("detect", "idiot", "--model", tmp_path).err
    write(tmp_path / "seeds.json", [{"format_version": 1, "dev_f1": {"2": 0.5, "3": 0.1, "10": 0.5}}])
    assert "seed-3 is missing" in cli("evaluate", sample.trial, "--model", tmp_path).err
