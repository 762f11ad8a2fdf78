"""Training a moderator: pseudo-label posts, fit the n-grams, run the loop, distil the exits, and calibrate."""

import random
from collections import Counter
from collections.abc import Sequence

import regex

from sinai_spans.families.moderator.examples import SHORT_SPAN_WORDS
from sinai_spans.families.moderator.network import ModeratorNetwork
from sinai_spans.families.moderator.settings import ModeratorSettings
from sinai_spans.families.moderator.training.distillation import distil_exits
from sinai_spans.families.moderator.training.pruning import prune_feed_forward
from sinai_spans.families.moderator.training.pseudo_labels import pseudo_label
from sinai_spans.families.moderator.training.regression import fit_ngram_regression
from sinai_spans.families.moderator.training.vocabulary import shrink_vocabulary
from sinai_spans.io.files import naming
from sinai_spans.policy.word_lists import packaged_entries
from sinai_spans.spans import JudgedPost, Post
from sinai_spans.text.annotations import annotation_to_word_ranges
from sinai_spans.text.matching.finder import WordFinder
from sinai_spans.training.moderator.calibration import calibrate
from sinai_spans.training.moderator.sources import BUILT_IN
from sinai_spans.training.run import Training, create_network, run_loop

# A word's disguises are undone if it is marked this many times, and in this share of its uses.
LISTED_MARKS = 3
LISTED_SHARE = 0.25
PRUNING_TEXTS = 1500


def fit_moderator(training: Training) -> None:
    settings = training.config.settings
    posts = training.data.posts
    network = create_network(training)
    if settings.teacher:
        posts, training.config.origins["teacher"] = pseudo_label(posts, settings, training.cache)
    texts = [post.text for post in training.data.pool]
    shrink_encoder(network, texts)
    if settings.ngram_weight:
        network.ngrams = fit_ngram_regression(training.data.pool, settings)
    network.calibration.disguised_words = often_marked_words(training.data.pool, settings)

    run_loop(training, network, posts)
    if settings.exits and settings.distillation_subwords:
        distil_exits(network, texts)
    network.calibration = calibrate(network, training.data.calibration)
    with naming(training.output):
        network.save(training.output)


def shrink_encoder(network: ModeratorNetwork, texts: Sequence[str]) -> None:
    """Cut the pretrained encoder down to the vocabulary and the feed-forward width that the settings give."""
    settings = network.settings
    analyzer = settings.analyzer()
    if settings.vocabulary:
        words = (word for text in texts for word in analyzer.word_texts(Post(text)))
        shrink_vocabulary(
            network.encoder, settings.vocabulary, words, settings.whole_scripts, lowercase=settings.lowercase
        )
    if settings.feed_forward:
        sample = random.Random(settings.seed).sample(texts, min(PRUNING_TEXTS, len(texts)))
        windows = [network.subwords.head(analyzer.word_texts(Post(text))) for text in sample]
        prune_feed_forward(network.encoder, settings.feed_forward, windows)


def often_marked_words(posts: Sequence[Post], settings: ModeratorSettings) -> list[str]:
    """The words that raters mark often, commonest first, and then the swear words that the posts hold.

    Pseudo-labels do not count, and harmless twins do.
    """
    analyzer = settings.analyzer()
    seen = Counter[str]()
    marked = Counter[str]()
    for post in posts:
        if not isinstance(post, JudgedPost) or settings.sources[post.source].pseudo_label:
            continue
        if not post.raters and settings.sources[post.source].path not in BUILT_IN:
            continue
        words = analyzer.words(post)
        for annotation in post.raters or [()]:
            seen.update(word.text.lower() for word in words)
            # A word of a threat or a hateful statement is seldom abusive by itself.
            ranges = [
                (first, stop)
                for first, stop in annotation_to_word_ranges(annotation, words)
                if stop - first <= SHORT_SPAN_WORDS
            ]
            marked.update(word.text.lower() for first, stop in ranges for word in words[first:stop])
    often = [word for word, count in marked.most_common() if count >= max(LISTED_MARKS, LISTED_SHARE * seen[word])]
    uses = Counter(word.lower() for post in posts for word in analyzer.word_texts(post))
    swear_words = WordFinder(packaged_entries("swear_words")["always"], disguises=False)
    swearing = [word for word, count in uses.most_common() if count >= LISTED_MARKS and swear_words.spells(word)]
    return [word for word in dict.fromkeys([*often, *swearing]) if regex.fullmatch(r"[\p{L}\p{M}]{3,}", word)]
