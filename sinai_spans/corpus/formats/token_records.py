"""Records with a list of `tokens` and a list of `ner_tags`, as Hugging Face's datasets hold them."""

import json
from collections.abc import Sequence
from typing import Any

from sinai_spans.corpus.formats.labelled import Corpus, LabelledTable, ReadOptions
from sinai_spans.corpus.formats.span_cells import faults_at
from sinai_spans.corpus.formats.token_tags import TaggedSentence, tagged_posts
from sinai_spans.errors import excerpt
from sinai_spans.spans import Post
from sinai_spans.tables import json_records
from sinai_spans.tables.columns import fold_name, post_text
from sinai_spans.tables.rows import cell_text
from sinai_spans.text.tokens import spaced_words

TOKEN_COLUMNS = ("tokens", "words")
TAG_COLUMNS = ("ner_tags", "tags", "labels", "upos", "pos_tags")  # the first that a file has counts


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


def _as_list(cell: Any, key: str) -> list[Any]:
    value = json_records.parse(cell) if isinstance(cell, str) and cell.startswith("[") else cell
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
