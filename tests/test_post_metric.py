import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from sinai_spans.metrics import ThresholdLimits, auc, auc_with_interval, rates

scores = st.lists(st.integers(0, 100).map(lambda percent: percent / 100), min_size=1, max_size=8)


def arrays(toxic, clean):
    return np.array([True] * len(toxic) + [False] * len(clean)), np.array([*toxic, *clean])


@given(scores, scores)
def test_auc_is_the_share_of_pairs_in_the_right_order(toxic, clean):
    area, low, high = auc_with_interval(*arrays(toxic, clean))
    assert area == auc(toxic, clean)
    assert area == pytest.approx(np.mean([(one > other) + (one == other) / 2 for one in toxic for other in clean]))
    assert 0 <= low <= area <= high <= 1


@pytest.mark.parametrize(("size", "gap", "true_auc", "least"), [(100, 1, 0.7602, 0.93), (20, 2.5, 0.9615, 0.9)])
def test_the_interval_holds_the_true_auc_nearly_as_often_as_it_says(size, gap, true_auc, least):
    random = np.random.default_rng(0)
    samples = [arrays(random.normal(gap, size=size), random.normal(size=size)) for _ in range(400)]
    held = np.mean([low <= true_auc <= high for _, low, high in (auc_with_interval(*each) for each in samples)])
    assert least <= held <= 0.99


def test_a_few_posts_in_the_right_order_leave_doubt():
    assert auc_with_interval(*arrays([0.9, 0.8, 0.7], [0.1, 0.2, 0.3]))[1] < 0.8
    assert auc_with_interval(*arrays([0.9], [])) == (None, None, None)


@given(scores, scores, st.sampled_from([0, 0.5, 0.9]), st.sampled_from([0, 0.3, 1]))
def test_the_recommended_threshold_catches_the_most_within_the_limits(toxic, clean, precision, false_alarms):
    truth, values = arrays(toxic, clean)

    def is_allowed(found):
        return bool(found.recall) and found.precision >= precision and found.false_alarms <= false_alarms

    allowed = list(filter(is_allowed, (rates(truth, values >= cut) for cut in values)))
    threshold = ThresholdLimits(precision, false_alarms).best_threshold(truth, values)
    assert (threshold is None) == (not allowed)
    if allowed:
        found = rates(truth, values >= threshold)
        assert is_allowed(found) and found.recall == max(each.recall for each in allowed)
