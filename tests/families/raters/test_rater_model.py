"""Training and using rater models and their ensembles."""

import json
import shutil

import pytest
import torch
from corpora import write_csv, write_rater_folder

import sinai_spans
from sinai_spans import InputError
from sinai_spans.corpus import task
from sinai_spans.corpus.reading import read_posts
from sinai_spans.families.loading import load_model
from sinai_spans.families.raters.network import RaterNetwork
from sinai_spans.models.choice import ModelChoice
from sinai_spans.spans import Post
from sinai_spans.training import run
from sinai_spans.training.export import export_model
from sinai_spans.training.loop import Loop
from sinai_spans.training.recipe import load_recipe

TORN = "clown toad worm goat weasel donkey pig rat"


def test_one_rater_and_clean_posts_give_a_panel_of_one_that_may_mark_nothing(rater_model):
    model = load_model(ModelChoice.of(rater_model))
    assert (model.decoder.panel_size, model.members[0].scorer.clean_posts) == (1, True)
    detector, texts = sinai_spans.load(rater_model), ["The pool opens on Monday.", "You are an idiot.", "x " * 300]
    assert [found.toxic for found in detector.detect_many(texts[:2])] == [False, True]
    assert list(detector.detect_many(texts)) == [detector.detect(text) for text in texts]


def test_a_panel_leaves_out_what_raters_disagree_on(cli, sample, tmp_path):
    rows = [["rater", "text", "spans"]]
    for copy in range(60):
        text = f"{TORN} {copy}"
        for rater in range(3):
            start = text.index(word := TORN.split()[(3 * copy + rater) % 8])
            rows += [[rater, text, list(range(start, start + len(word)))], [rater, f"an idiot {copy}", [3, 4, 5, 6, 7]]]
    rows += [[0, "AN  idiot 99", [4, 5, 6, 7, 8]]]
    dev = write_csv(tmp_path / "dev.csv", [["text", "spans"], ["an idiot 99", [3, 4, 5, 6, 7]], [f"{TORN} 99", []]])
    options = [f"--set={item}" for item in (*sample.overrides("raters-minilm"), "batch_size=8", "keep=last")]
    files = ["--train", write_csv(tmp_path / "own.csv", rows), "--dev", dev, "--output", tmp_path / "model"]
    reply = cli("train", "raters-minilm", *files, *options)
    assert "removed 1 post(s) that match dev and 0 that match the task's test set. 120 remain" in reply.err
    assert "a panel of 3 in which a rater marks at least one span" in reply.err
    assert "dev F1 1.0000" in reply.out
    model = "--model", tmp_path / "model"
    assert "[[" not in cli("detect", TORN, *model).out
    assert "[[" in cli("detect", TORN, *model, "--panel-size", 1).out
    assert json.loads(cli("evaluate", dev, *model, "--panel-size", 1, "--json").out)["f1"] == 0.5


def test_bad_uses(cli, sample, lexicon, rater_model, tmp_path):
    assert "Only a rater model" in cli("detect", "a", "--model", lexicon, "--panel-size", 1).err
    assert "from 1 to 25" in cli("detect", "a", "--model", rater_model, "--panel-size", 0).err
    options = {"cache": sample.cache, "dev_file": sample.trial}
    (tmp_path / "spans.csv").touch()
    with pytest.raises(InputError, match="Only the raters recipes"):
        run.train(sample.recipe("lexicon"), [tmp_path], tmp_path / "a", **options)
    with pytest.raises(InputError, match=r"lacks comments\.csv"):
        run.train(sample.recipe("raters-minilm"), [tmp_path], tmp_path / "a", **options)
    with pytest.raises(InputError, match="Split the corpus"):
        run.train(sample.recipe("raters-minilm"), [sample.trial], tmp_path / "a", **options)
    with pytest.raises(InputError, match="has 2 layers"):
        sample.train("raters-roberta", tmp_path / "a", "frozen_layers=2")


def test_a_long_post_is_learnt_in_parts(sample):
    network = RaterNetwork.create(sample.recipe("raters-minilm", "clean_posts=true").settings, sample.cache)
    examples = network.start_training([Post("a " * 100, frozenset(range(56, 63)) | {198})], bf16=False)
    inside = torch.cat([example.labels[0, 1] for example in examples])
    assert (len(examples), len(inside), inside.nonzero().flatten().tolist()) == (4, 100, [28, 29, 30, 31, 99])


def test_frozen_layers_stay_and_the_head_has_its_own_rate(sample):
    settings = sample.recipe("raters-roberta", "frozen_layers=1", "weight_decay=0").settings
    network = RaterNetwork.create(settings, sample.cache)
    loop = Loop(network, settings, read_posts(sample.trial), sample.folder)
    before = {name: weight.clone() for name, weight in network.module.named_parameters()}
    loop.step(loop.batches(1)[0], 1e-3)
    moved = {name: (weight - before[name]).abs().max().item() for name, weight in network.module.named_parameters()}
    assert not any(change for name, change in moved.items() if "embeddings" in name or "layer.0." in name)
    assert moved["head.own.weight"] == pytest.approx(1e-3 * settings.head_rate_factor, rel=0.01)
    assert moved["encoder.transformer.encoder.layer.1.output.dense.weight"] == pytest.approx(1e-3, rel=0.01)


@pytest.fixture
def pair(sample, tmp_path):
    """An ensemble's recipe, and the options that make its members tiny."""
    (tmp_path / "pair.toml").write_text(
        'family = "rater-ensemble"\n[members.raters-minilm]\nrecipe = "raters-minilm"\n'
        '[members.second]\nrecipe = "raters-minilm"\nseed = 2\nrater_components = 2\n[about]\nsplits = "raters"\n'
    )
    owners = "members.raters-minilm.", "members.second."
    return tmp_path / "pair.toml", [owner + item for owner in owners for item in sample.overrides("raters-minilm")]


def test_experiments_hold_out_dev_and_test_and_an_ensemble_reuses_a_run(
    run_experiments, sample, pair, tmp_path, monkeypatch
):
    (data := tmp_path / "data").mkdir()
    for name in ("train", "trial", "test"):
        shutil.copy(sample.folder / f"corpus/{name}.csv", data / f"tsd_{name}.csv")
    train, test = ([post for post in read_posts(path) if post.offsets] for path in (sample.train_file, sample.test))
    write_rater_folder(data / "raters", train + test)
    lists = {"dev_ids.txt": map(str, range(20)), "test_fingerprints.txt": (task.fingerprint(p.text) for p in test)}
    monkeypatch.setattr(task, "listed", {name: tuple(items) for name, items in lists.items()}.get)
    options = [f"--set={item}" for item in (*sample.overrides("raters-minilm"), *pair[1])]
    reply = run_experiments("raters-minilm", pair[0], "--data", data, "--runs", tmp_path / "runs", *options)
    assert reply.code == 0
    assert f"removed 20 post(s) that match dev and {len(test)} that match the task's test set" in reply.err
    assert reply.err.count("Epoch 1 of 3:") == 2
    assert "Contestants had neither" in reply.out
    result = json.loads((tmp_path / "runs/results/pair/result.json").read_text())
    assert result["data"]["train"][0]["posts"] == len(train) - 20
    assert str(sample.folder) not in json.dumps(result)
    shutil.move(tmp_path / "runs/pair", tmp_path / "moved")
    shutil.rmtree(tmp_path / "runs")
    export_model(tmp_path / "moved", tmp_path / "int8", ["You are an idiot."], "one post")
    for name in ("moved", "int8"):
        assert [span.text for span in sinai_spans.load(tmp_path / name).detect("You are an idiot.").spans] == ["idiot"]


def test_a_finished_ensemble_keeps_its_members_when_its_recipe_gains_one(sample, pair, tmp_path):
    recipe = load_recipe(str(pair[0]), [*pair[1], "members.second.epochs=1", "members.raters-minilm.epochs=1"])
    common = {"cache": sample.cache, "dev_file": sample.trial, "resume": True}
    before = run.train(recipe, [sample.train_file], tmp_path / "run", **common)
    recipe.settings.members["third"] = load_recipe("raters-minilm").settings
    assert run.train(recipe, [sample.train_file], tmp_path / "run", **common) == before


def test_a_stopped_ensemble_resumes_to_the_same_model(sample, pair, tmp_path, monkeypatch):
    recipe = load_recipe(str(pair[0]), [*pair[1], "members.second.epochs=2", "members.raters-minilm.epochs=1"])

    def train(name, **options):
        run.train(recipe, [sample.train_file], tmp_path / name, cache=sample.cache, dev_file=sample.trial, **options)
        return sinai_spans.load(tmp_path / name).detect("What a stupid plan.")

    whole, epoch = train("whole"), Loop._train_epoch

    def stop_in_the_second_epoch(loop, state, *rest):
        if state.history:
            raise KeyboardInterrupt
        epoch(loop, state, *rest)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Loop, "_train_epoch", stop_in_the_second_epoch)
        train("stopped")
    with pytest.raises(InputError, match="--resume"):
        train("stopped")
    assert train("stopped", resume=True) == whole


def test_a_shallower_encoder_is_saved_shallow(sample, tmp_path):
    sample.train("raters-minilm", tmp_path, "depth=1", "epochs=1")
    assert len(sinai_spans.load(tmp_path)._model.members[0].scorer.encoder.stack) == 1
