"""An older `config.json` keeps its behaviour, and a new recipe gets today's."""

import json
from pathlib import Path

import pytest

from sinai_spans.errors import InputError
from sinai_spans.families.loading import parse_settings, read_config
from sinai_spans.training.recipe import load_recipe

RELEASED = Path(__file__).parents[1] / "release/v1/models"


def behaviour(settings):
    return settings.unit, settings.skip_links, settings.skip_bare_spaces, settings.every_word


def test_only_an_older_moderator_has_the_older_behaviour():
    older = read_config(RELEASED / "moderator").settings
    assert behaviour(older) == ("post", False, False, False)
    new = parse_settings({"family": "moderator", "encoder": "any", "sources": older.sources})
    assert behaviour(new) == ("sentence", True, True, True)


def test_a_renamed_setting_keeps_its_value_and_stays_stated(tmp_path):
    stored = json.loads((RELEASED / "raters/config.json").read_text())
    stored["settings"]["styles"] = 7
    stored["stated"] = ["styles"]
    (tmp_path / "config.json").write_text(json.dumps(stored))
    config = read_config(tmp_path)
    assert (config.settings.rater_components, config.stated) == (7, ["rater_components"])


@pytest.mark.parametrize("name", ["styles", "moods", "taught_words", "gate_weight"])
def test_an_older_name_is_refused_in_a_new_recipe(name):
    with pytest.raises(InputError, match=f"there is no setting '{name}'"):
        load_recipe("default", [f"{name}=2"])
