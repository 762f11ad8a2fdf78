"""Training a moderator: pseudo-label the posts that have no spans, run the loop, and calibrate."""

from collections import Counter
from collections.abc import Sequence

import regex

from sinai_spans.io.files import naming
from sinai_spans.models.settings import ModeratorSettings
from sinai_spans.networks.vocabulary import shrink_vocabulary
from sinai_spans.spans import JudgedPost, Post
from sinai_spans.text.annotations import annotation_to_word_ranges
from sinai_spans.training.fitting import Training, create_network, run_loop
from sinai_spans.training.moderator.calibration import calibrate
from sinai_spans.training.moderator.pseudo_labels import pseudo_label
from sinai_spans.training.moderator.sources import BUILT_IN

LISTED_MARKS, LISTED_SHARE = 3, 0.25  # what it takes for a word's disguises to be undone


def fit_moderator(training: Training) -> None:
    settings, posts = training.config.settings, training.data.posts
    network = create_network(training)
    if settings.teacher:
        posts, training.config.origins["teacher"] = pseudo_label(posts, settings, training.cache)
    if settings.vocabulary:
        words = (word for post in posts for word in settings.analyzer().word_texts(post))
        shrink_vocabulary(
            network.encoder, settings.vocabulary, words, settings.whole_scripts, lowercase=settings.lowercase
        )
    network.calibration.disguised_words = often_marked_words(posts, settings)
    run_loop(training, network, posts)
    network.calibration = calibrate(network.as_model(), training.data.calibration, network.exits)
    with naming(training.output):
        network.save(training.output)


def often_marked_words(posts: Sequence[Post], settings: ModeratorSettings) -> list[str]:
    """The words that raters mark often, commonest first. Pseudo-labels do not count, and harmless twins do."""
    analyzer, seen, marked = settings.analyzer(), Counter[str](), Counter[str]()
    for post in posts:
        if not isinstance(post, JudgedPost) or settings.sources[post.source].pseudo_label:
            continue
        if not post.raters and settings.sources[post.source].path not in BUILT_IN:
            continue
        words = analyzer.words(post)
        for annotation in post.raters or [()]:
            seen.update(word.text.lower() for word in words)
            ranges = annotation_to_word_ranges(annotation, words)
            marked.update(word.text.lower() for first, stop in ranges for word in words[first:stop])
    often = [word for word, count in marked.most_common() if count >= max(LISTED_MARKS, LISTED_SHARE * seen[word])]
    return [word for word in often if regex.fullmatch(r"[\p{L}\p{M}]{3,}", word)]
