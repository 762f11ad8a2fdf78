"""A run's training and dev posts, the record of where they came from, and the labels that a model learns from them."""

import hashlib
import json
import logging
import os
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from pathlib import Path
from typing import Any, TypeGuard

from sinai_spans.corpus.corpus import Corpus, CorpusSource, LabelMap, open_corpus, relabelled
from sinai_spans.corpus.labelled import ReadOptions
from sinai_spans.corpus.reading import corpus_files
from sinai_spans.corpus.spans import rater_files, read_rater_folder
from sinai_spans.corpus.task import without_held_out
from sinai_spans.errors import InputError
from sinai_spans.families.nested.model import crossing_share
from sinai_spans.families.nested.settings import NestedSettings
from sinai_spans.families.raters.settings import EnsembleSettings, PanelSettings
from sinai_spans.io.files import sha256
from sinai_spans.metrics import has_labels
from sinai_spans.models.config import DataFile
from sinai_spans.models.settings import BaseSettings, LabelledSettings
from sinai_spans.spans import DEFAULT_LABEL, JudgedPost, LabelledSpan, Post
from sinai_spans.tables.column_file import SentenceRow
from sinai_spans.tables.columns import listing
from sinai_spans.tables.reading import STDIN
from sinai_spans.text.tags import overlapped_spans
from sinai_spans.text.words import is_blank
from sinai_spans.training.recipe import Recipe, with_values

log = logging.getLogger(__name__)

IN_MEMORY = "posts in memory"
HELD_OUT_SHARE = 0.1
CHECKED_POSTS = 2000
TOLERATED_CUTS = 0.1  # the share of spans that may cut a word. In the task's own data, 2% do.
TOLERATED_CROSSING = 0.01  # the share of spans that a nested tagger gives up, to keep its spans in a tree
TOLERATED_NESTING = 0.01  # the share of spans that `family = "auto"` gives up, to keep to a flat tagger


# A path stands for its corpus under the default options. The moderator and the rater models also take special folders.
PostSource = Path | Corpus[Post]


@dataclass(frozen=True)
class TrainingData:
    posts: Sequence[Post]
    files: list[DataFile]
    calibration: Sequence[JudgedPost] = ()
    pool: Sequence[JudgedPost] = ()  # all the posts that `posts` were sampled from, without copies
    certain: Sequence[JudgedPost] = ()  # those whose abuse a moderator lifts over its threshold


def open_source(source: CorpusSource, options: ReadOptions, label_map: LabelMap | None = None) -> PostSource:
    """Read a corpus to train on. A folder is left for the family to read, unless its labels are to be changed."""
    path = Path(source).expanduser() if isinstance(source, str | os.PathLike) else None
    if path and path.is_dir() and not label_map:
        return path
    corpus = relabelled(open_corpus(source, options), label_map)
    return replace(corpus, path=None) if path == STDIN else corpus  # which cannot be read again for its hash


def hold_out(sources: Sequence[PostSource], least_spans: int = 0) -> tuple[Sequence[PostSource], Corpus[Post] | None]:
    """Split a tenth of each corpus off as dev, unless that is too few spans. No seed changes the split."""
    kept: list[PostSource] = []
    held_out: list[Post] = []
    for source in sources:
        corpus = open_corpus(source)
        is_one_document = len({post.document or post.text for post in corpus}) == 1
        train, dev = (corpus, corpus[:0]) if is_one_document and least_spans else corpus.split(HELD_OUT_SHARE)
        kept.append(source if is_rater_folder(source) else train)  # the rater models leave dev posts out themselves
        held_out += dev
    spans = sum(len(post.spans) for post in held_out)
    if spans < least_spans:
        log.info("No posts are held out to choose the epoch on, so the last epoch is kept.")
        return sources, None
    log.info("There is no --dev, so %d posts with %d spans are held out to choose on.", len(held_out), spans)
    return kept, Corpus(held_out, [], path=dev.path if len(sources) == 1 else None, is_altered=True)


def is_folder(source: PostSource) -> TypeGuard[Path]:
    """Whether a source is a folder of any kind."""
    return isinstance(source, Path) and source.is_dir()


def is_rater_folder(source: PostSource) -> TypeGuard[Path]:
    """Whether a source is a folder of the task's rater files."""
    return is_folder(source) and bool(rater_files(source))


def read_data(sources: Sequence[PostSource], settings: BaseSettings, dev: Sequence[Post]) -> TrainingData:
    """The papers' systems take a file as it is, as their authors did.

    The rater models also read folders of rater files, and leave out dev and test posts.
    """
    posts: list[Post] = []
    files = []
    for source in sources:
        if is_rater_folder(source):
            if not isinstance(settings, PanelSettings):
                raise InputError(f"{source} is a folder. Only the raters recipes train on a folder of rater files.")
            clean = getattr(settings, "clean_posts", False) is True
            source = Corpus(list(read_rater_folder(source, clean_posts=clean).values()), [], path=source)
        corpus = open_corpus(source)
        name = str(corpus.path or f"The list of {IN_MEMORY}")
        kept = without_held_out(corpus, dev, name) if isinstance(settings, PanelSettings) else corpus.posts
        if not kept:
            raise InputError(f"{name} has no post to learn from that is not also a dev or test post. Split the corpus.")
        posts += kept
        files.append(describe_corpus(corpus).model_copy(update={"posts": len(kept)}))
    return TrainingData(posts, files)


def describe_corpus(corpus: Corpus[Post]) -> DataFile:
    """The record of a corpus for a model's folder. Its hash tells whether a resumed run has the same data."""
    has_other_options = replace(corpus.options, tag_column=None) != ReadOptions()
    if corpus.path is None or corpus.is_altered or has_other_options:
        contents = json.dumps([(post.text, sorted(post.offsets), post.raters, post.tokens) for post in corpus])
        name = f"posts of {corpus.path.name}" if corpus.path else IN_MEMORY
        return DataFile(name=name, sha256=_hash(contents), posts=len(corpus))
    whole = describe_file(corpus.path, corpus)
    column = corpus.options.tag_column
    first = corpus.rows[0] if corpus.rows else None
    if not isinstance(first, SentenceRow) or column in (None, first.layout.width):
        return whole
    # A file's own hash stands for its last column. Any other column is other data.
    return DataFile(name=f"{whole.name}, column {column}", sha256=_hash(f"{whole.sha256} {column}"), posts=len(corpus))


def describe_file(path: Path, posts: Sequence[Post]) -> DataFile:
    """The record of a file or folder, of which these `posts` are used."""
    files = corpus_files(path)
    digest = sha256(path) if files == [path] else _hash("".join(map(sha256, files)))
    return DataFile(name=path.resolve().name if path.is_dir() else path.name, sha256=digest, posts=len(posts))


def _hash(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()


def for_corpus(recipe: Recipe, posts: Sequence[Post]) -> Recipe:
    """The recipe with the corpus's labels. The family `auto` is `nested` if spans nest, and otherwise has a CRF."""
    settings = recipe.settings
    if "family" in recipe.automatic:
        nested_keys = set(NestedSettings.model_fields)
        gold = [_spans_to_learn(settings, post) for post in posts]
        nests = sum(len(overlapped_spans(spans)) for spans in gold) > TOLERATED_NESTING * sum(map(len, gold))
        if nests and nested_keys.issuperset(settings.model_dump(exclude_defaults=True)):
            log.info("The corpus has spans inside others, so the tagger is of the nested family.")
            stated = settings.model_dump(include=nested_keys & recipe.stated)
            settings = with_values(settings, stated | {"family": "nested"})
        elif "crf" not in recipe.stated:
            settings = with_values(settings, {"crf": True})
    settings = with_labels(settings, posts, recipe.stated)
    return replace(recipe, settings=settings, automatic=recipe.automatic - {"family"})


def _spans_to_learn(settings: BaseSettings, post: Post) -> list[LabelledSpan]:
    labels = getattr(settings, "labels", ())
    return [span for span in post.spans if not labels or span.label in labels]


def with_labels(settings: BaseSettings, posts: Sequence[Post], stated: frozenset[str]) -> BaseSettings:
    """The settings with the corpus's labels, unless they name labels of their own."""
    if not isinstance(settings, LabelledSettings):
        if has_labels(post.spans for post in posts):
            log.warning("A %s marks spans without labels. Every other family learns the corpus's.", settings.family)
        return settings
    found = {span.label for post in posts for annotation in post.annotations for span in annotation}
    update: dict[str, Any] = {}
    if settings.labels:
        unused = set(settings.labels) - found
        if unused and "labels" in stated:
            names = listing(sorted(unused)), listing(sorted(found))
            log.warning("No training span has the label %s. The corpus has %s.", *names)
    elif "labels" not in stated:
        labels = _labels_to_learn(settings, posts, found)
        if labels:
            log.info("Learning the labels %s.", listing(labels))
            update["labels"] = labels
    if isinstance(settings, EnsembleSettings):
        update["members"] = {name: member.model_copy(update=update) for name, member in settings.members.items()}
    if isinstance(settings, NestedSettings) and "crossing" not in stated and crossing_share(posts) > TOLERATED_CROSSING:
        log.info("The corpus has spans that cross or share their words, so the tagger's may too.")
        update["crossing"] = True
    names_kinds = any(label.casefold() != DEFAULT_LABEL for label in update.get("labels", settings.labels))
    if names_kinds and not isinstance(settings, PanelSettings) and "metric" not in stated:
        update["metric"] = "span_f1"  # character F1 is blind to labels
    return settings.model_copy(update=update)


def _labels_to_learn(settings: LabelledSettings, posts: Sequence[Post], found: set[str]) -> tuple[str, ...]:
    """None for a corpus that only says which characters are toxic, which the papers' systems learn as published."""
    if isinstance(settings, PanelSettings):
        return tuple(sorted(found)) if len(found) > 1 else ()
    gold = [post.spans for post in posts]
    learns_overlaps = isinstance(settings, NestedSettings) and any(map(overlapped_spans, gold))
    if has_labels(gold) or learns_overlaps or any(map(_has_touching_spans, posts)):
        return tuple(sorted({span.label for spans in gold for span in spans}))
    return ()


def _has_touching_spans(post: Post) -> bool:
    """A list of offsets has no spans of its own, so only a file that names each span can have two that touch."""
    pairs = pairwise(post.spans if post.raters else ())
    return any(one.end <= other.start and is_blank(post.text[one.end : other.start]) for one, other in pairs)


def warn_of_cut_words(settings: BaseSettings, posts: Sequence[Post]) -> None:
    """A model marks whole words, so it can never find a span that begins or ends inside one."""
    marked = [post for post in posts if post.offsets and post.tokens is None]
    analyzer = settings.analyzer()
    spans = 0
    cutting = 0
    for post in marked[:: 1 + len(marked) // CHECKED_POSTS]:
        inside_words = {place for word in analyzer.words(post) for place in range(word.start + 1, word.end)}
        spans += len(post.spans)
        cutting += sum(span.start in inside_words or span.end in inside_words for span in post.spans)
    if cutting > TOLERATED_CUTS * spans:
        log.warning(
            "%.0f%% of the training spans begin or end inside a word of the %s splitter, so the model cannot learn "
            "them. %s",
            100 * cutting / spans,
            settings.splitter,
            "Check the offsets with `sinai-spans corpus check`."
            if settings.splitter == "unicode"
            else "Name the corpus's language with --set language=CODE, or try --set splitter=unicode.",
        )


def warn_of_overlaps(settings: BaseSettings, posts: Sequence[Post]) -> None:
    """A tagger gives each word one tag, so of two gold spans that overlap it learns the earlier or outer one."""
    learns_each_rater = isinstance(settings, PanelSettings) and any(len(post.raters) > 1 for post in posts)
    if isinstance(settings, NestedSettings) or learns_each_rater:
        return
    gold = [_spans_to_learn(settings, post) for post in posts]
    hidden = Counter(span.label for spans in gold for span in overlapped_spans(spans))
    if hidden:
        log.warning(
            "%d of the %d training spans lie inside or overlap another (%s). This tagger gives each word one tag, so "
            "it leaves them out wherever the earlier or outer span covers them.%s",
            hidden.total(),
            sum(map(len, gold)),
            ", ".join(f"{label} {count}" for label, count in hidden.most_common()),
            " The recipe ner learns nested spans." if getattr(settings, "labels", ()) else "",
        )
