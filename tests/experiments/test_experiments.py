import json
import shutil
import statistics

import pytest

from sinai_spans.experiments import run
from sinai_spans.training.loop import Loop


@pytest.fixture
def data(sample, tmp_path):
    (tmp_path / "data").mkdir()
    for name in ("train", "trial", "test"):
        shutil.copy(sample.folder / f"corpus/{name}.csv", tmp_path / f"data/tsd_{name}.csv")
    return ["--data", tmp_path / "data", "--runs", tmp_path / "runs", "--cache", sample.cache]


def test_the_sample_runs_all_four_and_shows_no_figure_of_the_papers(run_experiments, tmp_path):
    reply = run_experiments("--sample", "--runs", tmp_path, "--cache", tmp_path / "cache", "--set", "epochs=1")
    assert reply.code == 0
    assert "DEMONSTRATION" in reply.out
    results = [json.loads(path.read_text()) for path in sorted(tmp_path.glob("sample/results/*/result.json"))]
    assert [result["recipe"] for result in results] == ["sinai-bert", "sinai-glove", "sinai-stacked", "sinai-xlm"]
    assert not any(result["paper_test_f1"] for result in results)
    assert "paper" not in reply.out


def test_both_protocols_and_skipping_what_is_done(run_experiments, cli, sample, data, tmp_path, monkeypatch):
    arguments = ["sinai-glove-full", "lexicon", *data, *(f"--set={item}" for item in sample.overrides("sinai-glove"))]
    reply = run_experiments(*arguments)
    assert reply.code == 0
    assert "0.6618" in reply.out
    unlike = "stand-in tiny-vectors.txt; cut to 3 of 300 epochs; batch_size=16; precision=fp32; hidden_size=16"
    assert unlike in reply.out
    folder = tmp_path / "runs/results"
    first, full = (
        json.loads((folder / name / "result.json").read_text()) for name in ("sinai-glove", "sinai-glove-full")
    )
    assert [file["name"] for file in full["data"]["train"]] == ["tsd_train.csv", "tsd_trial.csv"]
    assert (full["dev_f1"], full["epochs"]) == (None, first["best_epoch"])
    assert str(sample.folder) not in json.dumps(first)
    scored = cli("evaluate", sample.test, "--predictions", folder / "sinai-glove/spans-pred.txt", "--json")
    assert json.loads(scored.out)["f1"] == first["test_f1"]

    monkeypatch.setattr(Loop, "run", None)
    monkeypatch.setattr(run, "model_run", None)
    assert run_experiments(*arguments).out == reply.out
    assert "seed was 1 and is now 5" in run_experiments(*arguments, "--set=seed=5").err


def test_one_failure_does_not_stop_the_others(run_experiments, data):
    reply = run_experiments("sinai-glove", "lexicon", *data, "--set", "vectors=absent.txt")
    assert reply.code == 2
    assert "lexicon" in reply.out
    assert reply.err.endswith("sinai-glove.\n")


def test_missing_data_and_unused_settings(run_experiments, tmp_path):
    assert "corpus fetch" in run_experiments("lexicon", "--data", tmp_path).err
    assert "None of these recipes uses encoders.xlm" in run_experiments("sinai-glove", "--set", "encoders.xlm=x").err
    assert "youngsheldon-t5" in run_experiments("--list").out


def test_a_column_corpus_is_scored_by_exact_spans_under_each_seed(run_experiments, cli, sample, tmp_path):
    for name, part in {"train": "train", "dev": "trial", "test": "test"}.items():
        rows = (sample.folder / f"corpus/{part}.conll").read_text().replace("Toxic", "rude").split("\n")
        (tmp_path / f"{name}.conll").write_text("\n".join("\t".join(row.split("\t")[::3]) for row in rows))
    settings = f"vectors={sample.vectors}", f"encoders.bert={sample.bert}", "epochs=5", "hidden_size=16"
    folders = "--data", tmp_path, "--runs", tmp_path / "runs", "--cache", sample.cache
    quick = (f"--set={item}" for item in (*settings, "learning_rate=0.03", "precision=fp32"))
    reply = run_experiments("wnut17-stacked", "--seeds=1,2", *folders, *quick)
    figures = []
    for folder in sorted(tmp_path.glob("runs/results/wnut17-stacked-seed[12]")):
        figures.append(json.loads((folder / "result.json").read_text())["test_f1"])
        scored = cli("evaluate", tmp_path / "test.conll", "--predictions", folder / "test.conll", "--json")
        assert json.loads(scored.out)["span_f1"] == figures[-1] > 0
        assert {row.split("\t")[0] for row in (folder / "test.conll").read_text().split("\n")} == {"_", ""}
    assert f"{statistics.mean(figures):.4f}" in reply.out
    assert f"{statistics.stdev(figures):.4f}" in reply.out
    assert "train.conll" in run_experiments("wnut17", "--data", tmp_path / "runs").err
