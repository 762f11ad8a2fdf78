"""A verdict on a whole post, as people write it."""

import re
from collections.abc import Iterable
from typing import Any

from sinai_spans.errors import excerpt
from sinai_spans.tables.columns import fold_name
from sinai_spans.tables.rows import cell_text

# A spreadsheet writes its true and false in the language of its owner.
TOXIC = frozenset({"1", "true", "t", "yes", "y", "toxic", "abusive", "offensive", "wahr", "vrai", "verdadero", "vero"})
CLEAN = frozenset({"0", "false", "f", "no", "n", "clean", "ok", "normal", "neutral", "falsch", "faux", "falso"})
# Each kind of toxicity under our name and under those of Jigsaw's data sets.
KINDS = {
    **{kind: kind for kind in ("insult", "profanity", "threat", "identity_attack", "sexual", "self_harm", "severe")},
    **{"obscene": "profanity", "identity_hate": "identity_attack", "sexual_explicit": "sexual"},
    **{"severe_toxic": "severe", "severe_toxicity": "severe"},
}
_NEGATED = re.compile("no[nt]_?(?:toxic|abusive|offensive)")
_SHARE = re.compile(r"[01]?[.,][0-9]+|[0-9](?:[.,][0-9]+)?e_[0-9]+")  # folding turns an exponent's minus into `_`
_LIST_OF_SPANS = re.compile(r"\s*\[\s*(?:[\[{0-9]|\]|$)")


def holds_verdicts(cells: Iterable[Any]) -> bool:
    """Whether a `label` column judges whole posts. doccano and Label Studio keep lists of spans under that name."""
    texts = (cell_text(cell).strip() for cell in cells)
    telling = next((text for text in texts if text not in ("", "[]")), None)
    return telling is not None and not _LIST_OF_SPANS.match(telling)


def parse_verdict(cell: Any) -> tuple[bool, list[str]] | None:
    """Whether the post is toxic, and the kinds that the cell names. None for a blank. Raises ValueError."""
    words = [word for item in (cell if isinstance(cell, list) else [cell]) if (word := _word(item))]
    if not words:
        return None
    verdicts = {word in KINDS or _as_bool(word) for word in words}
    if verdicts not in ({True}, {False}):
        advice = " Round a share of raters to one of them" if _SHARE.fullmatch(words[0]) else ""
        raise ValueError(
            f"the label {excerpt(cell_text(cell))} is neither toxic nor clean. "
            f"Write 1 or 0, true or false, yes or no, or toxic or clean.{advice}".removesuffix(".")
        )
    return verdicts == {True}, [KINDS[word] for word in words if word in KINDS]


def parse_share(cell: Any) -> float | None:
    """The share of raters who saw a kind of toxicity. None for a blank, which means not rated. Raises ValueError."""
    if not (word := _word(cell)):
        return None
    if (verdict := _as_bool(word)) is not None:
        return float(verdict)
    if _SHARE.fullmatch(word) and (share := float(word.replace(",", ".").replace("_", "-"))) <= 1:
        return share
    raise ValueError(f"{excerpt(cell_text(cell))} is not yes, no or a share of raters from 0 to 1")


def _word(cell: Any) -> str:
    return re.sub(r"^([01])[.,]0+$", r"\1", fold_name(cell_text(cell)))


def _as_bool(word: str) -> bool | None:
    return True if word in TOXIC else False if word in CLEAN or _NEGATED.fullmatch(word) else None
