"""Whole runs: resuming, repeating, choosing, and guarding the output folder."""

import json
import subprocess
import sys
import time

import pytest
from filelock import FileLock

from sinai_spans import InputError, load
from sinai_spans.formats.posts import read_posts
from sinai_spans.models.config import read_config
from sinai_spans.models.loading import load_model
from sinai_spans.training import checkpoint, run
from sinai_spans.training.lock import LOCK_FILE


def weights(folder):
    found = {path.relative_to(folder): path.read_bytes() for path in folder.rglob("*.safetensors")}
    assert found
    return found


def curve(config):
    return [(epoch.learning_rate, epoch.loss, epoch.dev_f1) for epoch in config.outcome.history]


def stop_at_save(monkeypatch, number):
    """Interrupt training in the middle of writing its `number`th file."""
    original, calls = checkpoint.save_file, []

    def save_file(tensors, path, *rest):
        calls.append(path)
        if len(calls) == number:
            path.write_bytes(b"half a file")
            raise KeyboardInterrupt
        original(tensors, path, *rest)

    monkeypatch.setattr(checkpoint, "save_file", save_file)


@pytest.mark.parametrize(("name", "batches"), [("sinai-glove", 13), ("youngsheldon-bert", 7)])
def test_a_run_stopped_again_and_again_ends_with_the_same_weights(name, batches, sample, tmp_path, monkeypatch):
    whole = sample.train(name, tmp_path / "whole")
    # The first checkpoint; one inside an epoch; the best weights; the checkpoint that would name them; a later one.
    for number in (1, 4, batches - 2, 2, 6):
        with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
            stop_at_save(patch, number)
            sample.train(name, tmp_path / "parts", "checkpoint_seconds=0", resume=True)
    with pytest.raises(InputError, match="has not finished"):
        load(tmp_path / "parts")
    assert curve(sample.train(name, tmp_path / "parts", resume=True)) == curve(whole)
    assert weights(tmp_path / "parts") == weights(tmp_path / "whole")
    assert not (tmp_path / "parts" / "checkpoint").exists()


def test_a_killed_process_resumes_to_the_same_weights(sample, cli, tmp_path):
    arguments = [*sample.arguments("youngsheldon-bert"), "--set=epochs=8", "--set=checkpoint_seconds=0", "--output"]
    with subprocess.Popen([sys.executable, "-m", "sinai_spans", *arguments, tmp_path / "killed"]) as process:
        while process.poll() is None and not list(tmp_path.glob("killed/checkpoint/best-*")):
            time.sleep(0.005)
        process.kill()
    assert "Resuming" in cli(*arguments, tmp_path / "killed", "--resume").err
    assert cli(*arguments, tmp_path / "whole").code == 0
    assert weights(tmp_path / "killed") == weights(tmp_path / "whole")


def test_the_seed_matters(sample, tmp_path):
    one, other = (sample.train("sinai-glove", tmp_path / seed, "epochs=1", f"seed={seed}") for seed in "12")
    assert curve(one) != curve(other)


def test_conll_trains_the_same_tagger_as_csv(sample, tmp_path):
    recipe = sample.recipe("sinai-glove", "epochs=1")
    for suffix in (".csv", ".conll"):
        files = [sample.train_file.with_suffix(suffix)]
        run.train(recipe, files, tmp_path / suffix[1:], cache=sample.cache, dev_file=sample.trial.with_suffix(suffix))
    assert weights(tmp_path / "csv") == weights(tmp_path / "conll")


def test_the_saved_weights_are_the_best_epochs_and_a_replay_repeats_them(sample, tmp_path, monkeypatch):
    scores = iter([0.0, 0.0, 0.5, 0.4])
    monkeypatch.setattr(run, "dev_f1", lambda model, posts: next(scores))
    first = sample.train("sinai-glove", tmp_path / "first", "epochs=4", "patience=0")
    assert (first.outcome.best_epoch, first.outcome.dev_f1) == (3, 0.5)
    again = sample.train(
        "sinai-glove", tmp_path / "again", "epochs=4", "patience=0", dev_file=None, replay=tmp_path / "first"
    )
    assert [epoch.learning_rate for epoch in again.outcome.history] == [0.1, 0.1, 0.05]
    assert weights(tmp_path / "again") == weights(tmp_path / "first")


def test_the_recorded_dev_figure_is_the_saved_models(any_model, sample):
    recorded = read_config(any_model).outcome.dev_f1
    assert recorded > 0.7
    assert run.dev_f1(load_model(any_model), read_posts(sample.trial)) == pytest.approx(recorded)


def test_a_run_never_destroys_or_mixes_with_another(sample, tmp_path, monkeypatch):
    (tmp_path / "notes.txt").write_text("mine")
    with pytest.raises(InputError, match="holds other files"):
        sample.train("lexicon", tmp_path, resume=True)
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        stop_at_save(patch, 3)
        sample.train("sinai-glove", tmp_path / "run")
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
    monkeypatch.setattr(run, "dev_f1", lambda model, posts: 0.9 if model.settings.learning_rate == 4e-5 else 0.1)
    arguments = [item for item in sample.arguments("youngsheldon-bert") if "learning_rate" not in item]
    arguments += ["--set=epochs=1", "--grid", "--output", tmp_path]
    assert cli(*arguments).code == 0
    assert load_model(tmp_path).settings.learning_rate == 4e-5
    assert list(json.loads((tmp_path / "grid/dev_f1.json").read_text())) == ["1e-04", "3e-05", "4e-05", "5e-05"]
    assert (cli(*arguments).code, cli(*arguments, "--resume").code) == (2, 0)
