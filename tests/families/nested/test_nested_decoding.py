"""The nested tagger's scores and decoder, against enumeration."""

from itertools import combinations, compress, product
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from sinai_spans import Policy
from sinai_spans.families.nested import model
from sinai_spans.families.nested.model import (
    RANK,
    WIDTH_BUCKETS,
    candidate_spans,
    choose_nested,
    column_sizes,
    span_logits,
)
from sinai_spans.families.nested.settings import NestedSettings
from sinai_spans.spans import Post
from sinai_spans.text.tags import WordSpan

LABELS = ("a", "b")
SIZES = column_sizes(len(LABELS))
SPANS = [WordSpan(first, stop, label) for first, stop in combinations(range(7), 2) for label in LABELS]


def is_a_tree(spans):
    word_sets = [set(range(span.first, span.stop)) for span in spans]
    return all(one < other or other < one or one.isdisjoint(other) for one, other in combinations(word_sets, 2))


@given(st.lists(st.sampled_from(SPANS), unique=True, max_size=8))
def test_the_decoder_finds_the_tree_that_has_the_likeliest_spans(likeliest_first):
    choices = product([True, False], repeat=len(likeliest_first))
    best = max(choice for choice in choices if is_a_tree(compress(likeliest_first, choice)))
    probabilities = {span: 0.9 - 0.1 * likeliest_first.index(span) for span in sorted(likeliest_first)}
    assert set(choose_nested(probabilities)) == set(compress(likeliest_first, best))


def logit_of(columns, first, stop, label):
    group = dict(zip(SIZES, np.split(columns[first:stop], np.cumsum(list(SIZES.values()))[:-1], 1), strict=True))
    bucket = sum(least <= stop - first for least in WIDTH_BUCKETS) - 1
    edges = group["start"][0, label] + group["end"][-1, label]
    width = group["start_width"][0, bucket] + group["end_width"][-1, bucket]
    words = group["inside"][:, label].mean() + group["link"].sum()
    return edges + width + words + group["query"][0] @ group["key"][-1] / RANK**0.5


def test_training_and_prediction_score_every_candidate_alike():
    columns = np.random.default_rng(0).normal(size=(30, sum(SIZES.values())))
    places = [(first, stop) for first, stop in combinations(range(31), 2) if stop - first <= 27]
    wanted = np.array([[logit_of(columns, *place, label) for label in (0, 1)] for place in places])
    candidates = candidate_spans(30, 27)
    assert span_logits(columns, 2, candidates) == pytest.approx(wanted)
    assert span_logits(torch.from_numpy(columns), 2, candidates).numpy() == pytest.approx(wanted)


@pytest.mark.parametrize("crossing", [False, True])
@pytest.mark.parametrize("threshold", [0.01, 0.4, 0.9])
def test_a_post_in_several_blocks_has_the_spans_of_enumeration(crossing, threshold, monkeypatch):
    monkeypatch.setattr(model, "BLOCK", 20)
    columns = np.random.default_rng(1).normal(size=(23, sum(SIZES.values())))
    settings = NestedSettings(family="nested", encoder="unused", labels=LABELS, max_width=4, crossing=crossing)
    tagger = model.NestedTagger(settings, SimpleNamespace(word_scores=lambda posts: [columns]))
    (tagging,) = tagger.tag([Post("w " * 23)], Policy(threshold=threshold))

    every = {
        WordSpan(first, stop, name): 1 / (1 + np.exp(-logit_of(columns, first, stop, label)))
        for first, stop in combinations(range(24), 2)
        for label, name in enumerate(LABELS)
        if stop - first <= 4
    }
    kept = {span: every[span] for span in (every if crossing else choose_nested(every)) if every[span] >= threshold}
    assert kept
    assert dict(zip(tagging.spans, (span.score for span in tagging.detection().spans), strict=True)) == pytest.approx(
        kept
    )
    by_word = [max(score for span, score in every.items() if span.first <= word < span.stop) for word in range(23)]
    assert tagging.probabilities == pytest.approx(by_word)
