"""The one door for corpora. `open_corpus` takes every file and every object in memory, and gives a `Corpus`."""

import logging
import os
import random
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, Self, get_args, overload

from sinai_spans.corpus.judged import as_judged
from sinai_spans.corpus.labelled import VERDICT_COLUMNS, AnyPost, ParsedPosts, ReadOptions, Unit, table_of_records
from sinai_spans.corpus.objects import is_sentence, label_type_for, posts_of_sentences, records_of, sentences_of_posts
from sinai_spans.corpus.predictions import without_detections
from sinai_spans.corpus.reading import corpus_of, open_labelled
from sinai_spans.corpus.tools import Target, convert_corpus, target_of
from sinai_spans.errors import InputError
from sinai_spans.io.files import protect
from sinai_spans.spans import Annotation, JudgedPost, Post, offsets_of
from sinai_spans.tables.column_file import with_neighbours
from sinai_spans.tables.columns import fold_name, listing
from sinai_spans.tables.rows import cell_text

if TYPE_CHECKING:
    from flair.data import Sentence

log = logging.getLogger(__name__)

Level = Literal["spans", "posts"]
CorpusSource = str | os.PathLike[str] | Iterable[Any]
LabelMap = Mapping[str, str]  # from their label to ours


@dataclass(repr=False)
class Corpus(ParsedPosts[AnyPost], Sequence[AnyPost]):
    """A sequence of labelled posts. Get one from `read_corpus`.

    A post has its `text`, its `document` and its `spans`. A span has a `start`, an `end` and a `label`.
    A slice of a corpus is a corpus.
    """

    path: Path | None = field(default=None, compare=False)  # of the file or folder that the posts came from
    options: ReadOptions = field(default_factory=ReadOptions, compare=False)
    is_altered: bool = field(default=False, compare=False)  # whether it was split or relabelled after it was read

    def __len__(self) -> int:
        return len(self.posts)

    def __iter__(self) -> Iterator[AnyPost]:
        return iter(self.posts)

    @overload
    def __getitem__(self, index: int) -> AnyPost: ...

    @overload
    def __getitem__(self, index: slice) -> Self: ...

    def __getitem__(self, index: int | slice) -> AnyPost | Self:
        return self._part(range(len(self))[index]) if isinstance(index, slice) else self.posts[index]

    def __repr__(self) -> str:
        spans = sum(len(post.spans) for post in self)
        return f"<Corpus of {len(self):,} posts with {spans:,} spans: {', '.join(self.labels)}>"

    @property
    def labels(self) -> tuple[str, ...]:
        """The labels of the gold spans, in alphabetical order."""
        return tuple(sorted({span.label for post in self for span in post.spans}))

    def split(self, share: float = 0.1, *, seed: int = 1) -> tuple["Corpus[AnyPost]", "Corpus[AnyPost]"]:
        """Hold out some of the posts at random. A document stays whole, and so do the copies of a repeated post.

        Args:
            share: The share of the posts to hold out.
            seed: The same seed gives the same split.

        Returns:
            The other posts and the held-out ones, each in their order.

        Raises:
            InputError: The share is not between 0 and 1, or the corpus is a single document.

        Example:
            >>> train, dev = corpus.split(0.1, seed=1)
        """
        if not isinstance(share, float) or not 0 < share < 1:
            raise InputError(f"The share to hold out is between 0 and 1, such as 0.1, and not {share!r}.")
        documents: dict[tuple[str, str], list[int]] = {}
        for index, post in enumerate(self):
            documents.setdefault((post.document, "" if post.document else post.text), []).append(index)
        if len(documents) < 2:
            raise InputError("The corpus is a single post or document, so no part of it can be held out for dev.")
        wanted = share * len(self)
        held_out: set[int] = set()
        for members in random.Random(seed).sample(list(documents.values()), len(documents)):
            comes_nearer = len(held_out) + len(members) / 2 <= wanted
            if comes_nearer and len(held_out) + len(members) < len(self):
                held_out.update(members)
        smallest = min(documents.values(), key=len)
        held_out = held_out or set(smallest)
        return self._part([index for index in range(len(self)) if index not in held_out]), self._part(sorted(held_out))

    def write(
        self, path: str | os.PathLike[str], format: Target | None = None, *, output_offsets: Unit | None = None
    ) -> None:
        """Write the posts to a file, as `sinai-spans corpus convert` does. A warning names whatever they lose.

        Args:
            path: The file.
            format: By default it follows from the file's name.
            output_offsets: What the offsets count in doccano's format. doccano itself needs `utf-16`.

        Raises:
            InputError: The format is unknown, or the file is the corpus's own.

        Example:
            >>> corpus.write("train.conll")
        """
        output = Path(path).expanduser()
        protect(output, self.path)
        for loss in convert_corpus(self, output, format or target_of(output), unit=output_offsets):
            log.warning("%s", loss)

    def to_flair(self) -> list["Sentence"]:
        """Make a Flair sentence of each post, with its tokens at the post's own offsets and its gold spans on them.

        Returns:
            Sentences whose label type is `toxic` for toxic spans and kinds of abuse, `pos` for parts of speech, and
            `ner` for any other labels.

        Example:
            >>> flair.data.Corpus(train.to_flair(), dev.to_flair(), test.to_flair())
        """
        return sentences_of_posts(self, label_type_for(self.labels))

    def _part(self, indexes: Sequence[int]) -> Self:
        rows = [self.rows[index] for index in indexes] if self.rows else []
        return replace(self, posts=[self.posts[index] for index in indexes], rows=rows, is_altered=True)


def open_corpus(
    source: CorpusSource, options: ReadOptions | None = None, level: Level | None = "spans", *, warn: bool = True
) -> Corpus[Post]:
    """Read posts with gold spans, or with verdicts as a whole.

    Args:
        source: A file, a folder, `-` for stdin, or posts in memory in any form that `read_corpus` lists.
        options: What the user has said about the source.
        level: Which of the two to read, or None if the source's own columns decide. A verdict gives a `JudgedPost`.
        warn: Whether to warn of offsets that lie outside their text.

    Raises:
        InputError: The source is in no known form, is faulty, or holds no posts.
    """
    options = options or ReadOptions()
    if level not in (None, *get_args(Level)):
        raise InputError(f"Unknown level {level!r}. Use 'spans' or 'posts'.")
    if isinstance(source, Corpus) and source:
        return _at_level(source, level)
    path = None
    if isinstance(source, str | os.PathLike):
        path = Path(source).expanduser()
        table = open_labelled(path, options)
    else:
        records = records_of(source)
        if records and all(map(is_sentence, records)):
            records = list(with_neighbours(posts_of_sentences(records, options.label_column)))
        if records and all(isinstance(record, Post) for record in records):
            return _at_level(Corpus(records, [], options=options), level)
        table = table_of_records(records)
    table = without_detections(table, options.label_column, as_gold=level != "spans")
    read = corpus_of(table, options, level, warn=warn)
    return Corpus(_with_documents(read), read.unread, read.origin, read.rows, path, options)


def several(sources: Any) -> list[CorpusSource]:
    """A list of corpora, from one corpus or from a list of paths, `Corpus` objects, frames or datasets."""
    if isinstance(sources, list | tuple) and all(map(_is_whole_corpus, sources)):
        return list(sources)
    return [sources]


def _is_whole_corpus(item: object) -> bool:
    is_table_or_dataset = any(hasattr(item, name) for name in ("columns", "features", "is_in_memory"))
    return isinstance(item, str | os.PathLike | Corpus) or is_table_or_dataset


def _at_level(corpus: Corpus[Post], level: Level | None) -> Corpus[Post]:
    """Posts that are read already, as posts with spans or with verdicts."""
    if level == "spans" and corpus.is_judged and not corpus.labels:
        raise InputError("These posts are judged as a whole, and have no spans. They serve for `evaluate` and `adapt`.")
    if level == "posts" and not corpus.is_judged:
        if any(fold_name(name) in VERDICT_COLUMNS for name in corpus.unread):
            raise InputError("This corpus holds its source's spans. For the verdicts, read it with level='posts'.")
        return replace(corpus, posts=list(map(as_judged, corpus)))
    return corpus


def _with_documents(read: ParsedPosts[Post]) -> list[Post]:
    """In any table, a column `document` says which document each post is in. Label Studio has it among `data`."""
    if any(post.document for post in read.posts):
        return read.posts
    documents = []
    for row in read.rows:
        data = row.cells.get("data")
        documents.append(cell_text((data if isinstance(data, dict) else row.cells).get("document")).strip())
    if not any(documents) or documents == [post.text.strip() for post in read.posts]:  # it is the column of texts
        return read.posts
    posts = (replace(post, document=name) for post, name in zip(read.posts, documents, strict=True))
    return list(with_neighbours(posts))


def relabelled(corpus: Corpus[Post], label_map: LabelMap | None) -> Corpus[Post]:
    """The corpus with each label that `label_map` has replaced."""
    known = {span.label for post in corpus for annotation in post.annotations for span in annotation}
    label_map = checked_label_map(label_map, known)
    if known.isdisjoint(label_map):
        return corpus
    posts = []
    for post in corpus:
        is_unmarked = isinstance(post, JudgedPost) and not post.raters
        post = post if is_unmarked else replace(post, raters=tuple(renamed(one, label_map) for one in post.annotations))
        posts.append(replace(post, offsets=offsets_of(post.spans)))
    return replace(corpus, posts=posts, is_altered=True)


def checked_label_map(label_map: LabelMap | None, known: set[str]) -> LabelMap:
    """The map, after a warning if it names a label that is not `known`.

    Raises:
        InputError: It does not map strings to strings.
    """
    label_map = label_map or {}
    if not isinstance(label_map, Mapping) or not all(isinstance(label, str) and label for label in label_map.values()):
        raise InputError(f'label_map is a dict such as {{"PER": "person"}}, and not {label_map!r}.')
    unused = [str(label) for label in label_map if label not in known]
    if unused:
        labels = listing(sorted(known)) or "none"
        log.warning("--label-map names %s, but the labels to map are %s.", listing(unused), labels)
    return label_map


def renamed(annotation: Annotation, label_map: LabelMap) -> Annotation:
    """The same spans, with each label that `label_map` has replaced. As in Flair, those that become `O` are dropped."""
    kept = (span for span in annotation if label_map.get(span.label) != "O")
    return tuple(dict.fromkeys(span._replace(label=label_map.get(span.label, span.label)) for span in kept))
