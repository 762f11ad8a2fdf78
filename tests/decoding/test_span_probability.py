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


def test_toxic_spans_are_still_cut_by_a_threshold_on_words():
    post = Tagging("a b", split_whitespace("a b"))
    emissions = np.log([[0.05, 0.9, 0.05], [0.3, 0.1, 0.6]])
    (tagging,) = tag_by_best_path([post], [emissions], Transitions.free(3), TagScheme())
    assert [span.text for span in tagging.detection().spans] == ["a b"]
    assert [span.text for span in tagging.at_threshold(0.8).detection().spans] == ["a"]
