"""Posts as tokens with a tag each, and the records of `tokens` and `ner_tags` that Hugging Face's datasets hold."""

import json
import logging
import re
from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise
from typing import Any, NamedTuple

from sinai_spans.corpus.labelled import UNSPACED, LabelledTable, ParsedPosts, PostRow, faults_at, list_in
from sinai_spans.errors import InputError, excerpt
from sinai_spans.spans import Annotation, LabelledSpan, Post, offsets_of
from sinai_spans.tables.columns import fold_name, post_text, text_candidates
from sinai_spans.tables.rows import BadRow, Row, Table, as_bad_row, cell_text, first_row
from sinai_spans.text.analyzer import Analyzer
from sinai_spans.text.tags import TagCodec, annotation_to_word_spans, spans_to_bio, word_spans_to_annotation
from sinai_spans.text.words import Word, spaced_words

log = logging.getLogger(__name__)
_ANALYZERS = {"regex": Analyzer("regex"), "unicode": Analyzer("unicode")}
_NUMBER = re.compile(r"-?[0-9]{1,9}(?:\.0)?")
# CoNLL-2012 writes `(PERSON*`, WebAnno `PER[1]` and R `"B-PER"`. As bare labels, they would give wrong spans.
_NO_BARE_LABEL = re.compile(r'\(\w.*\*\)*|\*\)+|\(\w+\)|.+\[[0-9]+\]|"\w.*"')

TOKEN_COLUMNS = ("tokens", "words")
TAG_COLUMNS = ("ner_tags", "tags", "labels", "upos", "pos_tags")  # the first that a file has counts


class TaggedSentence(NamedTuple):
    """A sentence's words with the name of each one's tag. `places` says where each tag is, for messages."""

    text: str
    words: Sequence[Word]
    tags: Sequence[str]
    places: Sequence[str]


def tagged_posts(sentences: Sequence[TaggedSentence]) -> list[Post]:
    """A post for each sentence of a corpus, which keeps its tokens. All of the tags together show their scheme.

    Raises:
        InputError: A tag lacks the prefix that the corpus's other tags have, or is in no scheme that is read.
    """
    codec = TagCodec(dict.fromkeys(tag for sentence in sentences for tag in sentence.tags))
    unknown = {*codec.unprefixed, *filter(_NO_BARE_LABEL.fullmatch, codec.labels)}
    posts = []
    for sentence in sentences:
        for tag, place in zip(sentence.tags, sentence.places, strict=True):
            if tag in unknown:
                raise InputError(
                    f"{place}: unknown tag {excerpt(tag)}. Write O outside spans. Inside them, write either "
                    "prefixes throughout, as in B-PER and I-PER, or only bare labels, such as PER."
                )
        spans = word_spans_to_annotation(codec.decode_names(sentence.tags), sentence.words)
        tokens = tuple(dict.fromkeys((word.start, word.end) for word in sentence.words))
        posts.append(Post(sentence.text, offsets_of(spans), (tuple(sorted(set(spans))),), tokens=tokens))
    return posts


def bio_tags(annotation: Annotation, words: Sequence[Word]) -> list[str]:
    """Each word's BIO tag. Of two spans that overlap, the earlier or outer keeps a word."""
    return spans_to_bio(annotation_to_word_spans(annotation, words), len(words))


def tokens_of(post: Post, spans: Sequence[LabelledSpan] = ()) -> list[Word]:
    """A post's own tokens. A post with none is split into words, and a word is cut where one of `spans` ends in it."""
    words = _ANALYZERS["unicode" if UNSPACED.search(post.text) else "regex"].words(post)
    if post.tokens is not None or not spans:
        return words
    edges = {edge for span in spans for edge in span[:2]}
    pieces = []
    for word in words:
        cuts = [word.start, *(at for at in range(word.start + 1, word.end) if at in edges), word.end]
        pieces += [Word(post.text[start:end], start, end) for start, end in pairwise(cuts)]
    return pieces


def text_of(words: Sequence[Word]) -> str:
    """The text that has these words at their offsets. Spaces stand for whatever lay between them."""
    ends = [0, *(word.end for word in words)]
    return "".join(" " * (word.start - end) + word.text for word, end in zip(words, ends, strict=False))


def has_own_tokens(post: Post) -> bool:
    """Whether a post's tokens are other than the words that it would be split into without them."""
    unsplit = replace(post, tokens=None)
    if post.tokens == tuple((word.start, word.end) for word in _ANALYZERS["regex"].words(unsplit)):
        return False
    return post.tokens != tuple((word.start, word.end) for word in tokens_of(unsplit, post.spans))


def is_header(names: set[str]) -> bool:
    """Beside a `text`, a column of `labels` holds doccano's spans, and a column of `spans` comes first."""
    tag_columns = set(TAG_COLUMNS) - {"labels"} if "text" in names else set(TAG_COLUMNS)
    if not names.isdisjoint({"label", "entities", "annotations"}):
        tag_columns -= {"upos", "pos_tags"}
    return "spans" not in names and not names.isdisjoint(TOKEN_COLUMNS) and not names.isdisjoint(tag_columns)


def fits(table: LabelledTable) -> bool:
    """Whether a table has a column of tokens and a column of their tags."""
    return is_header(set(map(fold_name, table.columns.values())))


def read(table: LabelledTable) -> ParsedPosts[Post]:
    """Read a post from each record. Its text is its tokens, joined by spaces."""
    token_key = table.key(*TOKEN_COLUMNS) or ""
    tag_key = _tag_key(table)
    names = _tag_names(table.table.shape.schema, tag_key)
    are_numbers = all(_NUMBER.fullmatch(cell_text(tag).strip()) for tag in table.items_in(tag_key) or ())
    sentences = []
    for row in table.rows:
        with faults_at(table.where(row)):
            tokens = _tokens_in(row, token_key)
            tags = [_tag_name(tag, names, are_numbers) for tag in list_in(row, tag_key)]
            if len(tokens) != len(tags):
                raise ValueError(f"it has {len(tokens)} token(s) and {len(tags)} tag(s). Give each token one tag")
        sentences.append(TaggedSentence(" ".join(tokens), spaced_words(tokens), tags, [table.where(row)] * len(tags)))
    unread = [key for key in table.columns if key not in (token_key, tag_key)]
    return ParsedPosts(tagged_posts(sentences), unread, table, table.rows)


def _tag_key(table: LabelledTable) -> str:
    """The column of tags that counts. Raises InputError if it marks no entities, and another column does."""
    chosen = table.key(*TAG_COLUMNS) or ""
    if fold_name(chosen) == "ner_tags":
        return chosen
    others = [key for key in table.columns if key != chosen and fold_name(key) not in (*TOKEN_COLUMNS, "chunk_tags")]
    rival = next((key for key in others if _marks_entities(table, key)), None)
    if rival and not _marks_entities(table, chosen):
        raise InputError(
            f"{table.source} has tags under {excerpt(chosen)} and under {excerpt(rival)}. "
            "Name the ones that are to be read `ner_tags`."
        )
    if rival:
        message = "%s: the tags under %s are read, and not those under %s."
        log.warning(message, table.source, excerpt(chosen), excerpt(rival))
    return chosen


def _marks_entities(table: LabelledTable, key: str) -> bool:
    tags = {*map(cell_text, table.items_in(key) or ()), *_tag_names(table.table.shape.schema, key)}
    return "O" in tags or any(tag.startswith("B-") for tag in tags)


def _tokens_in(row: Row, key: str) -> list[str]:
    tokens = list(map(post_text, list_in(row, key)))
    if "" in tokens:
        raise ValueError(f"token {tokens.index('') + 1} is empty. Remove it and its tag")
    return tokens


def with_texts(table: Table) -> Table:
    """Give records that have tokens and no text a column `text`. Any other table stays as it is."""
    columns, first = first_row(table)
    key = next((key for key, name in columns.items() if fold_name(name) in TOKEN_COLUMNS), None)
    if not (first and key and cell_text(first.cells[key]).startswith("[")):
        return table
    if text_candidates(columns, first.cells, None, table.source):
        return table

    def with_text(row: Row | BadRow) -> Row | BadRow:
        if isinstance(row, BadRow):
            return row
        try:
            tokens = _tokens_in(row, key)
        except ValueError as error:
            return as_bad_row(row, str(error))
        post = Post(" ".join(tokens), tokens=tuple((word.start, word.end) for word in spaced_words(tokens)))
        return PostRow(row.number, row.line, row.cells | {"text": post.text}, row.size, row.skipped, post=post)

    shape = replace(table.shape, columns=table.shape.columns and columns | {"text": "text"})
    if shape.schema:
        import pyarrow as pa

        shape = replace(shape, schema=shape.schema.append(pa.field("text", pa.string())))
    return replace(table, shape=shape, rows=map(with_text, table.rows))


def _tag_names(schema: Any, key: str) -> list[str]:
    """`datasets` numbers the tags, and keeps their names in the Arrow schema, which a Parquet file holds too."""
    metadata = getattr(schema, "metadata", None) or {}
    try:
        feature = json.loads(metadata[b"huggingface"])["info"]["features"][key]
        return list((feature[0] if isinstance(feature, list) else feature["feature"])["names"])
    except (LookupError, TypeError, ValueError):
        return []


def _tag_name(tag: Any, names: Sequence[str], are_numbers: bool) -> str:
    if are_numbers:
        tag = int(float(tag))
    if type(tag) is not int:
        return cell_text(tag).strip()
    if not names:
        raise ValueError(
            "its tags are numbers, and their names are not stored with them. Save the dataset with `to_parquet`, "
            "which keeps the names, or write tags such as B-PER"
        )
    if not 0 <= tag < len(names):
        raise ValueError(f"the tag {tag} has no name. The {len(names)} names are numbered from 0")
    return names[tag]
