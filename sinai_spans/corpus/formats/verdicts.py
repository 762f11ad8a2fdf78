"""A verdict on a whole post, as people write it."""

import re
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from sinai_spans.errors import excerpt
from sinai_spans.spans import Annotation
from sinai_spans.tables.columns import fold_name
from sinai_spans.tables.rows import Row, cell_text

_ABUSE = ("toxic", "abusive", "offensive", "hate", "hateful", "hate_speech")
# A spreadsheet writes its true and false in the language of its owner.
TOXIC = frozenset({*_ABUSE, "1", "true", "t", "yes", "y", "wahr", "vrai", "verdadero", "vero"})
CLEAN = frozenset({"0", "false", "f", "no", "n", "clean", "ok", "normal", "neutral", "falsch", "faux", "falso"})
# Each kind of toxicity under our name and under those of Jigsaw's data sets.
KINDS = {kind: kind for kind in ("insult", "profanity", "threat", "identity_attack", "sexual", "self_harm", "severe")}
KINDS |= {"obscene": "profanity", "identity_hate": "identity_attack", "sexual_explicit": "sexual"}
KINDS |= {"severe_toxic": "severe", "severe_toxicity": "severe"}
_NEGATED = re.compile(f"no[nt]?_?(?:{'|'.join(_ABUSE)})")
_NUMBER = re.compile(r"(?:[0-9]+(?:[.,][0-9]*)?|[.,][0-9]+)(?:[eE][-+]?[0-9]{1,3})?")
_LIST_OF_SPANS = re.compile(r"\s*\[\s*(?:[\[{0-9]|\]|$)")


class Judgement(NamedTuple):
    """What a file says of one post: each rater's verdict as it is written there, and any spans that they marked."""

    row: Row
    text: str
    votes: Sequence[Any]
    raters: Sequence[Annotation] = ()


def holds_verdicts(cells: Iterable[Any]) -> bool:
    """Whether a `label` column judges whole posts. doccano and Label Studio keep lists of spans under that name."""
    texts = (cell_text(cell).strip() for cell in cells)
    first = next((text for text in texts if text not in ("", "[]")), None)
    return first is not None and not _LIST_OF_SPANS.match(first)


def parse_verdict(cell: Any) -> tuple[bool, list[str]] | None:
    """Whether the post is toxic, and the kinds that the cell names. None for a blank. Raises ValueError."""
    items = cell if isinstance(cell, list) else [cell]
    words = [word for word in map(_word, items) if word]
    if not words:
        return None
    verdicts = {word in KINDS or _as_bool(word) for word in words}
    if verdicts not in ({True}, {False}):
        advice = ". Round a share of raters to one of them" if _share(cell) is not None else ""
        raise ValueError(
            f"the label {excerpt(cell_text(cell))} is neither toxic nor clean. "
            f"Write 1 or 0, true or false, yes or no, or toxic or clean{advice}"
        )
    return verdicts == {True}, [KINDS[word] for word in words if word in KINDS]


def opposite_verdict(cell: Any) -> Any:
    """The verdict of someone who says that this label does not apply. To deny one kind is no verdict."""
    word = _word(cell)
    if word in KINDS:
        return None
    verdict = _as_bool(word)
    return cell if verdict is None else not verdict


def names_toxicity(cell: Any) -> bool:
    """Whether a label is plainly about toxicity, which `yes` and `1` need not be."""
    word = _word(cell)
    return word in (*_ABUSE, "clean") or word in KINDS or _NEGATED.fullmatch(word) is not None


def parse_share(cell: Any) -> float | None:
    """The share of raters who saw a kind of toxicity. None for a blank, which means not rated. Raises ValueError."""
    word = _word(cell)
    if not word:
        return None
    verdict = _as_bool(word)
    if verdict is not None:
        return float(verdict)
    share = _share(cell)
    if share is None:
        raise ValueError(f"{excerpt(cell_text(cell))} is not yes, no or a share of raters from 0 to 1")
    return share


def _share(cell: Any) -> float | None:
    """A number from 0 to 1, as any spreadsheet writes it: `0.25`, `,25`, `2.5E-01` or `25%`."""
    text = cell_text(cell).strip()
    number = text.removesuffix("%").rstrip()
    if not _NUMBER.fullmatch(number):
        return None
    share = float(number.replace(",", ".")) / (100 if text.endswith("%") else 1)
    return share if share <= 1 else None


def _word(cell: Any) -> str:
    share = _share(cell)
    return f"{share:.0f}" if share in (0, 1) else fold_name(cell_text(cell))


def _as_bool(word: str) -> bool | None:
    if word in CLEAN or _NEGATED.fullmatch(word):
        return False
    return True if word in TOXIC else None
