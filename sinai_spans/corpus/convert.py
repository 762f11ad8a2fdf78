"""Labelled posts from one format to another, with an account of what the target cannot hold."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Literal, cast

from sinai_spans.corpus.formats import conll, doccano, label_studio
from sinai_spans.corpus.formats.posts import Corpus, stray_offsets
from sinai_spans.errors import InputError
from sinai_spans.spans import DEFAULT_LABEL, Annotation, Offsets, Post, offsets_to_ranges
from sinai_spans.tables.columns import listing
from sinai_spans.tables.reading import SUFFIXES, suffix_of
from sinai_spans.tables.rows import Cells, Shape
from sinai_spans.tables.writing import open_output, text_writer, write_table

Target = Literal["semeval", "conll", "doccano", "label-studio", "csv", "tsv", "xlsx", "parquet"]
_BY_FORM: dict[str | None, Target] = {"jsonl": "doccano", "json": "label-studio"}


def target_of(output: Path | None) -> Target:
    form = SUFFIXES.get(suffix_of(output.name)) if output else None
    if form is None:
        raise InputError("Name a target with --format, or an --output that ends in .csv, .conll, .jsonl or .json.")
    return _BY_FORM.get(form, cast(Target, form))


def convert_corpus(
    corpus: Corpus[Post], output: Path | None, target: Target, *, labels: bool = False, unit: doccano.Unit | None = None
) -> list[str]:
    """Write the posts, and give a sentence for each kind of thing that is lost.

    `labels` is for CoNLL, which otherwise calls every span `Toxic`. `unit` is what doccano's offsets count.
    """
    if unit and target != "doccano":
        raise InputError(f"--output-offsets is for doccano's format. {target} always counts code points.")
    posts = corpus.posts
    losses = [f"The columns {listing(corpus.unread)} are not carried over."] if corpus.unread else []
    if target in ("conll", "doccano", "label-studio") and (stray := sum(bool(stray_offsets(post)) for post in posts)):
        losses.append(f"{stray} post(s) have offsets outside their text, which {target} cannot hold.")
        posts = [post if not (out := stray_offsets(post)) else Post(post.text, post.offsets - {*out}) for post in posts]
    form = {"semeval": "csv", "doccano": "jsonl", "label-studio": "json"}.get(target, target)
    with open_output(output, form) as file:
        if target == "conll":
            text_writer(file)(content := conll.render(posts, labels=labels))
            losses += _conll_losses(posts, content, labels=labels)
        elif target in ("doccano", "label-studio"):
            records = doccano.records(posts, unit) if target == "doccano" else label_studio.records(posts)
            write_table(file, form, Shape(None), ((record, {}) for record in records))
            if target == "doccano" and doccano.would_be_misread(posts, unit or "code-points"):
                losses.append(
                    f"The spans do not show their unit. Read the file with --input-offsets {unit or 'code-points'}."
                )
            return losses
        else:
            rated = target != "semeval" and any(len(post.raters) > 1 for post in posts)
            rows = list(_offset_rows(posts, rated=rated))
            if target == "xlsx":
                _check_sheet(rows)
            write_table(file, form, Shape({key: key for key in rows[0]}), ((row, {}) for row in rows))
    return losses + list(_span_losses(posts, target, keeps_labels=labels and target == "conll"))


def _offsets(annotation: Annotation) -> Offsets:
    return frozenset(offset for start, end, _ in annotation for offset in range(start, end))


def _offset_rows(posts: Sequence[Post], *, rated: bool) -> Iterator[Cells]:
    for number, post in enumerate(posts, 1):
        if not rated:
            yield {"spans": sorted(post.offsets), "text": post.text}
            continue
        for rater, annotation in enumerate(post.annotations, 1):
            yield {"spans": sorted(_offsets(annotation)), "text": post.text, "post": number, "rater": rater}


def _check_sheet(rows: Sequence[Cells]) -> None:
    from sinai_spans.tables.xlsx import misfit

    for number, row in enumerate(rows, 1):
        if cause := misfit(row.values()):
            raise InputError(f"Row {number}: {cause}.")


def _span_losses(posts: Sequence[Post], target: Target, *, keeps_labels: bool) -> Iterator[str]:
    annotations = [annotation for post in posts for annotation in post.raters if not keeps_labels]
    if labels := sorted(
        {mark.label for annotation in annotations for mark in annotation if mark.label.lower() != DEFAULT_LABEL}
    ):
        if target == "conll":
            yield f"The labels {listing(labels)} are all written as Toxic. To keep them, add --labels."
        else:
            yield f"{target} cannot hold the labels {listing(labels)}. doccano and label-studio can."
    if target in ("semeval", "conll") and (rated := sum(len(post.raters) > 1 for post in posts)):
        yield f"{target} cannot hold several raters, so {rated} post(s) keep only the spans that half of theirs chose."
    if merged := sum(len(offsets_to_ranges(_offsets(annotation))) < len(annotation) for annotation in annotations):
        yield f"{target} cannot keep apart spans that touch or overlap. They are merged in {merged} annotation(s)."


def _conll_losses(posts: Sequence[Post], content: str, *, labels: bool) -> Iterator[str]:
    pairs = list(zip(posts, conll.parse(content.split("\n"), "the output"), strict=True))
    if spaced := sum(before.text != after.text for before, after in pairs):
        yield f"conll holds only words, so {spaced} post(s) lose line breaks or other white space."
    if moved := sum(before.offsets != after.offsets for before, after in pairs):
        yield f"conll marks whole words, so the spans of {moved} post(s) move to the edges of words."
    if labels and (fewer := sum(len(after.spans) < len(before.spans) for before, after in pairs)):
        yield f"conll gives each word one tag, so {fewer} post(s) lose a span that overlaps another or holds no word."
