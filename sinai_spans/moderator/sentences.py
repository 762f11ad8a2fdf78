"""The model-written text in `data/` that a moderator learns from: sentences, patterns, and harmless padding.

In `sentences/`, a file's name begins with its language. A line is `CODES|text with [spans]`, and blank lines separate
the blocks of twins. A span has the label of its line's first code, unless it names another, as in
`[t:I will find you]`.
"""

import random
import re
from collections import defaultdict
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from zlib import crc32

from sinai_spans.spans import JudgedPost, LabelledSpan

SENTENCES_SOURCE = "builtin:sentences"
DATA_FOLDER = Path(__file__).with_name("data")
SENTENCES_FOLDER = DATA_FOLDER / "sentences"
CLEAN = "c"
KINDS = {
    "i": "insult",
    "p": "profanity",
    "t": "threat",
    "d": "identity_attack",
    "o": "other",
    "x": "sexual",
    "h": "self_harm",
    "v": "severe",
}
FOLDS = 12

PATTERNS_SOURCE = "builtin:patterns"
PATTERNS_FILE = DATA_FOLDER / "patterns.txt"
HARMLESS = "harmless"
FILLINGS = 14
PATTERN_FOLDS = 8


def sentence_posts(without: str = "") -> list[JudgedPost]:
    """A post's group is its block's fold, `fold0` to `fold11`, so that twins are held out together.

    `without` names a file to leave out.
    """
    posts = []
    for path in sorted(set(SENTENCES_FOLDER.glob("*.txt")) - {SENTENCES_FOLDER / without}):
        for block in path.read_text("utf-8").split("\n\n"):
            lines = [line for line in block.splitlines() if line and not line.startswith("#")]
            fold = f"fold{crc32(''.join(lines).encode()) % FOLDS}"
            posts += [_post(line, path.stem.partition("-")[0], fold) for line in lines]
    return posts


def _post(line: str, language: str, group: str) -> JudgedPost:
    listed, _, sentence = line.partition("|")
    codes = listed.split(",")
    text = ""
    spans = []
    for index, part in enumerate(re.split(r"[\[\]]", sentence)):
        if index % 2:
            code, part = (part[0], part[2:]) if part[1:2] == ":" else (codes[0], part)
            spans.append(LabelledSpan(len(text), len(text) + len(part), KINDS[code]))
        text += part
    return JudgedPost(
        text,
        raters=(tuple(spans),) if spans else (),
        toxic=CLEAN not in codes,
        group=group,
        language=language,
        kinds={kind: float(code in codes) for code, kind in KINDS.items()},
    )


def pattern_posts() -> list[JudgedPost]:
    """A post's group is its pattern's fold, `fold0` to `fold7`, so that whole patterns can be held out."""
    slots: dict[str, list[str]] = {}
    posts: list[JudgedPost] = []
    for number, (heading, line) in enumerate(_pattern_lines()):
        if heading.startswith("="):
            slots.setdefault(heading[2:], []).extend(line.split(", "))
        else:
            chance = random.Random(line)
            sentences = dict.fromkeys(_fill(line, slots, chance) for _ in range(FILLINGS))
            posts += [_pattern_post(sentence, heading[2:], f"fold{number % PATTERN_FOLDS}") for sentence in sentences]
    return posts


def _pattern_lines() -> Iterator[tuple[str, str]]:
    heading = ""
    for line in PATTERNS_FILE.read_text("utf-8").splitlines():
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


def _pattern_post(sentence: str, label: str, group: str) -> JudgedPost:
    text = ""
    marks = []
    for index, part in enumerate(re.split(r"[\[\]]", sentence)):
        if index % 2:
            marks.append(LabelledSpan(len(text), len(text) + len(part), label))
        text += part
    toxic = label != HARMLESS
    raters = (tuple(marks),) if marks else ()
    return JudgedPost(text, raters=raters, toxic=toxic, group=group, kinds={label: 1.0} if toxic else {})


@cache
def friendly_phrases() -> dict[str, list[str]]:
    """By language."""
    phrases: dict[str, list[str]] = defaultdict(list)
    for line in _lines("friendly.txt"):
        language, _, phrase = line.partition("|")
        phrases[language].append(phrase)
    return dict(phrases)


@cache
def harmless_names() -> list[str]:
    return [name for line in _lines("handles.txt") for name in line.split()]


@cache
def chat_words() -> list[str]:
    """Chat's short words and phrases."""
    return [phrase for line in _lines("chat.txt") for phrase in line.split(", ")]


def _lines(name: str) -> list[str]:
    lines = (DATA_FOLDER / name).read_text("utf-8").splitlines()
    return [line for line in lines if line and not line.startswith("#")]
