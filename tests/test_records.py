"""The committed figures are those of the committed predictions, and the docs say what the records and code say."""

import runpy
from pathlib import Path

import pytest

import sinai_spans
from sinai_spans.experiments.run import read_result
from sinai_spans.io.files import sha256
from sinai_spans.training.recipe import load_recipe, recipe_names

ROOT = Path(__file__).resolve().parents[1]


@pytest.mark.parametrize("folder", sorted(ROOT.glob("benchmarks/results/*")), ids=lambda folder: folder.name)
def test_a_result_is_the_score_of_its_predictions(folder, shared):
    result = read_result(folder)
    corpus = result.recipe.partition("-")[0] if result.metric == "span_f1" else "semeval2021"
    gold = shared / "data" / corpus / result.data.test.name
    (predictions,) = set(folder.iterdir()) - {folder / "result.json"}
    assert result.data.test.sha256 == sha256(gold)
    assert result.data.test not in [*result.data.train, result.data.dev]
    scores = sinai_spans.evaluate(gold, predictions=predictions)
    assert scores[result.metric] == pytest.approx(result.test_f1)


def test_the_generated_tables_are_current(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "benchmarks")
    script = runpy.run_path(str(ROOT / "benchmarks/update_docs.py"))
    for page in script["PAGES"]:
        assert script["updated"](page) == page.read_text(encoding="utf-8"), "run benchmarks/update_docs.py"


def test_every_setting_is_documented():
    pages = "".join((ROOT / "docs" / name).read_text(encoding="utf-8") for name in ("training.md", "moderator.md"))
    settings = {key for name in recipe_names() for key in load_recipe(name).settings.model_dump()}
    assert not [key for key in settings if f"`{key}" not in pages]
