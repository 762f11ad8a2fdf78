"""Posts that are judged as a whole, and the spellings of a verdict that people and annotation tools use."""

import logging
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from sinai_spans.corpus.labelled import LabelledTable, ParsedPosts, faults_at, spans_in_cell, trimmed
from sinai_spans.corpus.spans import Answers
from sinai_spans.errors import InputError, excerpt
from sinai_spans.spans import JudgedPost, Post, rated_post
from sinai_spans.tables.columns import fold_name
from sinai_spans.tables.rows import cell_text

log = logging.getLogger(__name__)
GROUP_COLUMNS = ("group", "source", "template")
LANGUAGE_COLUMNS = ("language", "lang")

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


def parse_verdict(cell: Any) -> tuple[bool, list[str]] | None:
    """Whether the post is toxic, and the kinds that the cell names. None for a blank. Raises ValueError."""
    items = cell if isinstance(cell, list) else [cell]
    words = [word for word in map(_word, items) if word]
    if not words:
        return None
    verdicts = {word in KINDS or _as_bool(word) for word in words}
    if verdicts not in ({True}, {False}):
        advice = ". Round a share of raters to one of them" if as_share(cell) is not None else ""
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
    verdict = _as_bool(word)
    share = as_share(cell) if verdict is None else float(verdict)
    if word and share is None:
        raise ValueError(f"{excerpt(cell_text(cell))} is not yes, no or a share of raters from 0 to 1")
    return share


def as_share(cell: Any) -> float | None:
    """A number from 0 to 1, as any spreadsheet writes it: `0.25`, `,25`, `2.5E-01` or `25%`."""
    text = cell_text(cell).strip()
    number = text.removesuffix("%").rstrip()
    if not _NUMBER.fullmatch(number):
        return None
    share = float(number.replace(",", ".")) / (100 if text.endswith("%") else 1)
    return share if share <= 1 else None


def _word(cell: Any) -> str:
    share = as_share(cell)
    return f"{share:.0f}" if share in (0, 1) else fold_name(cell_text(cell))


def _as_bool(word: str) -> bool | None:
    if word in CLEAN or _NEGATED.fullmatch(word):
        return False
    return True if word in TOXIC else None


def answers_in_column(table: LabelledTable, name: str) -> list[Answers]:
    """Each row's verdict, and any spans that it has."""
    if name != "label" and not table.options.label_column:
        log.info("%s: the labels are read from the column %s.", table.source, excerpt(name))
    cells = table.cells(name, table.rows)
    span_key = table.key("spans") or ""
    answers = []
    for (row, text, where), cell in zip(table.entries(), cells, strict=True):
        has_spans = cell_text(cell).strip() and row.stripped(span_key)
        raters = [trimmed(spans_in_cell(row.cells[span_key], text, where), text)] if has_spans else []
        answers.append(Answers(row, text, raters, [cell]))
    return answers


def by_majority(table: LabelledTable, answers: Sequence[Answers], name: str) -> ParsedPosts[JudgedPost]:
    """A post is toxic if half of its raters say so. One with no verdict in the column `name` is left out.

    Raises:
        InputError: No post has a verdict, or one is neither toxic nor clean.
    """
    corpus = ParsedPosts[JudgedPost]([], [], table)
    overruled = 0
    for answer in answers:
        with faults_at(table.where(answer.row)):
            verdicts = list(filter(None, map(parse_verdict, answer.votes)))
        if not verdicts:
            continue
        is_toxic = 2 * sum(toxic for toxic, _ in verdicts) >= len(verdicts)
        mentions = Counter(kind for _, kinds in verdicts for kind in dict.fromkeys(kinds))
        shares = {kind: count / len(verdicts) for kind, count in mentions.items()}
        marked = rated_post(answer.text, filter(None, answer.raters) if is_toxic else ())
        corpus.posts.append(JudgedPost(answer.text, marked.offsets, marked.raters, toxic=is_toxic, kinds=shares))
        corpus.rows.append(answer.row)
        overruled += any(answer.raters) and not is_toxic
    count = len(corpus.posts)
    if not count:
        raise InputError(f"{table.source} holds no posts with a label. Fill in the column {excerpt(name)}.")
    if count < len(answers):
        log.warning("%s: left out %d post(s) with no label, and read %d.", table.source, len(answers) - count, count)
    if overruled:
        log.warning("%s: %d clean post(s) have spans. The label counts, and not the spans.", table.source, overruled)
    return corpus


def as_judged(post: Post) -> JudgedPost:
    """A post with spans is toxic if half of its raters marked anything, even where they chose different words."""
    if isinstance(post, JudgedPost):
        return post
    marked = tuple(filter(None, post.annotations))
    if 2 * len(marked) < len(post.annotations):
        return JudgedPost(post.text, tokens=post.tokens, document=post.document, toxic=False)
    return JudgedPost(post.text, post.offsets, marked, tokens=post.tokens, document=post.document)


def with_other_columns(table: LabelledTable, corpus: ParsedPosts[Post]) -> ParsedPosts[JudgedPost]:
    """Give each post a verdict if it has none, and the language, the group and the kinds of toxicity in its row."""
    group_keys = list(map(table.key, GROUP_COLUMNS))
    language_keys = list(map(table.key, LANGUAGE_COLUMNS))
    # The other columns of a review are the file's own, and not the moderator's.
    kind_by_key = {} if table.is_review else {table.key(name): kind for name, kind in KINDS.items()}
    posts = []
    for post, row in zip(map(as_judged, corpus.posts), corpus.rows, strict=True):
        kinds = dict(post.kinds)
        for key in filter(None, kind_by_key):
            with faults_at(f"{table.where(row)}, column {excerpt(key)}"):
                share = parse_share(row.cells.get(key))
            if share is not None:
                kinds[kind_by_key[key]] = share
        group = next(filter(None, map(row.stripped, group_keys)), "")
        language = next(filter(None, map(row.stripped, language_keys)), "")
        posts.append(replace(post, group=group, language=language, kinds=kinds))
    return ParsedPosts(posts, corpus.unread, table, corpus.rows)
