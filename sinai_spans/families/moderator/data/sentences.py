"""Model-written sentences in many languages, each beside its harmless twins, from the files in `sentences/`.

A file's name begins with its language. A line is `CODES|text with [spans]`, and blank lines part the blocks of twins.
A span has the label of its line's first code, unless it names another, as in `[t:I will find you]`.
"""

import re
from pathlib import Path
from zlib import crc32

from sinai_spans.spans import JudgedPost, LabelledSpan

SOURCE = "builtin:sentences"
FOLDER = Path(__file__).with_name("sentences")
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


def sentence_posts(without: str = "") -> list[JudgedPost]:
    """A post's group is its block's fold, `fold0` to `fold11`, so that twins are held out together.

    `without` names a file to leave out.
    """
    posts = []
    for path in sorted(set(FOLDER.glob("*.txt")) - {FOLDER / without}):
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
