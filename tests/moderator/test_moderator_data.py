"""The moderator's sources, pseudo-labels and written sentences."""

import math
import re
import shutil

import pytest
from corpora import write_csv

from sinai_spans import InputError
from sinai_spans.corpus.reading import read_posts
from sinai_spans.moderator.sentences import pattern_posts, sentence_posts
from sinai_spans.moderator.settings import SourceSettings
from sinai_spans.moderator.train import fit
from sinai_spans.moderator.train.augment import favouring_short, joined_copies, misspelt_copies, padded_copies
from sinai_spans.moderator.train.examples import source_biases
from sinai_spans.moderator.train.sources import read_sources, read_table
from sinai_spans.spans import JudgedPost
from sinai_spans.text.words import split_sentences

EVERYDAY = {"en": ["the bus was on time for once"]}


def test_sources_hold_out_whole_identities_and_patterns(sample, moderator_data, moderator_recipe):
    sources = read_sources(moderator_data, moderator_recipe.settings, read_posts(sample.trial))
    templates, civil = sources["templates"], sources["civil"]
    assert sorted(post.group for post in templates.train) == ["few", *["many"] * 4]
    assert not [post for post in templates.train if "deaf" in post.text]
    assert (len(templates.held_out), templates.calibration) == (51, [])
    assert {post.group for post in civil.calibration + civil.held_out} == {"news"}
    parts = [{post.text for post in part} for part in (civil.train, civil.calibration, civil.held_out)]
    assert all(parts) and sum(map(len, parts)) == len(set.union(*parts))


def test_the_teachers_pseudo_labels_are_kept_and_stand_in_for_it(
    moderators, moderator_recipe, sample, tmp_path, monkeypatch
):
    posts = read_sources(moderators, moderator_recipe.settings, [])["civil"].train[:60]
    labelled, origin = fit.pseudo_label(posts, moderator_recipe.settings, tmp_path)
    assert [bool(post.raters) for post in labelled] == [post.toxic for post in posts]
    assert "idiot" in {
        post.text[mark.start : mark.end] for post in labelled for annotation in post.raters for mark in annotation
    }
    monkeypatch.setattr(fit, "load_model", None)
    copy = shutil.copy(next(tmp_path.glob("lessons-*.json")), tmp_path / "copy.json")
    for settings in (moderator_recipe.settings, sample.recipe("default", f"teacher={copy}").settings):
        assert fit.pseudo_label(posts, settings, tmp_path) == (labelled, origin)
    with pytest.raises(InputError, match="no teacher"):
        fit.pseudo_label(posts, sample.recipe("default", "teacher=absent").settings, tmp_path)


def test_a_padded_copy_is_one_sentence_with_the_verdict_and_marked_words_of_its_post():
    def marked_words(post):
        return re.findall(r"[^\W\d_]+", " ".join(marked(post)))

    posts = [post for post in sentence_posts() if post.language == "en" and post.text.isascii()][::20]
    copies = [(post, copy) for seed, post in enumerate(posts) for copy in padded_copies([post], EVERYDAY, 1, seed)]
    assert len(copies) > 200 and {copy.toxic for _, copy in copies} == {True, False}
    for post, copy in copies:
        assert (copy.toxic, copy.kinds) == (post.toxic, post.kinds)
        assert len(split_sentences(copy.text)) == 1 and copy.text != post.text
        assert [word for word in marked_words(copy) if word not in ("u", "com", "net")] == [
            word for word in marked_words(post) if word not in ("u", "com", "net")
        ]


def test_a_source_with_both_classes_has_the_bias_of_its_toxic_share():
    posts = [JudgedPost("", toxic=index < 2, source="news", language="en") for index in range(10)]
    posts.append(JudgedPost("", toxic=True, source="raters", language="en"))
    assert source_biases(posts) == {("news", "en"): math.log(2 / 8)}


def test_a_tables_spans_stay_on_their_words_when_its_placeholders_go(tmp_path):
    rows = [("text", "spans"), ("<user> <user> you fool", list(range(18, 22))), ("<user> hello", [])]
    source = SourceSettings(path="posts.csv", placeholders=["<user>"], span_label="insult")
    rude, clean = read_table(write_csv(tmp_path / "posts.csv", rows), source, [])
    assert (rude.text.split(), rude.toxic, marked(rude), rude.spans[0].label) == (
        ["you", "fool"],
        True,
        ["fool"],
        "insult",
    )
    assert (clean.text, clean.toxic) == (" hello", False)


def test_every_pattern_is_filled_and_marked_as_its_verdict_says():
    for post in pattern_posts():
        assert not set("{}[]") & set(post.text)
        assert post.toxic == bool(post.raters)


def test_an_unrated_kind_has_no_target_and_a_clean_post_has_no_abuse(moderator_data, moderator_recipe):
    settings = moderator_recipe.settings
    assert [post.text for post in read_sources(moderator_data, settings, [])["hate"].pool] == [
        "stupid people",
        "go home",
    ]

    changes = {"toxic_only": False, "unrated_is_clean": True, "contradicting_words": ("stupid",)}
    sources = settings.sources | {"hate": settings.sources["hate"].model_copy(update=changes)}
    posts = read_sources(moderator_data, settings.model_copy(update={"sources": sources}), [])["hate"].train
    abuse = ["insult", "profanity", "threat", "identity_attack", "other", "severe"]
    assert {post.text: (post.toxic, post.kinds) for post in posts} == {
        "stupid people": (True, {"identity_attack": 1}),
        "go home": (True, {}),
        " nice & warm": (False, dict.fromkeys(abuse, 0)),
    }


@pytest.mark.parametrize(("row", "message"), [(("hi", "", 0), "1 for toxic"), (("hi", 1, 2), "share from 0 to 1")])
def test_a_bad_cell_of_a_source_is_named(row, message, tmp_path):
    path = write_csv(tmp_path / "posts.csv", [("text", "label", "threat"), row])
    with pytest.raises(InputError, match=message):
        read_table(path, SourceSettings(path="posts.csv"), ["threat"])


def marked(post):
    return [post.text[start:end] for start, end, _ in post.spans]


def test_every_written_sentence_is_marked_as_its_verdict_says():
    posts = sentence_posts()
    assert {"en", "es", "fr", "de", "pt", "it", "ru", "hi"} <= {post.language for post in posts}
    for post in posts:
        assert post.toxic == bool(post.raters), post.text
        assert all(text and text == text.strip() for text in marked(post)), post.text
        assert not post.toxic or any(post.kinds.values())


def test_a_misspelling_keeps_each_span_on_its_words():
    for seed, post in enumerate(sentence_posts()[::9]):
        for copy in misspelt_copies([post], 1, seed):
            assert [len(text.split()) for text in marked(copy)] == [len(text.split()) for text in marked(post)]
            assert sum(one != other for one, other in zip(post.text.split(), copy.text.split(), strict=True)) <= 1
            assert copy.toxic == post.toxic
    toxic = [post for post in sentence_posts() if post.toxic]
    originals = {text for post in toxic for text in marked(post)}
    assert sum(not set(marked(copy)) <= originals for copy in misspelt_copies(toxic, 100, 0)) > 50


def test_joined_posts_keep_the_spans_and_kinds_of_both():
    posts = [post for post in sentence_posts() if len(post.text.split()) < 20][::40]
    for seed, pair in enumerate(zip(posts[::2], posts[1::2], strict=False)):
        (joined,) = joined_copies(pair, 1, seed)
        assert sorted(marked(joined)) == sorted(marked(pair[0]) + marked(pair[1]))
        assert joined.toxic == (pair[0].toxic or pair[1].toxic)
        assert joined.kinds == {kind: max(post.kinds[kind] for post in pair) for kind in pair[0].kinds}


def test_only_sources_with_lift_give_certain_posts(moderator_data, moderator_recipe):
    sources = read_sources(moderator_data, moderator_recipe.settings, [])
    assert {name: len(source.certain) for name, source in sources.items() if source.certain} == {
        "patterns": 12,
        "sentences": 12,
    }


def test_short_abuse_is_padded_most_often():
    texts = {"go die": True, "good day": False, "one two three four five six seven idiot": True}
    drawn = favouring_short([JudgedPost(text, toxic=toxic) for text, toxic in texts.items()], 700, "en", seed=1)
    assert [sum(post.text == text for post in drawn) for text in texts] == pytest.approx([400, 200, 100], abs=40)
