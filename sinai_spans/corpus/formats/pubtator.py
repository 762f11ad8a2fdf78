"""PubTator's files: for each article `ID|t|title`, `ID|a|abstract`, and then a line with tabs for each mention."""

import re
from dataclasses import dataclass, field
from typing import NamedTuple

from sinai_spans.corpus.formats.labelled import Corpus, LabelledTable, ReadOptions, document_post
from sinai_spans.errors import InputError, excerpt
from sinai_spans.spans import LabelledSpan, Post

_PASSAGE = re.compile(r"([^\s|]+)\|([ta])\|(.*)", re.DOTALL)
_MENTION = re.compile(r"(\S+)\t([0-9]{1,12})\t([0-9]{1,12})\t([^\t]*)\t([^\t]+)(?:\t.*)?")
_RELATION = re.compile(r"\S+\t[^\W\d][^\t]*\t.+")


class _Mention(NamedTuple):
    span: LabelledSpan
    quoted: str
    where: str


@dataclass
class _Article:
    id: str
    where: str
    passages: list[str]
    mentions: list[_Mention] = field(default_factory=list)


def fits(table: LabelledTable) -> bool:
    """Whether a file of lines begins with a title."""
    if table.table.form != "lines":
        return False
    first = next((row.cells["text"] for row in table.rows if row.cells["text"].strip()), "")
    passage = _PASSAGE.fullmatch(first)
    return passage is not None and passage[2] == "t"


def read(table: LabelledTable, options: ReadOptions) -> Corpus[Post]:
    """Read each article as one post: its title, a space and its abstract. Relations are passed over.

    Raises:
        InputError: A line is not PubTator's, or a mention does not hold the text that it quotes.
    """
    articles: list[_Article] = []
    for row in table.rows:
        line = row.cells["text"]
        where = f"{table.source}, line {row.line}"
        passage = _PASSAGE.fullmatch(line)
        mention = _MENTION.fullmatch(line.rstrip())
        if passage and passage[2] == "t":
            articles.append(_Article(passage[1], where, [passage[3]]))
        elif passage:
            _require_id(articles[-1], passage[1], where)
            articles[-1].passages.append(passage[3])
        elif mention:
            _require_id(articles[-1], mention[1], where)
            span = LabelledSpan(int(mention[2]), int(mention[3]), mention[5].strip())
            articles[-1].mentions.append(_Mention(span, mention[4], where))
        elif line.strip() and not _RELATION.fullmatch(line):
            raise InputError(
                f"{where}: {excerpt(line)} is not one of PubTator's lines. A mention has an id, a start, an end, its "
                "text and its label, with tabs between them."
            )
    return LabelledTable.of_posts(list(map(_post, articles)), table.source).ready_corpus()


def _require_id(article: _Article, id_: str, where: str) -> None:
    if id_ != article.id:
        raise InputError(
            f"{where}: this line of article {excerpt(id_)} stands under the title of {excerpt(article.id)}."
        )


def _post(article: _Article) -> Post:
    """The offsets may or may not count the spaces at the end of a title's line, so the quoted texts decide."""
    as_typed = " ".join(article.passages)
    for text in (" ".join(passage.rstrip() for passage in article.passages), as_typed):
        if all(_holds(text, mention) for mention in article.mentions):
            return document_post(text, [mention.span for mention in article.mentions], article.id, article.where)
    span, quoted, where = next(mention for mention in article.mentions if not _holds(as_typed, mention))
    raise InputError(
        f"{where}: the span from {span.start} to {span.end} holds {excerpt(as_typed[span.start : span.end])}, not "
        f"{excerpt(quoted)}. Offsets count through the title, one space and the abstract."
    )


def _holds(text: str, mention: _Mention) -> bool:
    """A quoted text may have spaces in place of quotation marks."""
    start, end, _ = mention.span
    covered = text[start:end].replace('"', " ")
    return start <= end <= len(text) and covered.split() == mention.quoted.replace('"', " ").split()
