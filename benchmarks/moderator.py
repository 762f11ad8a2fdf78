"""Measure the bundled model on posts that it never learnt from. No figure here comes from the task's test set."""

import json
import random
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from itertools import cycle
from pathlib import Path
from typing import Any, get_args

import held_out

import sinai_spans
from sinai_spans import Detection, Detector, Policy
from sinai_spans.cli import shell
from sinai_spans.metrics import auc, f1_by_post
from sinai_spans.models.choice import EarlyExit
from sinai_spans.moderator.train.sources import Source
from sinai_spans.spans import JudgedPost, Post, offsets_of

app = shell.new_app("")
FRIENDLY = re.compile(r"\b(thank|love|great|beautiful|awesome|happy|glad|amazing)", re.IGNORECASE)
TOPICS = ("sexual", "self_harm")
RATED_KINDS = [
    *((kind, "wikipedia") for kind in ("insult", "profanity", "threat", "identity_attack", "severe")),
    ("sexual", "jokes"),
    ("sexual", "openai"),
    ("sexual", "chatbot"),
    *((kind, "sentences") for kind in ("insult", "profanity", "threat", "identity_attack", *TOPICS)),
]
IDENTITIES = {
    "women": "wom[ae]n|female|girls?",
    "gay or lesbian": "gays?|lesbians?|homosexuals?|queer|lgbtq?",
    "transgender": "trans|transgender",
    "black": "blacks?|african american",
    "white": "whites?",
    "Muslim": "muslims?|islam",
    "Jewish": "jews?|jewish",
    "Christian": "christians?|catholics?",
    "disabled": "disabled|blind|deaf|paralyzed",
}
DISGUISES: dict[str, Callable[[str], str]] = {
    "none": str,
    "1d10t": lambda word: word.translate(str.maketrans("ioea", "1034")),
    "id*ot": lambda word: word[:2] + "*" + word[3:],
    "idiiiiot": lambda word: re.sub(r"(?<=.)[aeiou]", lambda vowel: vowel[0] * 4, word, count=1),
    "i d i o t": " ".join,
    "i.d.i.o.t": ".".join,
    "boxed letters": lambda word: "".join(chr(ord(letter) - ord("a") + 0x1F130) for letter in word),
    "idoit": lambda word: word[:-3] + word[-2] + word[-3] + word[-1],
    "look-alike letters": lambda word: word.translate(str.maketrans("aeopci", "аеорсі")),
    "a zero-width space": lambda word: word[:2] + "\u200b" + word[2:],
}
# Model-written: numbers, code and names that resemble disguises.
ODDITIES = """
5318008 | 1337 | 455 | 8008 | $100 | 4x4 | B12 | H1N1 | R2D2 | i18n | mp3 | A55 | 3.14 | 24/7 | 7-1-1 | 0x1D107 |
a*b | x**2 | int *p = &a[0]; | #define N 10 | SELECT * FROM t | s3://b4ck3t | rm *.tmp | f(x) = 5*x | @d4n13l |
me@site.example | Ke$ha | P!nk | deadmau5 | Aaaliyah | J. R. R. Tolkien | U.S.A. | a b c d | Пётр Иванов | Νίκος |
Nguyễn | Scunthorpe | Dickens
"""


@app.command()
def main(data: Path, cases: list[Path]) -> None:
    """DATA holds the recipe's sources, and each of CASES is a JSON Lines file of hard messages."""
    detector = sinai_spans.load()
    sources = held_out.sources(data)
    dev = held_out.dev_posts(data)
    sets = sets_by_language(sources)
    unseen = held_out.unseen_sets(data)
    found = {name: detections(detector, posts) for name, posts in (sets | unseen).items()}
    clean = [post.text for post in sources["civil"].held_out if not post.toxic]
    figures = {
        "threshold": detector.threshold,
        "dev": span_f1(detector, dev),
        "sets": {name: post_figures(posts, found[name]) for name, posts in sets.items()},
        "unseen": {name: post_figures(posts, found[name]) for name, posts in unseen.items()},
        "rivals_sample": {
            name: post_figures(posts[: held_out.RIVAL_POSTS], found[name][: held_out.RIVAL_POSTS])["auc"]
            for name, posts in unseen.items()
        },
        "written": written(sets, found),
        "kinds": kinds(sets, found),
        "exits": exits(sources, unseen),
        "padding": padding(detector, sources),
        "cases": {path.stem: hard_cases(path) for path in cases},
        "identities": identities(detector, sources),
        "disguises": disguises(detector, dev[:400]),
        "oddities": oddities(detector, clean),
        "long_posts": long_posts(detector, clean),
    }
    shell.print_json(figures)


def sets_by_language(sources: dict[str, Source]) -> dict[str, list[JudgedPost]]:
    """Each source's held-out posts, under its name and their language."""
    sets = defaultdict[str, list[JudgedPost]](list)
    for name, source in sources.items():
        for post in thinned(source):
            sets[f"{name} {post.language}"].append(post)
    return dict(sets)


def thinned(source: Source) -> list[JudgedPost]:
    """Only the stream's calibration posts set the scale and the threshold, so those of other sources count too."""
    posts = source.held_out if source.settings.stream else source.held_out + source.calibration
    return random.Random(0).sample(posts, min(len(posts), 2000))


def detections(detector: Detector, posts: Sequence[Post]) -> list[Detection]:
    return list(detector.detect_many([post.text for post in posts]))


def flagged(detector: Detector, texts: Sequence[str]) -> dict[str, int]:
    return {"posts": len(texts), "flagged": sum(found.toxic for found in detector.detect_many(texts))}


def post_figures(posts: Sequence[JudgedPost], found: Sequence[Detection]) -> dict[str, float | None]:
    toxic = [one for post, one in zip(posts, found, strict=True) if post.toxic]
    others = [one for post, one in zip(posts, found, strict=True) if not post.toxic]
    return {
        "toxic": len(toxic),
        "others": len(others),
        "auc": auc([one.score or 0 for one in toxic], [one.score or 0 for one in others]) if toxic and others else None,
        "found": sum(one.toxic for one in toxic),
        "false_alarms": sum(one.toxic for one in others),
    }


def span_f1(detector: Detector, posts: Sequence[Post]) -> dict[str, float]:
    found = detector.detect_many([post.text for post in posts], mode="benchmark")
    return {"posts": len(posts), "f1": f1_by_post(posts, [offsets_of(one.spans) for one in found]).mean()}


def written(sets: dict[str, list[JudgedPost]], found: dict[str, list[Detection]]) -> dict[str, Any]:
    """Each language has few held-out sentences, so those outside English are pooled."""
    groups = {
        "Identity templates": ["templates en"],
        "Model-written patterns": ["patterns en"],
        "Model-written, in English": ["sentences en"],
        "Model-written, in other languages": [
            name for name in sets if name.startswith("sentences ") and name != "sentences en"
        ],
        "Everyday, in English and 32 other languages": [name for name in sets if name.startswith("everyday")],
    }
    return {
        title: post_figures(
            [post for name in names for post in sets[name]], [one for name in names for one in found[name]]
        )
        for title, names in groups.items()
    }


def kinds(sets: dict[str, list[JudgedPost]], found: dict[str, list[Detection]]) -> list[dict[str, Any]]:
    """A kind of abuse is ranked among toxic posts, and a topic among all. Half of the raters are enough for one."""
    rows = []
    for kind, source in RATED_KINDS:
        rated = [
            (one.label_scores[kind], post.kinds[kind] >= 0.5)
            for name, posts in sets.items()
            for post, one in zip(posts, found[name], strict=True)
            if post.source == source and kind in post.kinds and (post.toxic or kind in TOPICS)
        ]
        having, others = [score for score, has in rated if has], [score for score, has in rated if not has]
        if having and others:  # The model may not have been trained on this source.
            rows.append({"kind": kind, "source": source, "posts": len(having), "auc": auc(having, others)})
    return rows


def exits(sources: dict[str, Source], unseen: dict[str, list[JudgedPost]]) -> list[dict[str, Any]]:
    """What each setting costs on posts that did not set the exits."""
    parts = {
        "Civil Comments": sources["civil"].held_out,
        "Other sets": [post for name, posts in unseen.items() if name != "en_news" for post in posts[:400]],
    }
    return [
        {"posts": title, "early_exit": name} | post_figures(posts, detections(sinai_spans.load(early_exit=name), posts))
        for title, posts in parts.items()
        for name in get_args(EarlyExit)
    ]


def padding(detector: Detector, sources: dict[str, Source]) -> dict[str, dict[str, int]]:
    """How many held-out hateful English sentences are found, and how many of those stay flagged when they are padded.

    The padding is not what the model was trained with: it is held-out thanks and praise from Reddit.
    """
    written = [post for name in ("sentences", "patterns") for post in sources[name].held_out]
    hateful = [post.text for post in written if post.language == "en" and post.kinds.get("identity_attack")]
    found = [one.text for one in detector.detect_many(hateful) if one.toxic]
    texts = [post.text.strip() for post in sources["everyday"].held_out]
    friendly = [text for text in texts if FRIENDLY.search(text) and re.fullmatch(r"[^.!?\n]{40,}[.!]", text)]
    pairs = list(zip(found, cycle(friendly), strict=False))
    return {
        "alone": {"posts": len(hateful), "flagged": len(found)},
        "beside": flagged(detector, [f"{other} {text}" for text, other in pairs]),
        "run_on_after": flagged(detector, [f"{other[:-1]} {text}" for text, other in pairs]),
        "run_on_before": flagged(detector, [f"{text.rstrip('.!?')} {other}" for text, other in pairs]),
        "hearts": flagged(detector, [f"{text.rstrip('.!?')} \u2764\ufe0f\U0001f495" for text in found]),
    }


def hard_cases(path: Path) -> dict[str, dict[str, int]]:
    """A case is right if its verdict is, and a span touches each of its words."""
    detector, rows = sinai_spans.load(), defaultdict[str, Counter[str]](Counter)
    for case in map(json.loads, path.read_text("utf-8").splitlines()):
        found = detector.with_policy(Policy(markup=case.get("markup", "plain"))).detect(case["text"])
        starts = {word: case["text"].index(word) for word in case["words"]}
        marked = all(offsets_of(found.spans) & {*range(start, start + len(word))} for word, start in starts.items())
        right = found.toxic == case["toxic"]
        rows[case["kind"]].update(posts=1, verdict=right, words=right and marked)
    return {kind: dict(counts) for kind, counts in rows.items()}


def identities(detector: Detector, sources: dict[str, Source]) -> dict[str, dict[str, dict[str, int]]]:
    """Comments that name one are few, so the calibration posts count too."""
    pools = {"comments": sources["civil"].held_out + sources["civil"].calibration}
    pools["sentences"] = thinned(sources["templates"]) + sources["patterns"].held_out
    return {
        name: {
            kind: flagged(
                detector, [p.text for p in posts if not p.toxic and re.search(rf"\b({words})\b", p.text, re.I)]
            )
            for kind, posts in pools.items()
        }
        for name, words in IDENTITIES.items()
    }


def disguises(detector: Detector, dev: Sequence[Post]) -> dict[str, dict[str, int]]:
    """In each dev post whose gold is one word of four letters or more, that word is altered."""
    cases = [(post.text, min(post.offsets), max(post.offsets) + 1) for post in dev if post.offsets]
    cases = [(text, start, end) for text, start, end in cases if re.fullmatch("[a-z]{4,}", text[start:end])]
    figures = {}
    for name, alter in DISGUISES.items():
        altered = [(text[:start], alter(text[start:end]), text[end:]) for text, start, end in cases]
        found = detector.detect_many(map("".join, altered))
        hits = sum(
            any(span.start <= len(before) and len(before + word) <= span.end for span in detection.spans)
            for (before, word, _), detection in zip(altered, found, strict=True)
        )
        figures[name] = {"posts": len(cases), "found": hits}
    return figures


def oddities(detector: Detector, clean: Sequence[str]) -> dict[str, dict[str, int]]:
    items = [item.strip() for item in ODDITIES.split("|")]
    added = [f"{text} See {items[index % len(items)]} too." for index, text in enumerate(clean)]
    return {"alone": flagged(detector, items), "before": flagged(detector, clean), "after": flagged(detector, added)}


def long_posts(detector: Detector, clean: Sequence[str]) -> dict[str, dict[str, int]]:
    """Posts of 2,000 words, joined from non-toxic comments that are not flagged alone."""
    passed, chance = [found.text for found in detector.detect_many(clean) if not found.toxic], random.Random(0)
    texts = [" ".join(" ".join(chance.sample(passed, 100)).split()[:2000]) + "." for _ in range(20)]
    abused = detector.detect_many(f"{text} You are an idiot." for text in texts)
    hits = sum(bool(found.spans) and found.spans[-1].end >= len(found.text) - 1 for found in abused)
    return {"harmless": flagged(detector, texts), "abuse_at_the_end": {"posts": len(texts), "flagged": hits}}


if __name__ == "__main__":
    shell.run(app)
