"""PubTator's files: for each article `ID|t|title`, `ID|a|abstract`, and then a line with tabs for each mention."""

import re
from dataclasses import dataclass, field

from sinai_spans.corpus.formats.labelled import Corpus, LabelledTable, ReadOptions, document_post
from sinai_spans.errors import InputError, excerpt
from sinai_spans.spans import LabelledSpan, Post

_PASSAGE = re.compile(r"([^\s|]+)\|([ta])\|(.*)", re.DOTALL)
_MENTION = re.compile(r"(\S+)\t([0-9]{1,12})\t([0-9]{1,12})\t([^\t]*)\t([^\t]+)(?:\t.*)?")
_RELATION = re.compile(r"\S+\t[^\W\d][^\t]*\t.+")


@dataclass
class _Article:
    id: str
    text: str
    where: str
    spans: list[LabelledSpan] = field(default_factory=list)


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
            articles.append(_Article(passage[1], passage[3], where))
        elif passage:
            _require_id(articles[-1], passage[1], where)
            articles[-1].text += " " + passage[3]
        elif mention:
            _require_id(articles[-1], mention[1], where)
            articles[-1].spans.append(_span(mention, articles[-1].text, where))
        elif line.strip() and not _RELATION.fullmatch(line):
            raise InputError(
                f"{where}: {excerpt(line)} is not one of PubTator's lines. A mention has an id, a start, an end, its "
                "text and its label, with tabs between them."
            )
    posts = [document_post(article.text, article.spans, article.id, article.where) for article in articles]
    return LabelledTable.of_posts(posts, table.source).ready_corpus()


def _require_id(article: _Article, id_: str, where: str) -> None:
    if id_ != article.id:
        raise InputError(
            f"{where}: this line of article {excerpt(id_)} stands under the title of {excerpt(article.id)}."
        )


def _span(mention: re.Match[str], text: str, where: str) -> LabelledSpan:
    span = LabelledSpan(int(mention[2]), int(mention[3]), mention[5].strip())
    covered = text[span.start : span.end]
    # Published corpora sometimes leave quotation marks out of the quoted text.
    if not span.start <= span.end <= len(text) or _without_quotes(covered) != _without_quotes(mention[4]):
        raise InputError(
            f"{where}: the span from {span.start} to {span.end} holds {excerpt(covered)}, not {excerpt(mention[4])}. "
            "Offsets count through the title, one space and the abstract."
        )
    return span


def _without_quotes(text: str) -> list[str]:
    return text.replace('"', " ").split()
