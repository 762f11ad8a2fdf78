"""Records with a list of `tokens` and a list of `ner_tags`, as Hugging Face's datasets hold them."""

import json
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from sinai_spans.corpus.formats.token_tags import TaggedSentence, spaced_words, tagged_posts, text_of
from sinai_spans.errors import InputError, excerpt
from sinai_spans.spans import Post
from sinai_spans.tables import json_records
from sinai_spans.tables.columns import find_column, post_text
from sinai_spans.tables.rows import Table, cell_text

TOKEN_COLUMNS = ("tokens", "words")
TAG_COLUMNS = ("ner_tags", "tags", "labels")


def is_header(names: set[str]) -> bool:
    """Beside a `text`, a column of `labels` holds doccano's spans, and a column of `spans` comes first."""
    tag_columns = TAG_COLUMNS[:-1] if "text" in names else TAG_COLUMNS
    return "spans" not in names and not names.isdisjoint(TOKEN_COLUMNS) and not names.isdisjoint(tag_columns)


def read(table: Table, columns: Mapping[str, str]) -> tuple[list[Post], list[str]]:
    """The posts, and the keys of the two columns that they came from."""
    keys = [
        next(key for name in names if (key := find_column(columns, name, table.source)))
        for names in (TOKEN_COLUMNS, TAG_COLUMNS)
    ]
    return tagged_posts(list(_sentences(table, *keys))), keys


def _sentences(table: Table, token_key: str, tag_key: str) -> Iterator[TaggedSentence]:
    names = _tag_names(table.shape.schema, tag_key)
    for row in table.good_rows():
        try:
            tokens, tags = (_as_list(row.cells.get(key), key) for key in (token_key, tag_key))
            if len(tokens) != len(tags):
                raise ValueError(f"it has {len(tokens)} token(s) and {len(tags)} tag(s). Give each token one tag")
            words = spaced_words(list(map(post_text, tokens)))
            if empty := [number for number, word in enumerate(words, 1) if not word.text]:
                raise ValueError(f"token {empty[0]} is empty. Remove it and its tag")
            tag_names = [_tag_name(tag, names) for tag in tags]
            yield TaggedSentence(text_of(words), words, tag_names, [table.where(row)] * len(words))
        except ValueError as error:
            raise InputError(f"{table.where(row)}: {error}.") from None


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
