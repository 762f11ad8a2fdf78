from sinai_spans import Policy
from sinai_spans.moderator.deciding import Criteria, decide
from sinai_spans.moderator.scoring import PassageScore

LABELS = ("insult", "profanity", "threat", "self_harm")
CRITERIA = Criteria(0.5, LABELS, LABELS, topics=("self_harm",))


def passage(score, **kinds):
    return PassageScore(score, [kinds.get(label, 0.0) for label in LABELS], [])


def test_a_post_has_its_worst_passages_scores_and_only_a_topic_may_outscore_it():
    decision = decide([passage(0.1, threat=0.95, self_harm=0.9), passage(0.6, insult=0.4)], CRITERIA, Policy())
    assert (decision.score, decision.flagged, decision.reasons) == (0.6, {1: None}, ())
    assert decision.label_scores == {"insult": 0.4, "profanity": 0, "threat": 0.1, "self_harm": 0.9}


def test_a_labels_low_threshold_flags_and_says_so():
    decision = decide([passage(0.3, threat=0.25)], CRITERIA, Policy(thresholds={"threat": 0.2}))
    assert (decision.flagged, decision.reasons) == ({0: "threat"}, ("thresholds: threat >= 0.2",))


def test_swearing_that_a_site_lets_pass_excuses_no_other_sentence():
    policy = Policy(thresholds={"profanity": 0.99})
    swearing = passage(0.9, profanity=0.9)
    alone = decide([swearing], CRITERIA, policy)
    assert (alone.flagged, alone.reasons) == ({}, ("thresholds: profanity < 0.99",))
    assert decide([swearing, passage(0.6, insult=0.3)], CRITERIA, policy).flagged == {1: None}
