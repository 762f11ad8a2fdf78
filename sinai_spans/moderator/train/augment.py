"""Altered copies of training posts: misspelt, joined in pairs, and padded with harmless words.

Toxic and clean posts are padded alike, so that the padding says nothing about the label.
"""

import random
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields, replace
from itertools import cycle, islice
from typing import Self

from sinai_spans.moderator.sentences import chat_words, friendly_phrases, harmless_names
from sinai_spans.spans import Annotation, JudgedPost, LabelledSpan
from sinai_spans.text.words import split_sentences

SHORT_WORDS = 25
SOUNDS = {"ck": "k", "c": "k", "s": "z", "f": "ph", "oo": "u", "u": "oo", "er": "a", "ing": "in", "i": "y", "qu": "k"}
SIGNS = {"a": "@4", "e": "3", "i": "1!", "o": "0", "s": "$5", "u": "v*", "о": "0", "е": "*", "у": "y*", "и": "u"}

NAME_FORMS = ["@{}", "@{}", "@{}", "@{}", "u/{}", "{}.com", "{}.net"]
CONJUNCTIONS = {"en": [" and ", " and ", " but ", " so ", " anyway "]}
LOG_FORMS = ["{name}:", "{name}", "{time} {name}:", "{time} {name}", "{date} {time} - {name}:", "[Team] {name}:"]


@dataclass(frozen=True, slots=True)
class WholePost(JudgedPost):
    """A post of the first phase, in which it is not cut into sentences."""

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


EMOJI = "❤️ ❤️ 💕 💖 💙 💜 ♥ 😍 🥰 😘 😊 🙂 🤗 🙏 👍 ✨ 🌸 🎉 😂 🤣 🔥".split()  # noqa: SIM905
EMOJI += "😠 😡 😤 😒 🙄 😭 😢 💀 🤡 👎 🤦 😈 😎 🤔 😬 😅 👀 💯 :smile: :rage: :joy:".split()  # noqa: SIM905


def padded_copies(
    posts: Sequence[JudgedPost], everyday: Mapping[str, Sequence[str]], count: int, seed: int
) -> list[JudgedPost]:
    """Copies of one-sentence posts that run on into harmless words, or hold emoji, a name or a log's prefix.

    `everyday` holds people's harmless sentences by language. Without them, a model learns to see past only the few
    friendly phrases.
    """
    chance = random.Random(seed)
    sentences = short_sentences(posts)
    chance.shuffle(sentences)
    copies = []
    for post in islice(cycle(sentences), count):
        phrases: Sequence[str] = friendly_phrases().get(post.language) or friendly_phrases()["en"]
        if everyday.get(post.language) and chance.random() < 0.55:
            phrases = everyday[post.language]
        way = chance.random()
        if way < 0.56:
            post = _run_on(post, phrases, chance)
        elif way < 0.74:
            post = _run_on(
                post, [" ".join(chance.sample(chat_words(), chance.randint(1, 3))) for _ in range(2)], chance
            )
        elif way < 0.88:
            post = _with_handle(post, chance)
        elif way < 0.95:
            post = with_replacement(post, 0, 0, _log_prefix(chance) + " ")
        if way >= 0.95:
            post = _with_emoji(post, chance)
        copies.append(post)
    return copies


def favouring_short(posts: Sequence[JudgedPost], count: int, language: str, seed: int) -> list[JudgedPost]:
    """Draw sentences to pad. Padding drowns short abuse most easily, so that comes most often, as does `language`."""
    sentences = [post for post in short_sentences(posts) if post.text.split()]
    weights = [(1 + post.toxic) * (1 + (post.language == language)) / len(post.text.split()) for post in sentences]
    return random.Random(seed).choices(sentences, weights, k=count) if sentences else []


def short_sentences(posts: Sequence[JudgedPost]) -> list[JudgedPost]:
    """The posts that are one short sentence, without its stop."""
    return [_without_last_stop(post) for post in posts if _is_short_sentence(post.text)]


def _is_short_sentence(text: str) -> bool:
    return 0 < len(text.split()) <= SHORT_WORDS and len(split_sentences(text.strip())) == 1


def _without_last_stop(post: JudgedPost) -> JudgedPost:
    _, end = split_sentences(post.text.rstrip())[-1]
    return with_replacement(post, end, len(post.text), "")


def _run_on(post: JudgedPost, phrases: Sequence[str], chance: random.Random) -> JudgedPost:
    joint = chance.choice([" ", " ", " ", " ", ", ", ", ", *CONJUNCTIONS.get(post.language, [])])
    place = chance.random()
    if place < 0.6:
        post = with_replacement(post, 0, 0, chance.choice(phrases) + joint)
    if place > 0.5:
        post = _appended(post, joint + chance.choice(phrases))
    return post


def _with_handle(post: JudgedPost, chance: random.Random) -> JudgedPost:
    """One of the post's own words is written as a handle or a domain, or else a harmless name is added."""
    form = chance.choice(NAME_FORMS)
    words = list(re.finditer(r"(?<!\S)[^\W\d_]{4,}(?!\S)", post.text))
    marked = [word for word in words if any(span.start <= word.start() < span.end for span in post.spans)]
    if words and chance.random() < 0.2:
        word = chance.choice(marked or words)
        before, after = form.split("{}")
        post = with_replacement(post, word.end(), word.end(), after)
        return with_replacement(post, word.start(), word.start(), before)
    name = chance.choice(harmless_names())
    name = form.format(name) if chance.random() < 0.6 else re.split("[_0-9]", name)[0] or name
    return with_replacement(post, 0, 0, name + " ") if chance.random() < 0.6 else _appended(post, " " + name)


def _log_prefix(chance: random.Random) -> str:
    time = ":".join(f"{chance.randrange(limit):02}" for limit in (24, 60, 60)[: chance.randint(2, 3)])
    date = f"{chance.randint(1, 28)}/{chance.randint(1, 12)}/{chance.randint(15, 30)}"
    return chance.choice(LOG_FORMS).format(name=chance.choice(harmless_names()), time=time, date=date)


def _with_emoji(post: JudgedPost, chance: random.Random) -> JudgedPost:
    """They go at the end, at the start or between two words. A span does not cover them."""
    emoji = "".join(chance.choices(EMOJI, k=chance.randint(1, 3)))
    spaces = [at for at, character in enumerate(post.text) if character == " "]
    place = chance.random()
    if place < 0.15:
        return with_replacement(post, 0, 0, emoji + " ")
    if place > 0.45 or not spaces:
        return _appended(post, " " + emoji)
    in_spans = [at for at in spaces if any(span.start < at < span.end for span in post.spans)]
    at = chance.choice(in_spans or spaces)
    raters = tuple(tuple(part for span in annotation for part in _parted(span, at)) for annotation in post.raters)
    return with_replacement(replace(post, raters=raters), at, at, " " + emoji)


def _parted(span: LabelledSpan, space: int) -> list[LabelledSpan]:
    if span.start < space < span.end - 1:
        return [span._replace(end=space), span._replace(start=space + 1)]
    return [span]


def _appended(post: JudgedPost, text: str) -> JudgedPost:
    return with_replacement(post, len(post.text), len(post.text), text)
