"""Folds and sweeps, and the recipe `ner`."""

import json
import logging
import statistics
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from tiny_encoders import write_encoder

import sinai_spans
from sinai_spans import InputError
from sinai_spans.families.loading import read_config
from sinai_spans.spans import Post
from sinai_spans.training import loop
from sinai_spans.training.recipe import load_recipe
from sinai_spans.training.series import assign_folds

CASES = Path(__file__).parents[1] / "corpus/cases"
NAMES = ("idiot", "moron", "fool", "clown", "loser")
SENTENCES = [(["the", name, verb], ["O", "B-PER", "O"]) for name in NAMES for verb in ("is", "was")]


@given(st.lists(st.tuples(st.sampled_from("abcdefg"), st.sampled_from(["", "one", "two"]))), st.integers(0, 4))
def test_folds_keep_documents_and_copies_whole(rows, folds):
    posts = [Post(text, document=document) for text, document in rows]
    units = [post.document or post.text for post in posts]
    if not 2 <= folds <= len(set(units)):
        with pytest.raises(InputError, match="--folds is at least 2"):
            assign_folds(posts, folds)
        return
    fold_of = assign_folds(posts, folds)
    assert set(fold_of) == set(range(1, folds + 1))
    assert len(set(zip(units, fold_of, strict=True))) == len(set(units))


def test_no_fold_sees_the_posts_that_it_tags(cli, tmp_path):
    """Each post has a word of its own, which a lexicon can only know from that post."""
    rows = [
        {"text": f"{word} {word} idiot", "spans": [[0, 7, "toxic"], [8, 13, "toxic"]]}
        for word in map(str, range(100, 130))
    ]
    gold = tmp_path / "gold.jsonl"
    gold.write_text("".join(json.dumps(row) + "\n" for row in rows))
    arguments = ["train", "lexicon", "--train", gold, "--folds", 3, "--output", tmp_path / "cv"]
    reply = cli(*arguments)
    predicted = list(map(json.loads, (tmp_path / "cv/predictions.jsonl").read_text().splitlines()))
    assert predicted == [{"text": row["text"], "spans": [{"start": 8, "end": 13, "label": "toxic"}]} for row in rows]
    summary = json.loads((tmp_path / "cv/folds.json").read_text())
    assert list(summary["dev_f1"]) == ["1", "2", "3"]
    assert sinai_spans.evaluate(gold, predictions=tmp_path / "cv/predictions.jsonl")["f1"] == pytest.approx(
        summary["mean"]
    )
    assert f"Over 3 folds: mean {summary['mean']:.4f}" in reply.out
    assert read_config(tmp_path / "cv").train[0].posts == 27
    assert "not empty" in cli(*arguments).err
    assert cli(*arguments, "--resume").out == reply.out


def test_a_fold_that_only_learnt_its_own_posts_by_heart_says_so(tmp_path, caplog):
    posts = [{"text": f"{word} {word}", "spans": [[0, 7, "toxic"]]} for word in range(100, 130)]
    sinai_spans.train("lexicon", train=posts, output=tmp_path, folds=2)
    assert "fold 2 learnt nothing" in caplog.text


def test_a_sweep_keeps_the_best_combination_and_can_be_widened(cli, sample, tmp_path):
    arguments = [*sample.arguments("lexicon"), "--output", tmp_path, "--sweep=threshold=0.3,1"]
    assert cli(*arguments, "--sweep=min_count=90,99").code == 0
    narrow = read_config(tmp_path).outcome.dev_f1
    assert cli(*arguments, "--sweep=min_count=1,90,99", "--resume").code == 0
    summary = json.loads((tmp_path / "sweep.json").read_text())
    assert len(summary["dev_f1"]) == 6
    assert summary["dev_f1"][summary["best"]] == max(summary["dev_f1"].values()) > narrow
    assert read_config(tmp_path) == read_config(tmp_path / summary["best"])
    assert sinai_spans.evaluate(sample.trial, tmp_path)["f1"] == pytest.approx(max(summary["dev_f1"].values()))


def test_a_sweep_over_folds_chooses_by_their_mean(sample, tmp_path):
    detector = sinai_spans.train(
        "lexicon", train=sample.train_file, output=tmp_path, folds=2, sweep={"min_count": [99, 1]}
    )
    folds = json.loads((tmp_path / "sweep/min_count=1/folds.json").read_text())["dev_f1"]
    assert json.loads((tmp_path / "sweep.json").read_text())["dev_f1"]["sweep/min_count=1"] == statistics.fmean(
        folds.values()
    )
    assert read_config(tmp_path).settings.min_count == 1
    assert detector.detect("You idiot.").toxic


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--folds=1", "at least 2"),
        ("--folds=0", "at least 2"),
        ("--sweep=min_count", "--sweep takes key=value"),
        ("--sweep=min_count=1,x", "min_count='x'"),
        ("--sweep=count=1,2", "no setting 'count'"),
        ("--sweep=min_count=1,2 --set=min_count=3", "no --set"),
        ("--folds=2 --replay=other", "--replay repeats one run"),
    ],
)
def test_a_wrong_series_is_refused_before_any_training(cli, sample, tmp_path, options, message):
    assert message in cli(*sample.arguments("lexicon"), "--output", tmp_path / "out", *options.split()).err
    assert not list(tmp_path.iterdir())


def test_ner_learns_a_small_corpus_from_all_of_it(sample, tmp_path, caplog):
    detector = sinai_spans.train(
        "ner", train=SENTENCES, output=tmp_path, settings={"encoder": sample.bert, "epochs": 1}
    )
    config = read_config(tmp_path)
    assert (config.settings.crf, config.dev, config.train[0].posts) == (True, None, 10)
    assert [(span.text, span.label) for span in detector.detect("the clown was").spans] == [("clown", "PER")]
    assert not [record for record in caplog.records if record.levelno >= logging.WARNING]


def test_ner_holds_out_a_tenth_that_has_enough_spans_and_keeps_the_head_that_it_starts_from(classifier, tmp_path):
    quick = {"epochs": 1, "min_epoch_steps": 0, "min_dev_spans": 1}
    sinai_spans.train("ner", train=SENTENCES, output=tmp_path, settings=quick, start_from=classifier)
    assert not read_config(tmp_path).settings.crf
    assert (read_config(tmp_path).train[0].posts, read_config(tmp_path).dev.posts) == (9, 1)


@pytest.mark.parametrize(("more", "family"), [({}, "nested"), ({"crf": True}, "word-classifier")])
def test_ner_is_nested_where_spans_nest_and_resumes_so(sample, tmp_path, more, family):
    settings = {"encoder": sample.bert, "epochs": 1, "min_epoch_steps": 2, **more}
    for _ in range(2):
        sinai_spans.train("ner", train=CASES / "nested.jsonl", output=tmp_path, settings=settings, resume=True)
    assert read_config(tmp_path).settings.family == family


@pytest.mark.parametrize(
    ("width", "layers", "rate"), [(384, 6, 2e-4), (768, 12, 5e-5), (1024, 24, 1.9e-5), (48, 2, 1e-3)]
)
def test_the_rate_suits_the_encoders_size(tmp_path, width, layers, rate):
    (tmp_path / "config.json").write_text(
        json.dumps({"model_type": "bert", "hidden_size": width, "num_hidden_layers": layers})
    )
    recipe = load_recipe("ner", {"encoder": tmp_path})
    assert recipe.for_encoder().settings.learning_rate == rate
    assert recipe.changed({"learning_rate": 0.1}).for_encoder().settings.learning_rate == 0.1


@pytest.mark.parametrize("name", ["litbank-roberta", "wnut17-roberta", "youngsheldon-t5"])
@pytest.mark.parametrize("encoder", ["bert", "xlm", "mpnet"])
def test_a_recipe_trains_with_another_encoder(sample, tmp_path, name, encoder):
    folder = write_encoder("mpnet", tmp_path / "mpnet", NAMES) if encoder == "mpnet" else getattr(sample, encoder)
    sinai_spans.train(name, train=SENTENCES, output=tmp_path / "run", settings={"encoder": folder, "epochs": 1})
    assert len(read_config(tmp_path / "run").outcome.history) == 1


def test_the_moderators_recipe_fits_another_encoder_but_a_stated_setting_stays(sample):
    settings = load_recipe("default", {"encoder": sample.bert}).for_encoder().settings
    assert (settings.depth, settings.exits, settings.vocabulary) == (0, (0, 1), 0)
    assert load_recipe("litbank-roberta", {"encoder": sample.bert, "depth": 9}).for_encoder().settings.depth == 9


@pytest.mark.parametrize("dev", [None, SENTENCES[:2]])
def test_a_run_that_learnt_nothing_says_so(sample, tmp_path, caplog, dev):
    idle = {"encoder": sample.bert, "epochs": 1, "min_epoch_steps": 0, "learning_rate": 1e-9}
    untagged = [(["the", "day", "is", str(number)], ["O"] * 4) for number in range(40)]
    sinai_spans.train("ner", train=SENTENCES + untagged, dev=dev, output=tmp_path, settings=idle)
    assert "This run learnt nothing" in caplog.text


@pytest.mark.parametrize("name", ["sinai-glove", "youngsheldon-bert"])
def test_a_stopped_run_opens_as_its_best_epoch(name, sample, cli, tmp_path, monkeypatch):
    train_epoch = loop.Loop._train_epoch

    def stop_in_the_third(self, state, *rest):
        if len(state.history) == 2:
            raise KeyboardInterrupt
        train_epoch(self, state, *rest)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(loop.Loop, "_train_epoch", stop_in_the_third)
        sample.train(name, tmp_path)
    reply = cli("evaluate", sample.trial, "--model", tmp_path, "--json")
    assert "has not finished" in reply.err
    history = sample.train(name, tmp_path, resume=True).outcome.history
    assert json.loads(reply.out)["f1"] == pytest.approx(max(epoch.dev_f1 for epoch in history[:2]))
    assert not list(tmp_path.glob("checkpoint/epoch-*"))
