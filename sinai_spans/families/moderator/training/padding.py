"""Padded copies of short posts. From real posts alone, a model learns that friendly words are evidence against abuse.

Toxic and clean posts are padded alike, so that the padding says nothing about the label.
"""

import random
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import cycle, islice

from sinai_spans.families.moderator.data.fillers import chat_words, friendly_phrases, harmless_names
from sinai_spans.families.moderator.training.copies import SHORT_WORDS, with_replacement
from sinai_spans.spans import JudgedPost, LabelledSpan
from sinai_spans.text.sentences import split_sentences

EMOJI = "❤️ ❤️ 💕 💖 💙 💜 ♥ 😍 🥰 😘 😊 🙂 🤗 🙏 👍 ✨ 🌸 🎉 😂 🤣 🔥".split()  # noqa: SIM905
EMOJI += "😠 😡 😤 😒 🙄 😭 😢 💀 🤡 👎 🤦 😈 😎 🤔 😬 😅 👀 💯 :smile: :rage: :joy:".split()  # noqa: SIM905
NAME_FORMS = ["@{}", "@{}", "@{}", "@{}", "u/{}", "{}.com", "{}.net"]
CONJUNCTIONS = {"en": [" and ", " and ", " but ", " so ", " anyway "]}
LOG_FORMS = ["{name}:", "{name}", "{time} {name}:", "{time} {name}", "{date} {time} - {name}:", "[Team] {name}:"]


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
            post = _run_on(post, [" ".join(chance.sample(chat_words(), chance.randint(1, 3))) for _ in range(2)], chance)
        elif way < 0.88:
            post = _with_handle(post, chance)
        elif way < 0.95:
            post = with_replacement(post, 0, 0, _log_prefix(chance) + " ")
        if way >= 0.95:
            post = _with_emoji(post, chance)
        copies.append(post)
    return copies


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
