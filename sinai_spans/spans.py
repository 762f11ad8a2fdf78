"""Posts, spans and detections. Every offset counts code points of the original text."""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from html import escape
from itertools import pairwise
from typing import Any, Literal, NamedTuple, Self

Offsets = frozenset[int]
DEFAULT_LABEL = "toxic"
Markup = Literal["plain", "markdown", "html"]
# The keys of a policy that can overrule a model.
PolicyKey = Literal["allow", "block", "every_swear_word", "skip", "slurs", "thresholds"]


class LabelledSpan(NamedTuple):
    """The characters `[start, end)`, under a label."""

    start: int
    end: int
    label: str = DEFAULT_LABEL


Annotation = tuple[LabelledSpan, ...]  # all of one rater's


class Neighbours(NamedTuple):
    """The sentences just before a sentence and just after it in its document, each in the order of reading."""

    before: tuple[str, ...] = ()
    after: tuple[str, ...] = ()


@dataclass(frozen=True, slots=True)
class Post:
    """A text, the offsets of its gold characters and, where they are known, each rater's own labelled spans.

    A corpus that comes split into tokens gives the `[start, end)` of each, and they are used in place of a splitter.
    `document` names the document that the post is, or is a sentence of, in a corpus that has documents.
    Such a sentence has `neighbours`, which a tagger may read as context.
    """

    text: str
    offsets: Offsets = frozenset()
    raters: tuple[Annotation, ...] = ()
    tokens: tuple[tuple[int, int], ...] | None = field(default=None, kw_only=True)
    document: str = field(default="", kw_only=True)
    neighbours: Neighbours = field(default=Neighbours(), kw_only=True, compare=False, repr=False)

    @property
    def annotations(self) -> tuple[Annotation, ...]:
        """What each rater marked. Without raters, the offsets count as one rater's."""
        return self.raters or (offsets_to_annotation(self.offsets),)

    @property
    def spans(self) -> Annotation:
        """The gold as labelled spans, which may overlap.

        With several raters, they are those that half of the raters chose exactly, each under its commonest label.
        """
        annotations = self.annotations
        if len(annotations) == 1:
            return tuple(sorted(set(annotations[0])))
        votes = Counter(place for annotation in annotations for place in {span[:2] for span in annotation})
        uses = Counter(span for annotation in annotations for span in annotation)
        commonest = {span[:2]: span for span, _ in reversed(uses.most_common())}
        return tuple(sorted(span for place, span in commonest.items() if 2 * votes[place] >= len(annotations)))


class TokenizedText(str):
    """A text that knows the `[start, end)` of its tokens, so that it can pass through whatever takes plain texts."""

    tokens: tuple[tuple[int, int], ...] = ()
    neighbours = Neighbours()

    @classmethod
    def of(cls, text: str, tokens: Iterable[tuple[int, int]], neighbours: Neighbours) -> Self:
        """The text, with these tokens and these sentences around it."""
        tokenized = cls(text)
        tokenized.tokens = tuple(tokens)
        tokenized.neighbours = neighbours
        return tokenized


@dataclass(frozen=True, slots=True)
class JudgedPost(Post):
    """A post with a verdict as a whole. Only with `raters` does it say anything about spans."""

    toxic: bool = True
    group: str = ""
    source: str = ""
    language: str = ""
    kinds: Mapping[str, float] = field(default_factory=dict, hash=False)  # the share of raters, for each rated kind


@dataclass(frozen=True, slots=True)
class Span:
    """The characters `[start, end)` of a post.

    For an entity, `score` is the probability of its exact edges and label. For a toxic span, it is its words' mean.
    `decided_by` is the key of the policy that marked them, or None where the model alone did.
    """

    start: int
    end: int
    text: str
    score: float
    label: str = DEFAULT_LABEL
    decided_by: PolicyKey | None = None


@dataclass(frozen=True, slots=True)
class Detection:
    """What a model found in one post.

    A model with a post-level score gives the probability that the post is toxic as `score`, and that it is toxic in
    each label's way as `label_scores`. For any other, `score` is the highest probability of a word.

    `decided_by` holds the keys of the policy that had a say in this post, and `reasons` the entries and thresholds
    themselves, such as `block: scrub`. `markup` is how the text was read.

    `toxic` says whether the post was flagged. For a tagger of other labels, it says whether a span was found.
    A notebook shows the text with its spans marked.

    `inner_spans` are the parts of `spans` that have a further label, such as a swear word inside a threat.
    """

    text: str
    toxic: bool
    score: float
    spans: tuple[Span, ...]
    label_scores: dict[str, float] = field(default_factory=dict, hash=False)
    decided_by: tuple[PolicyKey, ...] = ()
    markup: Markup = field(default="plain", repr=False)
    reasons: tuple[str, ...] = field(default=(), repr=False)
    inner_spans: tuple[Span, ...] = field(default=(), repr=False)

    def _repr_html_(self) -> str:
        """What a notebook shows: the text with its spans marked, and each one's label and score after it."""
        edges = sorted({0, len(self.text), *(edge for span in self.spans for edge in (span.start, span.end))})
        pieces = []
        for start, end in pairwise(edges):
            covering = [span for span in self.spans if span.start <= start < span.end]
            labels = [f"<sub> {escape(span.label)} {span.score:.2f}</sub>" for span in covering if span.end == end]
            piece = escape(self.text[start:end]) + "".join(labels)
            pieces.append(f"<mark>{piece}</mark>" if covering else piece)
        # These classes keep a notebook from reading the text between two dollar signs as mathematics.
        opening = '<p class="tex2jax_ignore mathjax_ignore" dir="auto" style="white-space: pre-wrap">'
        return f"{opening}{''.join(pieces)}</p>".encode("utf-8", "replace").decode()


def offsets_of(spans: Iterable[Span | LabelledSpan]) -> Offsets:
    return frozenset(offset for span in spans for offset in range(span.start, span.end))


def rated_post(text: str, raters: Iterable[Annotation], **others: Any) -> Post:
    """A post with the offsets of its gold, which is each span that at least half of the raters chose exactly."""
    post = Post(text, raters=tuple(raters), **others)
    return replace(post, offsets=offsets_of(post.spans))


def annotation_of(spans: Iterable[Span]) -> Annotation:
    """A detection's spans, as the gold holds them."""
    return tuple(LabelledSpan(span.start, span.end, span.label) for span in spans)


def offsets_to_ranges(offsets: Iterable[int]) -> list[tuple[int, int]]:
    """Group offsets into the fewest `[start, end)` ranges."""
    ranges: list[tuple[int, int]] = []
    for offset in sorted(set(offsets)):
        if ranges and ranges[-1][1] == offset:
            ranges[-1] = (ranges[-1][0], offset + 1)
        else:
            ranges.append((offset, offset + 1))
    return ranges


def offsets_to_annotation(offsets: Iterable[int]) -> Annotation:
    return tuple(LabelledSpan(start, end) for start, end in offsets_to_ranges(offsets))
