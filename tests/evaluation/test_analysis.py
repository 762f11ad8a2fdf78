import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from sinai_spans import InputError, analysis
from sinai_spans.corpus import spans
from sinai_spans.corpus.predictions import write_predictions
from sinai_spans.corpus.task import marked_to_post
from sinai_spans.metrics import bootstrap_means, interval, post_scores

offsets = st.frozensets(st.integers(0, 8))


def write_gold(path, *marked):
    path.write_bytes(spans.render_semeval(map(marked_to_post, marked)).encode())
    return path


def write_run(path, *marked):
    write_predictions(path, [marked_to_post(text).offsets for text in marked])
    return path


@given(offsets, offsets)
def test_f1_is_the_harmonic_mean_with_the_tasks_rule_for_empty_sets(gold, predicted):
    f1, precision, recall = post_scores(gold, predicted)
    hits = sum(offset in gold for offset in predicted)
    if hits:
        assert (precision, recall) == (hits / len(predicted), hits / len(gold))
        assert f1 == pytest.approx(2 / (1 / precision + 1 / recall))
    else:
        assert f1 == (not gold and not predicted)


def test_the_interval_is_that_of_a_mean():
    ends = interval(bootstrap_means(np.array([1.0, 0.0] * 200)))
    assert ends == pytest.approx((0.5 - 1.96 * 0.025, 0.5 + 1.96 * 0.025), abs=0.004)


def test_tables_as_frames_json_and_text(cli, tmp_path):
    gold = write_gold(tmp_path / "g.csv", "[[Idiot]]!", "[[a big, big idiot]]", "a [[fool]]", "Trash day", "fine")
    run = write_run(tmp_path / "p.txt", "[[Idiot]]!", "a big, big [[idiot]]", "a fool", "[[Trash]] day", "fine")
    frames = analysis.analyze(gold, run)
    rows = {name: frame.to_numpy().tolist() for name, frame in frames.items()}
    assert rows["toxic_words_per_post"] == [["0", 2], ["1-3", 2], ["4-7", 1], ["8+", 0]]
    assert rows["frequent_toxic_words"] == [["big", 2], ["idiot", 2], ["a", 1], ["fool", 1]]
    assert [row[:4] for row in rows["perfect_and_zero_f1"]] == [["no spans", 2, 1, 1], ["spans", 3, 1, 1]]
    assert rows["flagged_in_posts_without_spans"] == [["trash", 1]]
    assert rows["f1_by_span_length"][3] == ["4-7", 1, pytest.approx(10 / 21)]
    as_json = json.loads(cli("analyze", gold, "--predictions", run, "--json").out)
    assert list(as_json) == list(frames)
    assert as_json["flagged_in_posts_without_spans"] == [{"word": "trash", "count": 1}]
    assert "Most frequent toxic words" in cli("analyze", gold).out


def test_a_model_adds_the_threshold_curve(classifier, sample):
    from sinai_spans.families.loading import read_config

    curve = analysis.analyze(sample.trial, classifier)["f1_by_threshold"].set_index("threshold")["f1"]
    assert curve[0.5] == pytest.approx(read_config(classifier).outcome.dev_f1)
    assert curve.nunique() > 1


def test_the_paired_bootstrap_tells_a_gain_from_noise(cli, tmp_path):
    gold = write_gold(tmp_path / "g.csv", *["[[a]]"] * 200)
    runs = [write_run(tmp_path / f"{hits}.txt", *["[[a]]"] * hits, *["a"] * (200 - hits)) for hits in (100, 110, 101)]
    tables = analysis.compare(gold, runs)
    assert tables["scores"]["f1"].tolist() == [0.55, 0.505, 0.5]
    assert tables["scores"]["low"][0] < tables["scores"]["high"][2]  # only pairing can tell these two apart
    assert tables["differences"]["more_than_noise"].tolist() == [True, True, False]
    assert (tables["differences"]["p_value"] < 0.05).tolist() == [True, True, False]
    same = json.loads(cli("compare", gold, runs[0], runs[0], "--json").out)["differences"][0]
    assert (same["difference"], same["p_value"], same["more_than_noise"]) == (0, 1, False)


@pytest.mark.parametrize(("method", "expected"), [("vote", [1, 2]), ("union", [0, 1, 2, 3]), ("intersection", [2])])
def test_combining_files(cli, tmp_path, method, expected):
    runs = [write_run(tmp_path / f"{n}.txt", text) for n, text in enumerate(["[[abc]]d", "a[[bc]]d", "ab[[cd]]"])]
    assert cli("combine", *runs, "--method", method).out == f"0\t{expected}\n"


def test_combining_a_model_with_a_file_where_a_tie_is_no_majority(lexicon, tmp_path):
    run = write_run(tmp_path / "p.txt", "[[an id]]iot")
    assert analysis.combine([lexicon, run], texts=["an idiot"]) == [[3, 4]]
    with pytest.raises(InputError, match="do not cover the same posts"):
        analysis.combine([run, write_run(tmp_path / "q.txt", "a", "b")])


@pytest.mark.parametrize("suffix", ["jsonl", "csv", "conll", "parquet"])
def test_combine_keeps_labels_in_the_format_of_its_output(cli, tmp_path, suffix):
    ann, bo, oslo = [0, 3, "PER"], [4, 6, "PER"], [7, 11, "LOC"]
    answers = [[ann, bo, oslo], [ann, bo, [7, 11, "ORG"]], [[0, 6, "PER"], oslo], [ann, bo, oslo]]
    *runs, gold = (tmp_path / f"{number}.jsonl" for number in range(4))
    for path, answer in zip([*runs, gold], answers, strict=True):
        path.write_text(json.dumps({"text": "Ann Bo Oslo", "spans": answer}) + "\n")
    output = tmp_path / f"combined.{suffix}"
    assert cli("combine", *runs, "--output", output).code == 0
    assert json.loads(cli("evaluate", gold, "--predictions", output, "--json").out)["span_f1"] == 1
    assert "holds no labels" in cli("combine", *runs, "--output", tmp_path / "a.txt").err
    assert "--input" in cli("combine", tmp_path / "a.txt", tmp_path / "a.txt", "--output", output).err
