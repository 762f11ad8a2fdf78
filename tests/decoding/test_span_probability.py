"""The probability of a whole entity, against a sum over every path."""

from collections import Counter
from itertools import pairwise, product

import numpy as np
import pytest

from sinai_spans.decoding.crf import Transitions, tag_by_best_path
from sinai_spans.decoding.tagging import Tagging
from sinai_spans.text.tags import TagCodec, TagScheme
from sinai_spans.text.words import split_whitespace

SCHEMES = {
    "BIO": TagScheme(["LOC", "PER"]),
    "BIOES": TagCodec(["O", "B-PER", "I-PER", "E-PER", "S-PER"]),
    "bare": TagCodec(["O", "LOC", "PER"]),
    "parts of speech": TagCodec(["NOUN", "VERB", "ADJ"]),
}


def random_taggings(scheme, seed):
    chance = np.random.default_rng(seed)
    tags = len(scheme.tags)
    transitions = Transitions(chance.normal(size=tags), chance.normal(size=(tags, tags)), chance.normal(size=tags))
    texts = ["a", "a b c d", "a b c"]
    emissions = [chance.normal(size=(len(text.split()), tags)) for text in texts]
    posts = [Tagging(text, split_whitespace(text)) for text in texts]
    return tag_by_best_path(posts, emissions, transitions, scheme), emissions, transitions


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("name", SCHEMES)
def test_a_spans_score_is_the_share_of_paths_that_have_it(name, seed):
    scheme = SCHEMES[name]
    taggings, emissions, (start, step, stop) = random_taggings(scheme, seed)
    assert any(tagging.spans for tagging in taggings)
    for tagging, scores in zip(taggings, emissions, strict=True):
        weights = Counter()
        for path in product(range(len(start)), repeat=len(scores)):
            moves = start[path[0]] + sum(step[pair] for pair in pairwise(path)) + stop[path[-1]]
            weight = np.exp(moves + scores[range(len(path)), path].sum())
            weights.update(dict.fromkeys([*scheme.decode(path), "all"], weight))
        expected = [weights[span] / weights["all"] for span in tagging.spans]
        assert [span.score for span in tagging.detection().spans] == pytest.approx(expected)


@pytest.mark.parametrize("labels", [1, 6, 20])
def test_a_post_has_the_very_same_scores_in_any_batch(labels):
    chance = np.random.default_rng(labels)
    scheme = TagScheme([f"L{number}" for number in range(labels)])
    tags = len(scheme.tags)
    transitions = Transitions(chance.normal(size=tags), chance.normal(size=(tags, tags)), chance.normal(size=tags))
    posts = [Tagging("a " * length, split_whitespace("a " * length)) for length in chance.integers(0, 30, 40)]
    emissions = [3 * chance.normal(size=(len(post.words), tags)) for post in posts]
    alone = [tag_by_best_path([posts[at]], [emissions[at]], transitions, scheme)[0] for at in range(len(posts))]
    together = tag_by_best_path(posts, emissions, transitions, scheme)
    assert [tagging.detection() for tagging in together] == [tagging.detection() for tagging in alone]


@pytest.mark.parametrize("size", [30, 1e3, 1e6])
def test_a_long_post_with_huge_scores_keeps_to_probabilities(size):
    scheme = TagScheme(["LOC", "PER"], "BIOES")
    post = Tagging("a " * 2000, split_whitespace("a " * 2000))
    emissions = size * np.random.default_rng(0).normal(size=(2000, len(scheme.tags)))
    (tagging,) = tag_by_best_path([post], [emissions], Transitions.well_formed(scheme), scheme)
    assert all(0 <= value <= 1 for value in [*tagging.probabilities, *tagging.confidences.values()])
    assert size > 30 or np.median(list(tagging.confidences.values())) > 0.9


def test_toxic_spans_are_still_cut_by_a_threshold_on_words():
    post = Tagging("a b", split_whitespace("a b"))
    emissions = np.log([[0.05, 0.9, 0.05], [0.3, 0.1, 0.6]])
    (tagging,) = tag_by_best_path([post], [emissions], Transitions.free(3), TagScheme())
    assert [span.text for span in tagging.detection().spans] == ["a b"]
    assert [span.text for span in tagging.at_threshold(0.8).detection().spans] == ["a"]
