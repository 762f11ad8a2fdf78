"""Labelled posts from one format to another, with an account of what the target cannot hold."""

from pathlib import Path
from typing import Literal, cast

from sinai_spans.corpus.formats.labelled import Corpus, Unit, WriteOptions
from sinai_spans.corpus.formats.posts import stray_offsets
from sinai_spans.corpus.formats.registry import WRITERS
from sinai_spans.corpus.formats.span_cells import trimmed
from sinai_spans.errors import InputError
from sinai_spans.spans import Post
from sinai_spans.tables.columns import listing
from sinai_spans.tables.registry import SUFFIXES, suffix_of
from sinai_spans.tables.writing import open_output

Target = Literal["semeval", "conll", "doccano", "label-studio", "csv", "tsv", "xlsx", "parquet"]
_TABLE_FORMATS = {"semeval": "csv", "doccano": "jsonl", "label-studio": "json"}  # the others have their own name
_TARGETS: dict[str, Target] = {"jsonl": "doccano", "json": "label-studio"}


def target_of(output: Path | None) -> Target:
    """The target that goes with an output's name. Raises InputError if none does."""
    suffix = suffix_of(output.name) if output else ""
    form = SUFFIXES.get(suffix)
    if form is None or (form == "conll" and suffix != ".conll"):
        raise InputError("Name a target with --format, or an --output that ends in .csv, .conll, .jsonl or .json.")
    return _TARGETS.get(form, cast(Target, form))


def convert_corpus(
    corpus: Corpus[Post], output: Path | None, target: Target, *, labels: bool = False, unit: Unit | None = None
) -> list[str]:
    """Write a corpus, and give a sentence for each kind of thing that is lost.

    Args:
        corpus: What is to be written.
        output: The file, or None for stdout.
        target: The format. One with no writer of its own is a table with lists of offsets.
        labels: Whether CoNLL keeps each span's label. Otherwise it calls every span `Toxic`.
        unit: What doccano's offsets count.
    """
    if unit and target != "doccano":
        raise InputError(f"--output-offsets is for doccano's format. {target} always counts code points.")
    posts = corpus.posts
    losses = [f"The columns {listing(corpus.unread)} are not carried over."] if corpus.unread else []
    stray = sum(bool(stray_offsets(post)) for post in posts)
    if stray and target in WRITERS:
        losses.append(f"{stray} post(s) have offsets outside their text, which {target} cannot hold.")
        posts = list(map(_without_stray_offsets, posts))
    padded = sum(any(trimmed(spans, post.text) != spans for spans in post.annotations) for post in posts)
    if padded and target in ("doccano", "label-studio"):
        losses.append(f"{padded} post(s) have a span with white space at its edge, which is left out when it is read.")
    if target != "conll" and any(post.tokens is not None for post in posts):
        losses.append(f"{target} cannot hold the corpus's tokens, so a model will split the texts in its own way.")
    options = WriteOptions(target, _TABLE_FORMATS.get(target, target), labels, unit)
    write = WRITERS.get(target, WRITERS["spans"])
    with open_output(output, options.table_format) as file:
        losses.extend(write(file, posts, options))
    return losses


def _without_stray_offsets(post: Post) -> Post:
    stray = stray_offsets(post)
    return Post(post.text, post.offsets - set(stray)) if stray else post
