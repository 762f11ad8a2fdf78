"""Posts as tokens with a tag each, and the records of `tokens` and `ner_tags` that Hugging Face's datasets hold."""

import json
import re
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import IO, Any, NamedTuple

from sinai_spans.corpus.labelled import Corpus, LabelledTable, ReadOptions, WriteOptions, document_cell, faults_at
from sinai_spans.corpus.spans import lost_raters
from sinai_spans.errors import InputError, excerpt
from sinai_spans.spans import Annotation, LabelledSpan, Post, offsets_of
from sinai_spans.tables.columns import fold_name, post_text
from sinai_spans.tables.json import parse_json
from sinai_spans.tables.rows import Shape, cell_text
from sinai_spans.tables.writing import write_table
from sinai_spans.text.analyzer import Analyzer
from sinai_spans.text.tags import TagCodec, annotation_to_word_spans, spans_to_bio, word_spans_to_annotation
from sinai_spans.text.words import Word, spaced_words

# Thai, Lao, Burmese, Khmer, Japanese and Chinese, which put no spaces between words.
_UNSPACED = re.compile("[\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff]")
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
    words = Analyzer("unicode" if _UNSPACED.search(post.text) else "regex").words(post)
    if post.tokens is not None or not spans:
        return words
    edges = {edge for span in spans for edge in span[:2]}
    pieces = []
    for word in words:
        cuts = [word.start, *(at for at in range(word.start + 1, word.end) if at in edges), word.end]
        pieces += [Word(post.text[start:end], start, end) for start, end in pairwise(cuts)]
    return pieces


def is_inside_word(text: str, offset: int) -> bool:
    """Whether an offset cuts a word. In a script that is written without spaces, a word may end anywhere."""
    pair = text[offset - 1 : offset + 1] if 0 < offset < len(text) else ""
    return pair.isalnum() and not _UNSPACED.search(pair)


def is_header(names: set[str]) -> bool:
    """Beside a `text`, a column of `labels` holds doccano's spans, and a column of `spans` comes first."""
    tag_columns = set(TAG_COLUMNS) - {"labels"} if "text" in names else set(TAG_COLUMNS)
    if not names.isdisjoint({"label", "entities", "annotations"}):
        tag_columns -= {"upos", "pos_tags"}
    return "spans" not in names and not names.isdisjoint(TOKEN_COLUMNS) and not names.isdisjoint(tag_columns)


def fits(table: LabelledTable) -> bool:
    """Whether a table has a column of tokens and a column of their tags."""
    return is_header(set(map(fold_name, table.columns.values())))


def read(table: LabelledTable, options: ReadOptions) -> Corpus[Post]:
    """Read a post from each record. Its text is its tokens, joined by spaces."""
    token_key = next(filter(None, map(table.key, TOKEN_COLUMNS)))
    tag_key = next(filter(None, map(table.key, TAG_COLUMNS)))
    names = _tag_names(table.table.shape.schema, tag_key)
    sentences = []
    for row in table.rows:
        with faults_at(table.where(row)):
            tokens = list(map(post_text, _as_list(row.cells.get(token_key), token_key)))
            tags = [_tag_name(tag, names) for tag in _as_list(row.cells.get(tag_key), tag_key)]
            if len(tokens) != len(tags):
                raise ValueError(f"it has {len(tokens)} token(s) and {len(tags)} tag(s). Give each token one tag")
            if "" in tokens:
                raise ValueError(f"token {tokens.index('') + 1} is empty. Remove it and its tag")
        sentences.append(TaggedSentence(" ".join(tokens), spaced_words(tokens), tags, [table.where(row)] * len(tags)))
    unread = [key for key in table.columns if key not in (token_key, tag_key)]
    return Corpus(tagged_posts(sentences), unread, table, table.rows)


def write(file: IO[bytes], posts: Sequence[Post], options: WriteOptions) -> Iterator[str]:
    """Write each post's `tokens` and `ner_tags`, and yield a sentence for each kind of thing that is lost."""
    records = []
    respaced = 0
    changed = 0
    for post in posts:
        words = tokens_of(post, post.spans)
        tokens = [word.text for word in words]
        records.append({"tokens": tokens, "ner_tags": bio_tags(post.spans, words)} | document_cell(post))
        respaced += " ".join(tokens) != post.text
        changed += word_spans_to_annotation(annotation_to_word_spans(post.spans, words), words) != post.spans
    write_table(file, options.table_format, Shape(None), ((record, {}) for record in records))
    if respaced:
        yield f"tokens holds no white space, so the offsets of {respaced} post(s) change when they are read."
    if changed:
        yield f"tokens gives each token one tag, so {changed} post(s) lose a span that overlaps another, or its edge."
    yield from lost_raters(posts, "tokens")


def _as_list(cell: Any, key: str) -> list[Any]:
    value = parse_json(cell) if isinstance(cell, str) and cell.startswith("[") else cell
    if not isinstance(value, list):
        raise ValueError(f"its {excerpt(key)} is not a list, but {excerpt(cell_text(cell))}")
    return value


def _tag_names(schema: Any, key: str) -> list[str]:
    """`datasets` numbers the tags, and keeps their names in the Arrow schema, which a Parquet file holds too."""
    metadata = getattr(schema, "metadata", None) or {}
    try:
        feature = json.loads(metadata[b"huggingface"])["info"]["features"][key]
        return list((feature[0] if isinstance(feature, list) else feature["feature"])["names"])
    except (LookupError, TypeError, ValueError):
        return []


def _tag_name(tag: Any, names: Sequence[str]) -> str:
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
