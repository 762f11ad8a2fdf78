"""Whole runs: resuming, repeating, choosing, and guarding the output folder."""

import json
import shutil
import statistics
import subprocess
import sys
import time

import pytest
from filelock import FileLock
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from sinai_spans import InputError, load
from sinai_spans.corpus.reading import read_posts
from sinai_spans.families.loading import load_model, read_config
from sinai_spans.models.choice import ModelChoice
from sinai_spans.training import fit, loop, recipe, run
from sinai_spans.training.resume import LOCK_FILE


def weights(folder):
    found = {path.relative_to(folder): path.read_bytes() for path in folder.rglob("*.safetensors")}
    found = {path: data for path, data in found.items() if path.parts[0] != "checkpoint"}
    assert found
    return found


def curve(config):
    return [(epoch.learning_rate, epoch.loss, epoch.dev_f1) for epoch in config.outcome.history]


def scalars(folder):
    """Each curve's value at each step. A step that was taken twice has its later value."""
    events = EventAccumulator(str(folder / "tensorboard"), purge_orphaned_data=False).Reload()
    return {tag: {event.step: event.value for event in events.Scalars(tag)} for tag in events.Tags()["scalars"]}


def stop_at_save(monkeypatch, number):
    """Interrupt training in the middle of writing its `number`th file."""
    original, calls = loop.save_file, []

    def save_file(tensors, path, *rest):
        calls.append(path)
        if len(calls) == number:
            path.write_bytes(b"half a file")
            raise KeyboardInterrupt
        original(tensors, path, *rest)

    monkeypatch.setattr(loop, "save_file", save_file)


@pytest.mark.parametrize(("name", "batches"), [("sinai-glove", 13), ("youngsheldon-bert", 7)])
def test_a_run_stopped_again_and_again_ends_with_the_same_weights(name, batches, sample, tmp_path, monkeypatch):
    whole = sample.train(name, tmp_path / "whole")
    # The first checkpoint; one inside an epoch; the best weights; the checkpoint that would name them; a later one.
    for number in (1, 4, batches - 2, 2, 6):
        with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
            stop_at_save(patch, number)
            sample.train(name, tmp_path / "parts", "checkpoint_seconds=0", resume=True)
    assert load(tmp_path / "parts").detect("Hello.").text == "Hello."
    assert curve(sample.train(name, tmp_path / "parts", resume=True)) == curve(whole)
    assert weights(tmp_path / "parts") == weights(tmp_path / "whole")
    assert (tmp_path / "parts" / "checkpoint").exists() == (name == "sinai-glove")  # which stopped at its cap
    assert scalars(tmp_path / "parts") == scalars(tmp_path / "whole")


def test_a_killed_process_resumes_to_the_same_weights(sample, cli, tmp_path):
    arguments = [*sample.arguments("youngsheldon-bert"), "--set=epochs=8", "--set=checkpoint_seconds=0", "--output"]
    with subprocess.Popen([sys.executable, "-m", "sinai_spans", *arguments, tmp_path / "killed"]) as process:
        while process.poll() is None and not list(tmp_path.glob("killed/checkpoint/best-*")):
            time.sleep(0.005)
        process.kill()
    assert "Resuming" in cli(*arguments, tmp_path / "killed", "--resume").err
    assert cli(*arguments, tmp_path / "whole").code == 0
    assert weights(tmp_path / "killed") == weights(tmp_path / "whole")


def test_conll_trains_the_same_tagger_as_csv(sample, tmp_path):
    glove = sample.recipe("sinai-glove", "epochs=1")
    for suffix in (".csv", ".conll"):
        files = [sample.train_file.with_suffix(suffix)]
        run.train(glove, files, tmp_path / suffix[1:], cache=sample.cache, dev_file=sample.trial.with_suffix(suffix))
    assert weights(tmp_path / "csv") == weights(tmp_path / "conll")


def test_the_saved_weights_are_the_best_epochs_and_a_replay_repeats_them(sample, tmp_path, monkeypatch):
    scores = iter([0.0, 0.0, 0.5, 0.4])
    monkeypatch.setattr(fit, "measure", lambda metric, model, posts: next(scores))
    first = sample.train("sinai-glove", tmp_path / "first", "epochs=4", "patience=0")
    assert (first.outcome.best_epoch, first.outcome.dev_f1) == (3, 0.5)
    again = sample.train(
        "sinai-glove", tmp_path / "again", "epochs=4", "patience=0", dev_file=None, replay=tmp_path / "first"
    )
    assert [epoch.learning_rate for epoch in again.outcome.history] == [0.1, 0.1, 0.05]
    assert weights(tmp_path / "again") == weights(tmp_path / "first")


def test_the_recorded_dev_figure_is_the_saved_models(any_model, sample):
    recorded = read_config(any_model).outcome.dev_f1
    assert recorded > 0.6
    measured = fit.measure("f1", load_model(ModelChoice.of(any_model)), read_posts(sample.trial))
    assert measured == pytest.approx(recorded, abs=0.02 if read_config(any_model).export else 1e-6)  # int8 may differ


def test_a_run_never_destroys_or_mixes_with_another(sample, tmp_path, monkeypatch):
    (tmp_path / "notes.txt").write_text("mine")
    with pytest.raises(InputError, match="holds other files"):
        sample.train("lexicon", tmp_path, resume=True)
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        stop_at_save(patch, 3)
        sample.train("sinai-glove", tmp_path / "run")
    shutil.rmtree(tmp_path / "run/checkpoint/epoch-1")
    with pytest.raises(InputError, match="has not finished"):
        load(tmp_path / "run")
    with pytest.raises(InputError, match="Add --resume"):
        sample.train("sinai-glove", tmp_path / "run")
    with pytest.raises(InputError, match="seed was 1 and is now 2"):
        sample.train("sinai-glove", tmp_path / "run", "seed=2", resume=True)
    with pytest.raises(InputError, match="dev data's hash"):
        sample.train("sinai-glove", tmp_path / "run", dev_file=sample.test, resume=True)
    with FileLock(tmp_path / "run" / LOCK_FILE), pytest.raises(InputError, match="Another process"):
        sample.train("sinai-glove", tmp_path / "run", resume=True)
    assert len(sample.train("sinai-glove", tmp_path / "run", "epochs=2", resume=True).outcome.history) == 2


def test_divergence_is_an_error(sample, tmp_path):
    with pytest.raises(InputError, match="diverged"):
        sample.train("youngsheldon-bert", tmp_path, "learning_rate=1e30")


def test_the_grid_keeps_the_best_rate_on_dev(sample, cli, tmp_path, monkeypatch):
    monkeypatch.setattr(
        fit, "measure", lambda metric, model, posts: 0.9 if model.scorer.settings.learning_rate == 4e-5 else 0.1
    )
    arguments = [item for item in sample.arguments("youngsheldon-bert") if "learning_rate" not in item]
    arguments += ["--set=epochs=1", "--grid", "--output", tmp_path]
    assert cli(*arguments).code == 0
    assert read_config(tmp_path).settings.learning_rate == 4e-5
    assert json.loads((tmp_path / "sweep.json").read_text())["best"] == "grid/4e-05"
    assert sorted(path.name for path in tmp_path.glob("grid/*")) == ["1e-04", "3e-05", "4e-05", "5e-05"]
    assert (cli(*arguments).code, cli(*arguments, "--resume").code) == (2, 0)


def test_the_log_and_the_curves_show_the_decayed_rate(sample, cli, tmp_path):
    reply = cli(*sample.arguments("youngsheldon-bert"), "--set=epochs=2", "--output", tmp_path)
    curves, history = scalars(tmp_path), read_config(tmp_path).outcome.history
    assert list(curves["train/learning_rate"].values()) == pytest.approx([5e-3 * (1 - step / 14) for step in range(14)])
    assert "Epoch 2 of 2: rate 0.000357," in reply.err
    assert curves["dev/f1"] == pytest.approx({7: history[0].dev_f1, 14: history[1].dev_f1})


def test_a_run_that_reached_its_cap_is_extended(sample, tmp_path):
    whole = sample.train("sinai-glove", tmp_path / "whole")
    first = sample.train("sinai-glove", tmp_path / "capped", "epochs=1")
    shutil.copytree(tmp_path / "capped", tmp_path / "bare", ignore=shutil.ignore_patterns("checkpoint"))
    with pytest.raises(InputError, match="seed was 1 and is now 2"):
        sample.train("sinai-glove", tmp_path / "capped", "seed=2", resume=True)
    assert read_config(tmp_path / "capped") == first
    assert curve(sample.train("sinai-glove", tmp_path / "capped", resume=True)) == curve(whole)
    assert weights(tmp_path / "capped") == weights(tmp_path / "whole")

    from_weights = sample.train("sinai-glove", tmp_path / "bare", resume=True).outcome.history
    assert (len(from_weights), from_weights[0]) == (3, first.outcome.history[0])
    assert from_weights[1].loss < from_weights[0].loss / 1.5


def test_more_epochs_change_nothing_once_the_schedule_has_ended_a_run(sample, tmp_path, monkeypatch):
    monkeypatch.setattr(fit, "measure", lambda metric, model, posts: 0.5)
    hasty = "patience=0", "min_learning_rate=0.09"
    first = sample.train("sinai-glove", tmp_path, *hasty)
    assert (len(first.outcome.history), (tmp_path / "checkpoint").exists()) == (2, False)
    assert sample.train("sinai-glove", tmp_path, *hasty, "epochs=9", resume=True) == first


def test_a_decayed_run_is_not_extended(sample, classifier):
    with pytest.raises(InputError, match=r"epochs was 10 and is now 11.*--from"):
        sample.train("youngsheldon-bert", classifier, "epochs=11", resume=True)


def test_a_run_keeps_its_settings_when_its_recipe_changes(sample, tmp_path, monkeypatch):
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        stop_at_save(patch, 3)
        sample.train("sinai-glove", tmp_path / "run", "seed=2")
    (tmp_path / "sinai-glove.toml").write_text('family = "bilstm-crf"\nlearning_rate = 0.3\nlowercase = true')
    monkeypatch.setattr(recipe, "RECIPE_FOLDER", tmp_path)
    with pytest.raises(InputError, match="seed was 2 and is now 1"):
        sample.train("sinai-glove", tmp_path / "run", resume=True)
    settings = sample.train("sinai-glove", tmp_path / "run", "seed=2", resume=True).settings
    assert (settings.learning_rate, settings.lowercase) == (0.1, False)


def test_seeds_give_a_mean_and_a_deviation(sample, cli, tmp_path):
    arguments = [*sample.arguments("sinai-glove"), "--set=epochs=2", "--output", tmp_path]
    reply = cli(*arguments, "--seeds", "1,2")
    runs = [read_config(tmp_path / f"seed-{seed}") for seed in (1, 2)]
    figures = [config.outcome.dev_f1 for config in runs]
    assert [config.settings.seed for config in runs] == [1, 2]
    assert curve(runs[0]) != curve(runs[1])
    assert f"mean {statistics.mean(figures):.4f}, standard deviation {statistics.stdev(figures):.4f}" in reply.out
    assert list(json.loads((tmp_path / "seeds.json").read_text())["dev_f1"].values()) == figures
    assert cli(*arguments, "--seeds", "1,2", "--resume").out == reply.out
    for seeds in ("1", "1,1", "1,x", "1,-2", ""):
        assert "two or more different whole numbers" in cli(*arguments, "--seeds", seeds).err
