"""Short model-written sentences, hateful and harmless in matching shapes, made from `patterns.txt`."""

import random
import re
from collections.abc import Iterator
from pathlib import Path

from sinai_spans.spans import JudgedPost, LabelledSpan

SOURCE = "builtin:patterns"
FILE = Path(__file__).with_name("patterns.txt")
HARMLESS = "harmless"
FILLINGS = 14
FOLDS = 8


def pattern_posts() -> list[JudgedPost]:
    """A post's group is its pattern's fold, `fold0` to `fold7`, so that whole patterns can be held out."""
    slots: dict[str, list[str]] = {}
    posts: list[JudgedPost] = []
    for number, (heading, line) in enumerate(_lines()):
        if heading.startswith("="):
            slots.setdefault(heading[2:], []).extend(line.split(", "))
        else:
            chance = random.Random(line)
            sentences = dict.fromkeys(_fill(line, slots, chance) for _ in range(FILLINGS))
            posts += [_post(sentence, heading[2:], f"fold{number % FOLDS}") for sentence in sentences]
    return posts


def _lines() -> Iterator[tuple[str, str]]:
    heading = ""
    for line in FILE.read_text("utf-8").splitlines():
        if line.startswith(("=", ">")):
            heading = line
        elif line and not line.startswith("#"):
            yield heading, line


def _fill(pattern: str, slots: dict[str, list[str]], chance: random.Random) -> str:
    """Openers, case and the last stop vary alike in both classes, so that none of them gives the label away."""
    sentence = re.sub(r"\{(\w+)\}", lambda slot: chance.choice(slots[slot[1]]), pattern)
    sentence = re.sub(r"\b([Aa]) (?=immigrant)", r"\1n ", sentence)
    if chance.random() < 0.2:
        sentence = f"{chance.choice(slots['opener'])} {sentence}"
    return sentence if sentence[-1] in ".?" else sentence + chance.choice([".", ".", ".", "", "!"])


def _post(sentence: str, label: str, group: str) -> JudgedPost:
    text = ""
    marks = []
    for index, part in enumerate(re.split(r"[\[\]]", sentence)):
        if index % 2:
            marks.append(LabelledSpan(len(text), len(text) + len(part), label))
        text += part
    toxic = label != HARMLESS
    raters = (tuple(marks),) if marks else ()
    return JudgedPost(text, raters=raters, toxic=toxic, group=group, kinds={label: 1.0} if toxic else {})
