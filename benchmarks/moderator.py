"""Measure the bundled model on posts that it never learnt from. No figure here comes from the task's test set."""

import random
import re
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import held_out
import numpy as np

import sinai_spans
from sinai_spans import Detector
from sinai_spans.cli import shell
from sinai_spans.evaluation.metric import f1_by_post
from sinai_spans.spans import JudgedPost, Post, offsets_of
from sinai_spans.training.moderator.sources import Source

app = shell.new_app("")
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
def main(data: Path) -> None:
    """DATA holds the recipe's sources."""
    detector, sources, dev = sinai_spans.load(), held_out.sources(data), held_out.dev_posts(data)
    civil = sources["civil"].held_out
    clean = [post.text for post in civil if not post.toxic]
    marked = list(detector.detect_many([post.text for post in dev], mode="benchmark"))
    figures = {
        "threshold": detector.threshold,
        "dev": {"posts": len(dev), "f1": f1_by_post(dev, [offsets_of(found.spans) for found in marked]).mean()},
        "sets": {name: gate(detector, thinned(source)) for name, source in sources.items() if source.held_out},
        "civil_without_exits": gate(detector, civil, "benchmark"),
        "labels": labels(detector, dev, clean),
        "identities": identities(detector, sources),
        "disguises": disguises(detector, dev),
        "oddities": oddities(detector, clean),
        "long_posts": long_posts(detector, clean),
    }
    shell.print_json(figures)


def thinned(source: Source) -> list[JudgedPost]:
    return random.Random(0).sample(source.held_out, min(len(source.held_out), 3000))


def auc(toxic: Sequence[float], others: Sequence[float]) -> float:
    return float(np.sign(np.subtract.outer(toxic, others)).mean() / 2 + 0.5)


def flagged(detector: Detector, texts: Sequence[str]) -> dict[str, int]:
    return {"posts": len(texts), "flagged": sum(found.toxic for found in detector.detect_many(texts))}


def gate(detector: Detector, posts: Sequence[JudgedPost], mode: Any = "moderation") -> dict[str, float]:
    scores = np.array([found.score for found in detector.detect_many([post.text for post in posts], mode=mode)])
    is_toxic = np.array([post.toxic for post in posts])
    toxic, others = scores[is_toxic], scores[~is_toxic]
    return {
        "toxic": len(toxic),
        "others": len(others),
        "auc": auc(toxic.tolist(), others.tolist()),
        "found_at_2%": (toxic > np.quantile(others, 0.98)).mean(),
        "found": (toxic >= detector.threshold).mean(),
        "false_alarms": (others >= detector.threshold).mean(),
    }


def labels(detector: Detector, dev: Sequence[Post], clean: Sequence[str]) -> dict[str, dict[str, float]]:
    """A dev post has a label if at least half of its raters used it."""
    toxic, others = (list(detector.detect_many(texts)) for texts in ([post.text for post in dev], clean))
    figures = {}
    for label in detector.labels:
        votes = [np.mean([any(mark.label == label for mark in marks) for marks in post.raters]) for post in dev]
        scores, has = np.array([found.label_scores[label] for found in toxic]), np.array(votes) >= 0.5
        figures[label] = {
            "posts": int(has.sum()),
            "auc_against_clean": auc(scores[has].tolist(), [found.label_scores[label] for found in others]),
            "auc_against_toxic": auc(scores[has].tolist(), scores[~has].tolist()),
        }
    return figures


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
    texts = [" ".join(" ".join(chance.sample(passed, 100)).split()[:2000]) + "." for _ in range(40)]
    abused = detector.detect_many(f"{text} You are an idiot." for text in texts)
    hits = sum(bool(found.spans) and found.spans[-1].end >= len(found.text) - 1 for found in abused)
    return {"harmless": flagged(detector, texts), "abuse_at_the_end": {"posts": len(texts), "flagged": hits}}


if __name__ == "__main__":
    shell.run(app)
