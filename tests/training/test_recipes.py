import pytest

from sinai_spans import InputError
from sinai_spans.training.recipe import load_recipe, recipe_names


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


@pytest.mark.parametrize("name", ["lexicon", "sinai-glove", "youngsheldon-bert", "raters-best"])
def test_another_language_gets_the_unicode_splitter_unless_one_is_named(name):
    assert load_recipe(name).settings.splitter != "unicode"
    assert load_recipe(name, ["language=zh"]).settings.splitter == "unicode"
    assert load_recipe(name, {"language": "vi", "splitter": "whitespace"}).settings.splitter == "whitespace"
