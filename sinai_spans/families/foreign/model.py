"""A tagger that another library trained. It gets our words, so its spans have exact offsets like any other model's."""

from collections.abc import Sequence
from typing import Protocol

import regex

from sinai_spans.decoding.crf import Transitions, tag_by_best_path
from sinai_spans.decoding.tagging import Tagging
from sinai_spans.errors import InputError, require_training_extra
from sinai_spans.models.base import Scorer, score_words
from sinai_spans.models.choice import ModelChoice
from sinai_spans.policy import Policy
from sinai_spans.spans import Post
from sinai_spans.text.analyzer import Analyzer
from sinai_spans.text.tags import TagCodec
from sinai_spans.text.words import Word

_OTHER_SCRIPT = regex.compile(r"[\p{L}--\p{Latin}]", regex.VERSION1)


class TagScorer(Scorer, Protocol):
    """Its columns are the tags."""

    tag_names: Sequence[str]
    span_per_token: bool | None  # whether each word with a bare label is a span, or None if only its tags can tell

    def transitions(self) -> Transitions: ...


class ForeignTagger:
    threshold = None

    def __init__(self, scorer: TagScorer) -> None:
        self.scorer = scorer
        self.scheme = TagCodec(scorer.tag_names, span_per_token=scorer.span_per_token)
        self.labels = self.scheme.labels

    def tag(self, posts: Sequence[Post], policy: Policy) -> list[Tagging]:
        untagged = [Tagging(post.text, _words(post)) for post in posts]
        emissions = score_words(self.scorer, untagged)
        taggings = tag_by_best_path(untagged, emissions, self.scorer.transitions(), self.scheme)
        return [tagging.at_threshold(policy.threshold) for tagging in taggings]


def _words(post: Post) -> list[Word]:
    """Such a tagger names no splitter. English ones were trained with the clitic of `Ada's` as a word of its own."""
    return Analyzer("unicode" if _OTHER_SCRIPT.search(post.text) else "regex").words(post)


def open_foreign(choice: ModelChoice) -> ForeignTagger:
    """Open a Flair tagger or a Hugging Face token classifier."""
    if not choice.is_flair:
        require_training_extra("A Hugging Face token classifier", "torch", "transformers")
        from sinai_spans.families.foreign.token_classifier import TokenClassifierScorer

        return ForeignTagger(TokenClassifierScorer(choice))
    if choice.flair_tagger is None and not choice.trust_pickle:
        raise InputError(
            f"{choice.name} is a file, not a model folder. If Flair saved it, it is a pickle, and opening one runs any "
            "code in it. If you trust it, add --trust-pickle."
        )
    require_training_extra("A Flair tagger", "torch", "flair")
    from sinai_spans.families.foreign.flair_tagger import FlairScorer

    return ForeignTagger(FlairScorer(choice))
