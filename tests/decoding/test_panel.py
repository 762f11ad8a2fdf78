"""The span CRF, its likelihood and the panel decoder, against enumeration."""

import itertools
import subprocess
import sys
from collections import Counter, defaultdict

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from strategies import texts

from sinai_spans.decoding.raters import Columns, Decoder, Raters, SpanCrfs, sample_annotations
from sinai_spans.families.raters.network import annotations_to_targets, log_likelihoods
from sinai_spans.metrics import post_scores
from sinai_spans.spans import LabelledSpan, offsets_of, rated_post
from sinai_spans.text.tags import TagScheme, annotation_to_word_ranges, clip_ranges, word_spans_to_annotation
from sinai_spans.text.words import split_regex

RATER_COMPONENTS, POST_COMPONENTS = 2, 3
TEXT = "you  idiot."
WORDS = split_regex(TEXT)


def all_annotations(words, at=0):
    yield ()
    for first, stop in itertools.combinations(range(at, words + 1), 2):
        for rest in all_annotations(words, stop):
            yield ((first, stop), *rest)


def characters(spans):
    return offsets_of(word_spans_to_annotation(spans, WORDS))


def random_scores(seed, words, scale=1.5):
    return np.random.default_rng(seed).normal(0, scale, (words, sum(Columns.widths(RATER_COMPONENTS, POST_COMPONENTS))))


def random_raters(seed, words, clean=False, scale=1.5):
    return Raters.from_scores(random_scores(seed, words, scale), RATER_COMPONENTS, POST_COMPONENTS, clean_posts=clean)


def by_component(crfs):
    """Each annotation's probability under each rater component, from the definition."""
    weights = {
        annotation: np.exp(
            sum(crfs.start[:, a] + crfs.inside[:, a:b].sum(1) + crfs.end[:, b - 1] for a, b in annotation)
            + (len(annotation) - 1) * crfs.penalty
            if annotation
            else crfs.empty
        )
        for annotation in all_annotations(crfs.start.shape[1])
    }
    total = sum(weights.values())
    return {annotation: weight / total for annotation, weight in weights.items()}


def panel_probability(raters, table, panel):
    return raters.post_weights @ np.prod([raters.rater_weights @ table[annotation] for annotation in panel], 0)


def exact_golds(raters, size, temperature=1):
    table, golds = by_component(SpanCrfs(*(part / temperature for part in raters.crfs))), defaultdict(float)
    for panel in itertools.product(table, repeat=size):
        annotations = [
            tuple(LabelledSpan(WORDS[a].start, WORDS[b - 1].end) for a, b in annotation) for annotation in panel
        ]
        golds[rated_post(TEXT, annotations).offsets] += panel_probability(raters, table, panel)
    return golds


@pytest.mark.parametrize("clean", [False, True])
def test_the_likelihood_of_a_padded_batch_is_that_of_enumeration(clean):
    random = np.random.default_rng(0)
    scores, labels, expected = [], [], []
    for seed, (words, size) in enumerate([(1, 1), (5, 3), (2, 4), (4, 1), (3, 2), (1, 3)]):
        raters = random_raters(seed, words, clean)
        annotations = [annotation for annotation in all_annotations(words) if annotation or clean]
        panel = [annotations[index] for index in random.integers(len(annotations), size=size)]
        expected.append(np.log(panel_probability(raters, by_component(raters.crfs), panel)))
        scores.append(torch.tensor(random_scores(seed, words), dtype=torch.float32, requires_grad=True))
        labels.append(annotations_to_targets(panel, words))
    found = log_likelihoods(scores, labels, RATER_COMPONENTS, POST_COMPONENTS, clean_posts=clean)
    assert found.tolist() == pytest.approx(expected, abs=1e-4)
    found.sum().backward()
    assert all(part.grad.isfinite().all() and part.grad.any() for part in scores)


@pytest.mark.parametrize(("seed", "words", "clean"), [(0, 1, False), (1, 4, False), (2, 4, True), (3, 2, True)])
def test_samples_have_the_enumerated_frequencies(seed, words, clean):
    crfs, count = random_raters(seed, words, clean).crfs, 40_000
    chosen = np.arange(count) % RATER_COMPONENTS
    drawn = [()] * count
    for draw, first, stop in zip(*sample_annotations(crfs, chosen, np.random.default_rng(0)), strict=True):
        drawn[draw] += ((first, stop),)
    seen, table = Counter(zip(chosen, drawn, strict=True)), by_component(crfs)
    assert set(drawn) <= set(table)
    assert clean or () not in drawn
    for annotation, probabilities in table.items():
        assert [
            seen[component, annotation] * RATER_COMPONENTS / count for component in range(RATER_COMPONENTS)
        ] == pytest.approx(probabilities, abs=0.012)


@pytest.mark.parametrize("size", [1, 2, 3])
def test_the_answer_is_as_good_as_the_best_of_every_tagging(size):
    answers = {characters(TagScheme().decode(tags)) for tags in itertools.product(range(3), repeat=len(WORDS))}
    empty = set()
    for seed in range(12):
        raters, temperature = random_raters(seed, len(WORDS), seed % 3 == 0, 1.0), 0.7 if seed % 2 else 1
        golds = exact_golds(raters, size, temperature)
        expected = {answer: sum(p * post_scores(gold, answer)[0] for gold, p in golds.items()) for answer in answers}
        tagging = Decoder(size, 20_000, temperature).tag(TEXT, WORDS, raters)
        found = characters(tagging.spans)
        assert expected[found] > max(expected.values()) - 0.01
        marginals = [sum(p for gold, p in golds.items() if word.start in gold) for word in WORDS]
        assert tagging.probabilities == pytest.approx(marginals, abs=0.015)
        empty.add(not found)
    assert size != 3 or empty == {False, True}


def test_raters_who_disagree_give_a_panel_nothing_but_one_moderator_something():
    words = split_regex(text := "one two three four five six seven eight nine ten eleven twelve")
    scores = np.zeros((len(words), sum(Columns.widths(1, 1))))
    Columns.split(scores, 1, 1).inside[:] = -9
    raters = Raters.from_scores(scores, 1, 1, clean_posts=False)
    assert not Decoder(3, 1000).tag(text, words, raters).spans
    assert Decoder(1, 1000).tag(text, words, raters).spans
    assert Decoder(3, 1000, empty_margin=-1).tag(text, words, raters).spans


def test_an_ensemble_draws_each_panel_from_one_member():
    members = [random_raters(seed, len(WORDS)) for seed in (1, 2)]
    one, other, both = (exact_golds(raters, 2) for raters in (*members, Raters.pooled(members)))
    assert both == pytest.approx({gold: (one[gold] + other[gold]) / 2 for gold in one})


@given(texts, st.integers(0, 99), st.sampled_from([0.1, 3, 300]), st.integers(1, 5), st.booleans())
def test_any_scores_give_a_valid_answer_and_the_same_one_again(text, seed, scale, size, clean):
    words = split_regex(text := text + " x")
    raters, decoder = random_raters(seed, len(words), clean, scale), Decoder(size, 50)
    tagging = decoder.tag(text, words, raters)
    assert tagging == decoder.tag(text, words, raters)
    assert len(tagging.probabilities) == len(words)
    marked = [index for first, stop, _ in tagging.spans for index in range(first, stop)]
    assert marked == sorted(set(marked))
    assert all(0 < tagging.probabilities[index] <= 1 for index in marked)


@given(texts, st.lists(st.tuples(st.integers(0, 30), st.integers(1, 9)), max_size=4), st.integers(0, 5))
def test_an_annotation_claims_the_words_it_touches_without_overlap(text, spans, start):
    words, annotation = split_regex(text), tuple(LabelledSpan(first, first + length) for first, length in spans)
    ranges = annotation_to_word_ranges(annotation, words)
    touched = [i for i, word in enumerate(words) if any(a < word.end and word.start < b for a, b, _ in annotation)]
    assert [index for first, stop in ranges for index in range(first, stop)] == touched
    clipped = [index + start for first, stop in clip_ranges(ranges, start, 3) for index in range(first, stop)]
    assert clipped == [index for index in touched if start <= index < start + 3]


def test_overlapping_spans_merge_and_neighbours_do_not():
    words = split_regex("you stupid old idiot")
    assert annotation_to_word_ranges((LabelledSpan(11, 14), LabelledSpan(4, 14), LabelledSpan(15, 20)), words) == [
        (1, 3),
        (3, 4),
    ]


def test_the_decoder_imports_no_torch():
    code = "import sys, sinai_spans.decoding.raters; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
