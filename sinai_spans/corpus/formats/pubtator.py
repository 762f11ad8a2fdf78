"""PubTator's files: for each article `ID|t|title`, `ID|a|abstract`, and then a line with tabs for each mention."""

import re
from typing import NamedTuple

from sinai_spans.corpus.formats.labelled import Corpus, LabelledTable, ReadOptions
from sinai_spans.corpus.formats.standoff import Mention, document_post, fitting_text
from sinai_spans.errors import InputError, excerpt
from sinai_spans.spans import LabelledSpan, Post

_PASSAGE = re.compile(r"([^\s|]+)\|([ta])\|(.*)", re.DOTALL)
_MENTION = re.compile(r"(\S+)\t([0-9]{1,12})\t([0-9]{1,12})\t([^\t]*)\t([^\t]+)(?:\t.*)?")
_RELATION = re.compile(r"\S+\t[^\W\d][^\t]*\t.+")


class _Article(NamedTuple):
    id: str
    where: str
    passages: list[str]
    mentions: list[Mention]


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
        part = passage or mention
        if passage and passage[2] == "t":
            articles.append(_Article(passage[1], where, [passage[3]], []))
        elif part and part[1] != articles[-1].id:
            title = excerpt(articles[-1].id)
            raise InputError(f"{where}: this line of article {excerpt(part[1])} stands under the title of {title}.")
        elif passage:
            articles[-1].passages.append(passage[3])
        elif mention:
            span = LabelledSpan(int(mention[2]), int(mention[3]), mention[5].strip())
            articles[-1].mentions.append(Mention(where, [span], mention[4]))
        elif line.strip() and not _RELATION.fullmatch(line):
            raise InputError(
                f"{where}: {excerpt(line)} is not one of PubTator's lines. A mention has an id, a start, an end, its "
                "text and its label, with tabs between them."
            )
    return LabelledTable.of_posts(list(map(_post, articles)), table.source).ready_corpus()


def _post(article: _Article) -> Post:
    """The offsets may or may not count the spaces at the end of a title's line, so the quoted texts decide."""
    readings = [" ".join(map(str.rstrip, article.passages)), " ".join(article.passages)]
    text = fitting_text(readings, article.mentions, "Offsets count through the title, one space and the abstract.")
    return document_post(text, [mention.pieces[0] for mention in article.mentions], article.id, article.where)
