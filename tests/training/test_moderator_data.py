"""The moderator's sources, pseudo-labels and written sentences."""

import shutil

import pytest

from sinai_spans import InputError
from sinai_spans.formats.posts import read_posts
from sinai_spans.training.moderator import pseudo_labels as teacher
from sinai_spans.training.moderator.context import embed_in_context
from sinai_spans.training.moderator.patterns import pattern_posts
from sinai_spans.training.moderator.sources import read_sources

CLEAN = "The pool opens on Monday."


def test_sources_hold_out_whole_identities_and_patterns(sample, moderator_data, moderator_recipe):
    sources = read_sources(moderator_data, moderator_recipe.settings, read_posts(sample.trial))
    templates, civil = sources["templates"], sources["civil"]
    assert sorted(post.group for post in templates.train) == ["few", *["many"] * 4]
    assert not [post for post in templates.train if "deaf" in post.text]
    assert [post.text for post in sources["hatexplain"].train + sources["hatexplain"].held_out] == ["stupid people"]
    assert (len(templates.held_out), templates.calibration) == (51, [])
    assert {post.group for post in civil.calibration + civil.held_out} == {"news"}
    parts = [{post.text for post in part} for part in (civil.train, civil.calibration, civil.held_out)]
    assert all(parts) and sum(map(len, parts)) == len(set.union(*parts))


def test_the_teachers_pseudo_labels_are_kept_and_stand_in_for_it(
    moderators, moderator_recipe, sample, tmp_path, monkeypatch
):
    posts = read_sources(moderators, moderator_recipe.settings, [])["civil"].train[:60]
    labelled, origin = teacher.pseudo_label(posts, moderator_recipe.settings, tmp_path)
    assert [bool(post.raters) for post in labelled] == [post.toxic for post in posts]
    assert "idiot" in {
        post.text[mark.start : mark.end] for post in labelled for annotation in post.raters for mark in annotation
    }
    monkeypatch.setattr(teacher, "load_model", None)
    copy = shutil.copy(next(tmp_path.glob("lessons-*.json")), tmp_path / "copy.json")
    for settings in (moderator_recipe.settings, sample.recipe("default", f"teacher={copy}").settings):
        assert teacher.pseudo_label(posts, settings, tmp_path) == (labelled, origin)
    with pytest.raises(InputError, match="no teacher"):
        teacher.pseudo_label(posts, sample.recipe("default", "teacher=absent").settings, tmp_path)


def test_in_context_posts_keep_their_verdict_and_spans():
    posts = [post for post in pattern_posts() if post.group == "fold1"]
    in_context = embed_in_context(posts, [f"{CLEAN} {CLEAN}" * 4], 50, 0)

    def verdict(post):
        return post.toxic, *(post.text[start:end] for annotation in post.raters for start, end, _ in annotation)

    assert len(in_context) == 50 and {post.toxic for post in in_context} == {True, False}
    assert all(len(post.text.split()) > 30 for post in in_context)
    assert set(map(verdict, in_context)) <= set(map(verdict, posts))


def test_every_pattern_is_filled_and_marked_as_its_verdict_says():
    for post in pattern_posts():
        assert not set("{}[]") & set(post.text)
        assert post.toxic == bool(post.raters)
