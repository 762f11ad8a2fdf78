"""From character spans to the tags of words, and back.

`TagCodec` reads the tags of any corpus or model. `TagScheme` numbers the tags that our own models learn.
"""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import Literal, NamedTuple

from sinai_spans.spans import DEFAULT_LABEL, Annotation, LabelledSpan, Offsets, Post
from sinai_spans.text.words import Word, is_blank

TagFormat = Literal["BIO", "BIOES"]
OUTSIDE = 0  # the number of the tag `O` in a `TagScheme`
_OUTSIDE_NAMES = frozenset({"O", "0", "LABEL_0", "_", "-"})
_PADDING_NAMES = frozenset({"", "<unk>", "<START>", "<STOP>", "[PAD]", "[CLS]", "[SEP]"})
# The commonest tags of Universal Dependencies and of the Penn Treebank.
_PARTS_OF_SPEECH = frozenset({"NOUN", "VERB", "ADJ", "ADP", "PROPN", "PUNCT", "NN", "NNP", "NNS", "VB", "JJ", "DT"})
_PREFIX_FIRST = re.compile(r"(?P<prefix>[BIESLUM])(?:[-_](?P<label>.+))?", re.IGNORECASE)
_PREFIX_LAST = re.compile(r"(?P<label>.+)[-_](?P<prefix>[BI])")  # PER-B, as in the Korean corpora
_IN_BIOES = {"L": "E", "U": "S", "M": "I"}


class WordSpan(NamedTuple):
    """The words from `first` up to, and not including, `stop`."""

    first: int
    stop: int
    label: str = DEFAULT_LABEL


class ParsedTag(NamedTuple):
    """What a tag means. `prefix` is B (begins a span), I (inside), E (ends), S (a single word) or O (outside)."""

    prefix: str
    label: str = ""


class TagSet:
    """Numbered tags, with the name and the meaning of each, and their labels."""

    names: tuple[str, ...]
    tags: list[ParsedTag]
    labels: tuple[str, ...]

    @cached_property
    def joins(self) -> list[list[bool]]:
        """For each tag, whether a word with each tag after it is in the same span."""
        return [
            [previous.prefix in "BI" and tag.prefix in "IE" and previous.label == tag.label for tag in self.tags]
            for previous in self.tags
        ]

    def decode(self, tags: Sequence[int]) -> list[WordSpan]:
        """The spans that a sentence's tags mark, given the number of each word's tag.

        The rule is conlleval's, which holds for every scheme: a tag that cannot continue a span begins one.
        """
        spans: list[WordSpan] = []
        for index, number in enumerate(tags):
            tag = self.tags[number]
            if tag.prefix == "O":
                continue
            first = spans.pop().first if index and self.joins[tags[index - 1]][number] else index
            spans.append(WordSpan(first, index + 1, tag.label))
        return spans


class TagCodec(TagSet):
    """The meaning of each tag in a tag set, which only the set as a whole can tell.

    Tags may have the prefixes of IO, IOB1, BIO, IOE, BIOES or BILOU, or be bare labels. `E-MAIL` is a bare label
    among `O` and `PERSON`, but ends a span of the label `MAIL` where the set also has `B-MAIL`.

    Args:
        names: Each tag once. Their order gives the numbers that `decode` takes.
        span_per_token: Whether each word with a bare label is a span of its own. By default that is so for parts of
            speech and for any set that has no `O`. Otherwise neighbours with the same label are one span.

    Attributes:
        has_prefixes: Whether the set is in one of the schemes with prefixes.
        unprefixed: The names that lack a prefix in a set that has prefixes. They are read as bare labels.
    """

    def __init__(self, names: Iterable[str], *, span_per_token: bool | None = None) -> None:
        self.names = tuple(names)
        marking = [name for name in self.names if not is_outside(name)]
        prefixed = _prefixed_tags(marking)
        if span_per_token is None:
            span_per_token = _OUTSIDE_NAMES.isdisjoint(self.names) or are_parts_of_speech(self.names)
        bare_prefix = "S" if span_per_token else "I"
        meanings = {name: prefixed.get(name, ParsedTag(bare_prefix, name)) for name in marking}
        self._numbers = {name: number for number, name in enumerate(self.names)}
        self.tags = [meanings.get(name, ParsedTag("O")) for name in self.names]
        self.labels = tuple(dict.fromkeys(tag.label for tag in self.tags if tag.label))
        self.has_prefixes = bool(prefixed)
        self.unprefixed = [name for name in marking if prefixed and _split_prefix(name) is None]

    def decode_names(self, names: Iterable[str]) -> list[WordSpan]:
        """The spans that a sentence's tags mark, given the name of each word's tag."""
        return self.decode([self._numbers[name] for name in names])


def is_outside(name: str) -> bool:
    """Whether this is one of the names that corpora and libraries give to a tag that marks nothing."""
    return name in _OUTSIDE_NAMES or name in _PADDING_NAMES or name == "o"


def looks_prefixed(name: str) -> bool:
    """Whether a name has the form of `B-PER`. Only its tag set can tell whether that is a prefix."""
    return _split_prefix(name) is not None


def are_parts_of_speech(names: Iterable[str]) -> bool:
    """Whether these tags are in one of the two usual sets for parts of speech."""
    return len(_PARTS_OF_SPEECH.intersection(names)) > 1


def _split_prefix(name: str) -> ParsedTag | None:
    match = _PREFIX_FIRST.fullmatch(name) or _PREFIX_LAST.fullmatch(name)
    if match is None:
        return None
    prefix = match["prefix"].upper()
    return ParsedTag(_IN_BIOES.get(prefix, prefix), match["label"] or DEFAULT_LABEL)


def _prefixed_tags(names: Sequence[str]) -> dict[str, ParsedTag]:
    """The meaning of each name whose prefix really is one. There are none in a set of bare labels."""
    candidates = {name: tag for name, tag in zip(names, map(_split_prefix, names), strict=True) if tag}
    bare = set(names) - set(candidates)
    tags = set(candidates.values())
    opened = {tag.label for tag in tags if tag.prefix in "BI"}
    if bare:
        # Beside bare labels, a few such as `B-DAY` or `S` show no scheme. `B-PER` with `I-PER` does.
        named = opened - {DEFAULT_LABEL}
        has_pair = any(label in bare or {ParsedTag("B", label), ParsedTag("I", label)} <= tags for label in named)
        if not has_pair and len(named) < len(bare):
            return {}
    # A scheme that marks the ends of spans also has tags for their other words.
    marks_ends = any(tag.prefix == "S" or (tag.prefix == "E" and tag.label in opened) for tag in tags)
    return {name: tag for name, tag in candidates.items() if tag.prefix != "E" or marks_ends}


def in_reading_order(spans: Iterable[WordSpan]) -> list[WordSpan]:
    """Each span once, by their starts, with an outer span before those inside it."""
    return sorted(set(spans), key=lambda span: (span.first, -span.stop, span.label))


def spans_to_bio(spans: Iterable[WordSpan], length: int) -> list[str]:
    """The BIO tag of each word in a sentence of `length` words, given spans that do not overlap."""
    names = ["O"] * length
    for first, stop, label in spans:
        names[first:stop] = [f"B-{label}"] + [f"I-{label}"] * (stop - first - 1)
    return names


class TagScheme(TagSet):
    """The tags of some labels: `O`, and then each prefix of the format for each label. The default label is `toxic`."""

    def __init__(self, labels: Sequence[str] = (), tag_format: TagFormat = "BIO") -> None:
        self.labels = tuple(labels) or (DEFAULT_LABEL,)
        self._is_default = not labels
        self._prefixes = tag_format.replace("O", "")
        self.names = ("O", *(f"{prefix}-{label}" for label in labels or ["Toxic"] for prefix in self._prefixes))
        self.tags = [ParsedTag("O"), *(ParsedTag(prefix, label) for label in self.labels for prefix in self._prefixes)]

    def gold_spans(self, post: Post, words: Sequence[Word]) -> list[WordSpan]:
        """With no labels, gold is a set of toxic characters. With some, spans that touch stay apart."""
        if self._is_default:
            return offsets_to_word_spans(post, words)
        wanted = tuple(span for span in post.spans if span.label in self.labels)
        return annotation_to_word_spans(wanted, words)

    def encode(self, spans: Iterable[WordSpan], length: int) -> list[int]:
        """The number of each word's tag, in a sentence of `length` words."""
        tags = [OUTSIDE] * length
        for first, stop, label in spans:
            prefixes = "B" + "I" * (stop - first - 1)
            if "E" in self._prefixes:
                prefixes = "S" if prefixes == "B" else prefixes[:-1] + "E"
            tags[first:stop] = [self.tags.index(ParsedTag(prefix, label)) for prefix in prefixes]
        return tags


def is_toxic(word: Word, offsets: Offsets) -> bool:
    """A span that cuts a word claims it if it covers half of it or more."""
    return 2 * sum(offset in offsets for offset in range(word.start, word.end)) >= word.end - word.start


def offsets_to_word_spans(post: Post, words: Sequence[Word]) -> list[WordSpan]:
    """Two toxic words are one span unless unmarked visible text lies between them."""
    spans: list[WordSpan] = []
    for index, word in enumerate(words):
        if not is_toxic(word, post.offsets):
            continue
        if spans and spans[-1].stop == index and _gap_is_inside(post, words[index - 1].end, word.start):
            spans[-1] = spans[-1]._replace(stop=index + 1)
        else:
            spans.append(WordSpan(index, index + 1))
    return spans


def _gap_is_inside(post: Post, start: int, end: int) -> bool:
    return all(offset in post.offsets or is_blank(post.text[offset]) for offset in range(start, end))


def claimed_words(span: LabelledSpan, words: Sequence[Word], *, by_touch: bool = False) -> list[int]:
    """The indexes of the words that a span covers half of or, `by_touch`, any character of."""
    first = bisect_right(words, span.start, key=lambda word: word.end)
    stop = bisect_left(words, span.end, key=lambda word: word.start)
    return [
        index
        for index, (_, start, end) in enumerate(words[first:stop], first)
        if by_touch or 2 * (min(span.end, end) - max(span.start, start)) >= end - start
    ]


def annotation_to_word_spans(
    annotation: Annotation, words: Sequence[Word], *, by_touch: bool = False
) -> list[WordSpan]:
    """Each span on the words that it claims. Of two that overlap, the earlier or outer keeps a word."""
    spans: list[WordSpan] = []
    for span in sorted(annotation, key=lambda span: (span.start, -span.end)):
        first_free = spans[-1].stop if spans else 0
        claimed = [index for index in claimed_words(span, words, by_touch=by_touch) if index >= first_free]
        if claimed:
            spans.append(WordSpan(claimed[0], claimed[-1] + 1, span.label))
    return spans


def overlapped_spans(spans: Iterable[LabelledSpan]) -> list[LabelledSpan]:
    """The spans that lose characters to an earlier or outer one, when each word can have only one tag."""
    overlapped = []
    covered_until = 0
    for span in sorted(spans, key=lambda span: (span.start, -span.end)):
        if span.start < covered_until:
            overlapped.append(span)
        covered_until = max(span.end, covered_until)
    return overlapped


def word_spans_to_annotation(spans: Iterable[WordSpan], words: Sequence[Word]) -> Annotation:
    """Each span runs from its first word to its last, and so includes the gaps between them."""
    return tuple(LabelledSpan(words[first].start, words[stop - 1].end, label) for first, stop, label in spans)


def annotation_to_word_ranges(annotation: Annotation, words: Sequence[Word]) -> list[tuple[int, int]]:
    """A span claims each word that it touches. Spans that share a word merge, and neighbours stay apart."""
    ranges: list[tuple[int, int]] = []
    for span in sorted(annotation):
        claimed = claimed_words(span, words, by_touch=True)
        if claimed and ranges and claimed[0] < ranges[-1][1]:
            ranges[-1] = (ranges[-1][0], max(claimed[-1] + 1, ranges[-1][1]))
        elif claimed:
            ranges.append((claimed[0], claimed[-1] + 1))
    return ranges


def clip_ranges(ranges: Sequence[tuple[int, int]], start: int, length: int) -> list[tuple[int, int]]:
    """What lies within the `length` places from `start`, counted from there."""
    clipped = ((max(first - start, 0), min(stop - start, length)) for first, stop in ranges)
    return [(first, stop) for first, stop in clipped if first < stop]
