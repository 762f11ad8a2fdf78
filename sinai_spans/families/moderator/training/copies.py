"""Altered copies of training posts: misspelt, and joined in pairs. Toxic and clean posts are altered alike."""

import random
import re
from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from typing import Self

from sinai_spans.spans import Annotation, JudgedPost, LabelledSpan

SHORT_WORDS = 25
SOUNDS = {"ck": "k", "c": "k", "s": "z", "f": "ph", "oo": "u", "u": "oo", "er": "a", "ing": "in", "i": "y", "qu": "k"}
SIGNS = {"a": "@4", "e": "3", "i": "1!", "o": "0", "s": "$5", "u": "v*", "о": "0", "е": "*", "у": "y*", "и": "u"}


@dataclass(frozen=True, slots=True)
class WholePost(JudgedPost):
    """A post of the first phase of training, in which it is not cut into sentences."""

    @classmethod
    def of(cls, post: JudgedPost) -> Self:
        return cls(**{field.name: getattr(post, field.name) for field in fields(post)})


def misspelt_copies(posts: Sequence[JudgedPost], count: int, seed: int) -> list[JudgedPost]:
    """In each copy one word is misspelt: mostly a marked word, where the post has one."""
    chance = random.Random(seed)
    copies = []
    for post in _some_short(posts, count, chance):
        spans = [span for annotation in post.raters for span in annotation]
        edges = {edge for span in spans for edge in (span.start, span.end)}
        # In a script without spaces, a run of letters may hold a span's edge, and is then no word.
        runs = re.finditer(r"[^\W\d_]{4,}", post.text)
        words = [run for run in runs if edges.isdisjoint(range(run.start() + 1, run.end()))]
        marked = [word for word in words if any(span.start <= word.start() < span.end for span in spans)]
        if words:
            word = chance.choice(marked if marked and chance.random() < 0.8 else words)
            copies.append(with_replacement(post, word.start(), word.end(), _misspell(word[0].lower(), chance)))
    return copies


def _misspell(word: str, chance: random.Random) -> str:
    at = chance.randrange(1, len(word) - 1)
    before = word[:at]
    letter = word[at]
    after = word[at + 1 :]
    by_sound = [word.replace(sound, other, 1) for sound, other in SOUNDS.items() if sound in word]
    by_sign = [word.replace(plain, sign, 1) for plain, signs in SIGNS.items() if plain in word for sign in signs]
    ways = [
        [before + after, word[0] + re.sub("[aeiou]", "", word[1:], count=1)],
        [before + letter * 2 + after, word + word[-1] * chance.randint(1, 3)],
        [before + after[0] + letter + after[1:]],
        [before + "*" + after, *by_sign],
        by_sound,
    ]
    return chance.choice(chance.choice([way for way in ways if way]))


def with_replacement(post: JudgedPost, start: int, end: int, new: str) -> JudgedPost:
    """The post with `new` in place of `[start, end)`. Only a span that held the old text holds the new."""
    growth = len(new) - (end - start)

    def moved(span: LabelledSpan) -> LabelledSpan:
        span_start = span.start + growth if span.start >= end else min(span.start, start)
        span_end = span.end if span.end <= start else max(span.end, end) + growth
        return LabelledSpan(span_start, span_end, span.label)

    raters = tuple(tuple(map(moved, annotation)) for annotation in post.raters)
    return replace(post, text=post.text[:start] + new + post.text[end:], offsets=frozenset(), raters=raters)


def joined_copies(posts: Sequence[JudgedPost], count: int, seed: int) -> list[JudgedPost]:
    """Two posts of one language as one, with the spans and kinds of both, so that no abuse hides another."""
    chance = random.Random(seed)
    chosen = sorted(_some_short(posts, 2 * count, chance), key=lambda post: post.language)
    return [_joined(one, other, chance) for one, other in zip(chosen[::2], chosen[1::2], strict=False)]


def _joined(one: JudgedPost, other: JudgedPost, chance: random.Random) -> JudgedPost:
    first = one.text + (chance.choice([", ", " "]) if one.text[-1].isalnum() else " ")
    spans = _spans(one, 0) + _spans(other, len(first))
    return replace(
        one,
        text=first + other.text,
        offsets=frozenset(),
        raters=(spans,) if spans else (),
        toxic=one.toxic or other.toxic,
        kinds={kind: max(share, other.kinds[kind]) for kind, share in one.kinds.items() if kind in other.kinds},
    )


def _spans(post: JudgedPost, shift: int) -> Annotation:
    return tuple(LabelledSpan(start + shift, end + shift, label) for start, end, label in post.spans)


def _some_short(posts: Sequence[JudgedPost], count: int, chance: random.Random) -> list[JudgedPost]:
    short = [post for post in posts if 0 < len(post.text.split()) <= SHORT_WORDS]
    return chance.sample(short, min(count, len(short)))
