"""Checking a corpus for what could mislead a tagger, and converting it with an account of what the target loses."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations
from pathlib import Path
from typing import IO, Literal, cast, get_args

from sinai_spans.corpus import conll
from sinai_spans.corpus.annotation_tools import doccano_records, label_studio_records
from sinai_spans.corpus.labelled import ParsedPosts, Unit, document_cell, is_inside_word, trimmed
from sinai_spans.corpus.reading import stray_offsets
from sinai_spans.corpus.tokens import text_of
from sinai_spans.errors import InputError
from sinai_spans.spans import DEFAULT_LABEL, Post, offsets_of, offsets_to_ranges
from sinai_spans.tables.columns import listing
from sinai_spans.tables.rows import FORMATS, SUFFIXES, Cells, Shape, suffix_of
from sinai_spans.tables.writing import open_output, text_writer, write_table
from sinai_spans.text.tags import overlapped_spans, spans_to_bio, word_spans_to_annotation
from sinai_spans.text.words import fold, is_blank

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
    if target == "tokens" and output and SUFFIXES.get(suffix_of(output.name), "jsonl") not in ("jsonl", "json"):
        raise InputError("The format tokens is JSON Lines. End the name of the file in .jsonl.")
    posts = corpus.posts
    unread = [name for name in corpus.unread if name != "document" or target == "semeval"]
    losses = [f"The columns {listing(unread)} are not carried over."] if unread else []
    stray = sum(bool(stray_offsets(post)) for post in posts)
    if stray and target in ("conll", "tokens", "doccano", "label-studio"):
        losses.append(f"{stray} post(s) have offsets outside their text, which {target} cannot hold.")
        posts = list(map(_without_stray_offsets, posts))
    labels = labels or target == "tokens" or bool(_named_labels(posts))
    form = _TABLE_FORMATS.get(target, target)
    with open_output(output, form) as file:
        if target == "conll":
            text_writer(file)(conll.render(posts, labels=labels))
        else:
            _write_records(file, form, _records(posts, target, unit))
    return [*losses, *_losses(posts, target, labels=labels)]


def _without_stray_offsets(post: Post) -> Post:
    stray = stray_offsets(post)
    return Post(post.text, post.offsets - set(stray), document=post.document) if stray else post


def _write_records(file: IO[bytes], form: str, records: Iterable[Cells]) -> None:
    rows = list(records)
    why_unwritable = FORMATS[form].why_unwritable
    for number, row in enumerate(rows, 1):
        cause = why_unwritable(row.values()) if why_unwritable else ""
        if cause:
            raise InputError(f"Row {number}: {cause}.")
    write_table(file, form, Shape({key: key for key in rows[0]}), ((row, {}) for row in rows))


def _records(posts: Sequence[Post], target: Target, unit: Unit | None) -> Iterator[Cells]:
    if target == "doccano":
        return doccano_records(posts, unit)
    if target == "label-studio":
        return label_studio_records(posts)
    return map(_token_record, posts) if target == "tokens" else _offset_records(posts, is_semeval=target == "semeval")


def _token_record(post: Post) -> Cells:
    words, spans = conll.tagged_words(post, labels=True)
    tokens = [word.text for word in words]
    return {"tokens": tokens, "ner_tags": spans_to_bio(spans, len(words))} | document_cell(post.document)


def _offset_records(posts: Sequence[Post], *, is_semeval: bool) -> Iterator[Cells]:
    """The task's form has only `spans` and `text`. Any other table also has the documents, and a row for each rater."""
    is_rated = not is_semeval and any(len(post.raters) > 1 for post in posts)
    has_documents = not is_semeval and any(post.document for post in posts)
    for number, post in enumerate(posts, 1):
        cells = {"text": post.text, "document": post.document} if has_documents else {"text": post.text}
        if not is_rated:
            yield {"spans": sorted(post.offsets), **cells}
            continue
        for rater, annotation in enumerate(post.annotations, 1):
            yield {"spans": sorted(offsets_of(annotation)), **cells, "post": number, "rater": rater}


def _named_labels(posts: Sequence[Post]) -> list[str]:
    """The labels other than `toxic` that any rater has used."""
    labels = {span.label for post in posts for annotation in post.raters for span in annotation}
    return sorted(label for label in labels if label.lower() != DEFAULT_LABEL)


def _losses(posts: Sequence[Post], target: Target, *, labels: bool) -> Iterator[str]:
    """Say what the posts lose in a format. `labels` is whether one that tags words keeps each span's label."""
    tags_words = target in ("conll", "tokens")
    if tags_words:
        yield from _losses_of_words(posts, target, labels=labels)
    elif any(post.tokens is not None for post in posts):
        yield f"{target} cannot hold the corpus's tokens, so a model will split the texts in its own way."
    if target in ("doccano", "label-studio"):
        padded = sum(any(trimmed(spans, post.text) != spans for spans in post.annotations) for post in posts)
        if padded:
            yield f"{padded} post(s) have a span with white space at its edge, which is left out when it is read."
        return
    if not tags_words and _named_labels(posts):
        yield f"{target} cannot hold the labels {listing(_named_labels(posts))}. doccano and label-studio can."
    rated = sum(len(post.raters) > 1 for post in posts)
    if rated and (tags_words or target == "semeval"):
        yield f"{target} cannot hold several raters, so {rated} post(s) keep only the spans that half of theirs chose."
    merged = sum(len(offsets_to_ranges(offsets_of(spans))) < len(spans) for post in posts for spans in post.raters)
    if merged and not (tags_words and labels):
        yield f"{target} cannot keep apart spans that touch or overlap. They are merged in {merged} annotation(s)."


def _losses_of_words(posts: Sequence[Post], target: Target, *, labels: bool) -> Iterator[str]:
    respaced = moved = fewer = 0
    for post in posts:
        words, word_spans = conll.tagged_words(post, labels=labels)
        spans = trimmed(word_spans_to_annotation(word_spans, words), post.text)
        words = [word for word in words if target == "tokens" or not is_blank(word.text)]
        respaced += post.text != (text_of(words) if target == "conll" else " ".join(word.text for word in words))
        moved += offsets_of(spans) != post.offsets
        fewer += labels and len(spans) < len(post.spans)
    if respaced:
        outcome = "lose line breaks or other white space" if target == "conll" else "get other offsets"
        yield f"{target} holds only words, so {respaced} post(s) {outcome}."
    if moved:
        yield f"{target} marks whole words, so the spans of {moved} post(s) move to the edges of words."
    if fewer:
        yield f"{target} gives each word one tag, so {fewer} post(s) lose a span that overlaps another or has no word."
