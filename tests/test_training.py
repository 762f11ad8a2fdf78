import json
import subprocess
import sys
import time

import pytest
import torch
from filelock import FileLock
from hypothesis import given
from hypothesis import strategies as st

from sinai_spans import InputError, load
from sinai_spans.formats.posts import read_posts
from sinai_spans.models.config import Epoch, read_config
from sinai_spans.models.folder import load_model
from sinai_spans.training import checkpoint, run
from sinai_spans.training.averaging import Average
from sinai_spans.training.batches import epoch_batches
from sinai_spans.training.loop import Loop
from sinai_spans.training.recipe import load_recipe, recipe_names
from sinai_spans.training.schedule import next_epoch_rate, step_rate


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
    with FileLock(tmp_path / "run" / run.LOCK_FILE), pytest.raises(InputError, match="Another process"):
        sample.train("sinai-glove", tmp_path / "run", resume=True)
    assert len(sample.train("sinai-glove", tmp_path / "run", "epochs=2", resume=True).outcome.history) == 2


def test_divergence_is_an_error(sample, tmp_path):
    with pytest.raises(InputError, match="diverged"):
        sample.train("youngsheldon-bert", tmp_path, "learning_rate=1e30")


def gradients(sample, name, *overrides):
    settings = sample.recipe(name, "batch_size=8", "group_size=4", "precision=fp32", *overrides).settings
    model = run.create_model(settings, sample.cache)
    loop = Loop(model, settings, read_posts(sample.trial)[:8], sample.folder)
    seen = []
    loop.optimizer.register_step_pre_hook(lambda *_: seen.extend(p.grad.clone() for p in model.network.parameters()))
    torch.manual_seed(0)
    loop.step(loop.batches(1)[0], 0.1)
    return seen


def test_accumulation_and_checkpointing_leave_the_gradients_alone(sample):
    calm = "dropout=0", "word_dropout=0", "locked_dropout=0"
    torch.testing.assert_close(
        gradients(sample, "sinai-glove", *calm, "accumulation=2"), gradients(sample, "sinai-glove", *calm)
    )
    torch.testing.assert_close(
        gradients(sample, "youngsheldon-bert", "gradient_checkpointing=true"), gradients(sample, "youngsheldon-bert")
    )


@pytest.mark.parametrize("name", ["sinai-stacked", "youngsheldon-bert"])
def test_bf16_trains(name, sample, tmp_path):
    outcome = sample.train(name, tmp_path, "precision=bf16").outcome
    assert outcome.precision == "bf16"
    assert outcome.history[-1].loss < outcome.history[0].loss


@given(st.lists(st.integers(1, 200), min_size=1, max_size=80), st.integers(3, 20), st.integers(1, 9), st.integers(1, 3))
def test_an_epoch_holds_each_post_once_in_groups_of_like_length(lengths, size, group_size, passes):
    settings = load_recipe(
        "sinai-glove", [f"batch_size={size}", f"group_size={group_size}", f"accumulation={passes}"]
    ).settings
    batches = epoch_batches(lengths, settings, 1)
    groups = [group for batch in batches for groups in batch for group in groups]
    assert sorted(index for group in groups for index in group) == list(range(len(lengths)))
    assert len(batches) == -(-len(lengths) // size)
    for group in groups:
        low, high = min(lengths[i] for i in group), max(lengths[i] for i in group)
        assert len(group) <= group_size
        assert not [i for i, length in enumerate(lengths) if low * 1.07 < length < high / 1.07 and i not in group]


def rates(scores, *overrides):
    settings, history = load_recipe("sinai-glove", overrides).settings, []
    for f1 in scores:
        if (rate := next_epoch_rate(settings, history, None)) is None:
            break
        history.append(Epoch(epoch=len(history) + 1, learning_rate=rate, loss=0, dev_f1=f1, seconds=0))
    return [epoch.learning_rate for epoch in history]


def test_schedules():
    assert rates([0.5] * 10) == [0.1] * 5 + [0.05] * 4 + [0.025]
    assert len(rates([0.5] * 99)) == 41
    assert rates([0.1, 0.2, 0.3], "learning_rate=1e-5") == [1e-5] * 3
    linear = load_recipe("youngsheldon-bert").settings
    assert [step_rate(linear, 1.0, done) for done in (0, 1, 3.5)] == [1, 0.75, 0.125]


def test_the_average_lags_and_is_lent_without_a_trace():
    network = torch.nn.Linear(1, 1, bias=False)
    torch.nn.init.zeros_(network.weight)
    average = Average(network, 4)
    torch.nn.init.ones_(network.weight)
    average.update(1000)
    with average.applied():
        assert network.weight.item() == 0.25
    assert network.weight.item() == 1


def test_the_grid_keeps_the_best_rate_on_dev(sample, cli, tmp_path, monkeypatch):
    monkeypatch.setattr(run, "dev_f1", lambda model, posts: 0.9 if model.settings.learning_rate == 4e-5 else 0.1)
    arguments = [item for item in sample.arguments("youngsheldon-bert") if "learning_rate" not in item]
    arguments += ["--set=epochs=1", "--grid", "--output", tmp_path]
    assert cli(*arguments).code == 0
    assert load_model(tmp_path).settings.learning_rate == 4e-5
    assert list(json.loads((tmp_path / "grid/dev_f1.json").read_text())) == ["1e-04", "3e-05", "4e-05", "5e-05"]
    assert (cli(*arguments).code, cli(*arguments, "--resume").code) == (2, 0)


def test_recipes_hold_the_papers_settings():
    recipes = {name: load_recipe(name).settings for name in recipe_names()}
    sinai = [settings for name, settings in recipes.items() if name.startswith("sinai")]
    assert [(s.learning_rate, s.batch_size, s.dropout, s.epochs) for s in sinai] == [(0.1, 32, 0.01, 300)] * 4
    others = {name.removeprefix("youngsheldon-"): s for name, s in recipes.items() if name.startswith("young")}
    assert {name: s.learning_rate for name, s in others.items() if s.learning_rate != 5e-5} == {
        "electra": 1e-4,
        "mpnet": 4e-5,
    }
    assert [(s.epochs, s.max_subwords) for s in others.values()] == [(4, 150)] * 7


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("epoch=3", "no setting 'epoch'"),
        ("epochs=many", "epochs='many'"),
        ("epochs", "key=value"),
        ("dropout=1.5", "less than 1"),
        ("learning_rate=nan", "finite"),
        ("vectors=", "needs vectors or"),
        ("family=forest", "family"),
    ],
)
def test_bad_settings(override, message):
    with pytest.raises(InputError, match=message):
        load_recipe("sinai-glove", [override])
