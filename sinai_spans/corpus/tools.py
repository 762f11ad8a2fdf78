"""Checking a corpus for what could mislead a tagger, and converting it with an account of what the target loses."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations
from pathlib import Path
from typing import Literal, cast, get_args

from sinai_spans.corpus.labelled import ParsedPosts, Unit, WriteOptions, is_inside_word, trimmed
from sinai_spans.corpus.reading import WRITERS, stray_offsets
from sinai_spans.corpus.spans import named_labels
from sinai_spans.errors import InputError
from sinai_spans.spans import Post
from sinai_spans.tables.columns import listing
from sinai_spans.tables.rows import SUFFIXES, suffix_of
from sinai_spans.tables.writing import open_output
from sinai_spans.text.tags import overlapped_spans
from sinai_spans.text.words import fold

Target = Literal["semeval", "conll", "doccano", "label-studio", "tokens", "csv", "tsv", "xlsx", "parquet"]
# The other targets are kinds of file themselves.
_TABLE_FORMATS = {"semeval": "csv", "doccano": "jsonl", "label-studio": "json", "tokens": "jsonl"}
_TARGETS: dict[str, Target] = {"jsonl": "doccano", "json": "label-studio"}


@dataclass(frozen=True)
class FileCheck:
    file: str
    posts: int
    posts_without_spans: int
    spans: int
    toxic_share: float
    repeated_texts: int
    spans_cutting_a_word: int
    rows_cutting_a_word: list[int]
    offsets_out_of_range: int
    rows_out_of_range: list[int]
    labels: dict[str, int]  # the gold spans under each
    overlapping_spans: int  # that lie inside or overlap an earlier one
    documents: int  # 0 in a corpus that marks none


@dataclass(frozen=True)
class Overlap:
    files: tuple[str, str]
    identical: int
    ignoring_case_and_spacing: int


def check_file(name: str, posts: Sequence[Post]) -> FileCheck:
    """Count what a corpus holds. The rows that it lists count its posts from 1."""
    stray = [len(stray_offsets(post)) for post in posts]
    spans = [post.spans for post in posts]
    cutting = [
        sum(is_inside_word(post.text, start) or is_inside_word(post.text, end) for start, end, _ in post_spans)
        for post, post_spans in zip(posts, spans, strict=True)
    ]
    toxic = sum(len(post.offsets) for post in posts) - sum(stray)
    return FileCheck(
        file=name,
        posts=len(posts),
        posts_without_spans=sum(not post.offsets for post in posts),
        spans=sum(map(len, spans)),
        toxic_share=toxic / max(1, sum(len(post.text) for post in posts)),
        repeated_texts=len(posts) - len({post.text for post in posts}),
        spans_cutting_a_word=sum(cutting),
        rows_cutting_a_word=[row for row, count in enumerate(cutting, 1) if count],
        offsets_out_of_range=sum(stray),
        rows_out_of_range=[row for row, count in enumerate(stray, 1) if count],
        labels=dict(Counter(span.label for post in posts for span in post.spans).most_common()),
        overlapping_spans=sum(len(overlapped_spans(post_spans)) for post_spans in spans),
        documents=len({post.document for post in posts} - {""}),
    )


def overlaps(corpora: Mapping[str, Sequence[Post]]) -> list[Overlap]:
    """Count the texts that each pair of corpora shares."""
    texts = {name: {post.text for post in posts} for name, posts in corpora.items()}
    folded = {name: set(map(fold, texts[name])) for name in corpora}
    return [
        Overlap((one, other), len(texts[one] & texts[other]), len(folded[one] & folded[other]))
        for one, other in combinations(corpora, 2)
    ]


def target_of(output: Path | None) -> Target:
    """The target that goes with an output's name. Raises InputError if none does."""
    suffix = suffix_of(output.name) if output else ""
    form = SUFFIXES.get(suffix)
    if form is None or (form == "conll" and suffix != ".conll"):
        raise InputError("Name a target with --format, or an --output that ends in .csv, .conll, .jsonl or .json.")
    return _TARGETS.get(form, cast(Target, form))


def convert_corpus(
    corpus: ParsedPosts[Post], output: Path | None, target: Target, *, labels: bool = False, unit: Unit | None = None
) -> list[str]:
    """Write a corpus, and give a sentence for each kind of thing that is lost.

    Args:
        corpus: What is to be written.
        output: The file, or None for stdout.
        target: The format. One with no writer of its own is a table with lists of offsets.
        labels: Whether CoNLL keeps the exact edges of toxic spans, as it does those of a corpus with other labels.
        unit: What doccano's offsets count.
    """
    if target not in get_args(Target):
        raise InputError(f"Unknown format {target!r}. Use one of: {', '.join(get_args(Target))}.")
    if corpus.is_judged:
        raise InputError("The corpus is empty, or its posts are judged as a whole. These formats hold only spans.")
    if unit and target != "doccano":
        raise InputError(f"--output-offsets is for doccano's format. {target} always counts code points.")
    posts = corpus.posts
    unread = [name for name in corpus.unread if name != "document" or target == "semeval"]
    losses = [f"The columns {listing(unread)} are not carried over."] if unread else []
    stray = sum(bool(stray_offsets(post)) for post in posts)
    if stray and target in WRITERS:
        losses.append(f"{stray} post(s) have offsets outside their text, which {target} cannot hold.")
        posts = list(map(_without_stray_offsets, posts))
    padded = sum(any(trimmed(spans, post.text) != spans for spans in post.annotations) for post in posts)
    if padded and target in ("doccano", "label-studio"):
        losses.append(f"{padded} post(s) have a span with white space at its edge, which is left out when it is read.")
    if target not in ("conll", "tokens") and any(post.tokens is not None for post in posts):
        losses.append(f"{target} cannot hold the corpus's tokens, so a model will split the texts in its own way.")
    if target == "tokens" and output and SUFFIXES.get(suffix_of(output.name), "jsonl") not in ("jsonl", "json"):
        raise InputError("The format tokens is JSON Lines. End the name of the file in .jsonl.")
    options = WriteOptions(target, _TABLE_FORMATS.get(target, target), labels or bool(named_labels(posts)), unit)
    write = WRITERS.get(target, WRITERS["spans"])
    with open_output(output, options.table_format) as file:
        losses.extend(write(file, posts, options))
    return losses


def _without_stray_offsets(post: Post) -> Post:
    stray = stray_offsets(post)
    return Post(post.text, post.offsets - set(stray), document=post.document) if stray else post
