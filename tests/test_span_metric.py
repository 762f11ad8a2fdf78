import pytest
from hypothesis import given
from hypothesis import strategies as st
from seqeval.metrics import classification_report

from sinai_spans import metrics
from sinai_spans.corpus.reading import read_posts
from sinai_spans.corpus.tokens import TaggedSentence, tagged_posts
from sinai_spans.spans import LabelledSpan, Post
from sinai_spans.text.words import spaced_words

tags = st.sampled_from(["O", "B-X", "I-X", "B-Y", "I-Y"])
corpora = st.lists(st.lists(st.tuples(tags, tags), min_size=1, max_size=6), max_size=4)


def as_post(names):
    words = spaced_words(["word"] * len(names))
    return tagged_posts([TaggedSentence(" ".join(["word"] * len(names)), words, names, names)])[0]


@given(corpora)
def test_spans_score_as_in_seqeval_and_tokens_as_counted_by_hand(corpus):
    corpus = [*corpus, [("B-X", "O")]]
    gold, found = ([[pair[side] for pair in post] for post in corpus] for side in (0, 1))
    posts, predictions = list(map(as_post, gold)), [as_post(names).spans for names in found]
    expected = classification_report(gold, found, output_dict=True, zero_division=0)
    assert metrics.span_f1(posts, predictions) == pytest.approx(expected["micro avg"]["f1-score"])
    spans = metrics.span_pairs(posts, predictions)
    for label, scores in metrics.scores_by_label(spans, metrics.token_pairs(posts, spans)).items():
        ours = [scores[key] for key in ("span_precision", "span_recall", "span_f1", "gold_spans")]
        assert ours == pytest.approx([expected[label][key] for key in ("precision", "recall", "f1-score", "support")])
    pairs = [(one[2:], other[2:]) for post in corpus for one, other in post]
    right, marked = sum(one == other != "" for one, other in pairs), sum(map(bool, sum(pairs, ())))
    assert metrics.token_f1(posts, predictions) == pytest.approx(2 * right / marked)


def test_gold_without_labels_accepts_any_label():
    posts = [Post("You idiot", frozenset(range(4, 9)))]
    assert metrics.span_f1(posts, [(LabelledSpan(4, 9, "insult"),)]) == 1
    assert metrics.span_f1(posts, [(LabelledSpan(0, 9, "insult"),)]) == 0


def test_wnut_reads_as_in_flair(shared):
    from flair.datasets import ColumnCorpus

    folder = shared / "data" / "wnut17"
    options = {"comment_symbol": None, "sample_missing_splits": False, "autofind_splits": False}
    sentences = ColumnCorpus(folder, {0: "text", 1: "ner"}, dev_file="dev.conll", **options).dev
    theirs = [
        ([token.text for token in each], [(span.text, span.tag) for span in each.get_spans("ner")])
        for each in sentences
    ]
    assert theirs == [
        ([post.text[a:b] for a, b in post.tokens], [(post.text[a:b], label) for a, b, label in post.spans])
        for post in read_posts(folder / "dev.conll")
    ]
