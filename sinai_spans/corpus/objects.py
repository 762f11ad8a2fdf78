"""Corpora that are objects in memory: data frames, Hugging Face datasets, lists, and Flair's sentences."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import count, groupby, pairwise
from typing import TYPE_CHECKING, Any

from sinai_spans.corpus.judged import KINDS
from sinai_spans.corpus.tokens import TaggedSentence, tagged_posts, text_of, tokens_of
from sinai_spans.errors import InputError, excerpt, require_training_extra
from sinai_spans.spans import DEFAULT_LABEL, LabelledSpan, Post, rated_post
from sinai_spans.tables.column_file import DOCUMENT_START
from sinai_spans.tables.columns import listing
from sinai_spans.text.tags import annotation_to_word_spans, are_parts_of_speech
from sinai_spans.text.words import Word, spaced_words

if TYPE_CHECKING:
    from flair.data import Sentence

PREDICTED = "predicted"  # the label type under which Flair's trainer leaves its answers on dev and test sentences
NEW_DOCUMENT = "# newdoc id "  # the key under which Flair keeps that comment of a column file


def records_of(source: Any) -> list[Any]:
    """The rows of a frame, a table, a dataset or a dict of columns. Anything else that can be iterated gives its items.

    Raises:
        InputError: The source is none of these, or holds several splits.
    """
    if hasattr(source, "get_all_sentences"):
        raise InputError("A Flair Corpus holds several splits. Give one: corpus.train, corpus.dev or corpus.test.")
    if is_sentence(source):
        return [source]
    if isinstance(source, Mapping):
        return _rows_of_columns(source)
    if hasattr(source, "iloc") and hasattr(source, "columns"):
        return list(source.astype(object).where(source.notna(), None).to_dict("records"))
    if hasattr(source, "to_dicts"):
        return list(source.to_dicts())
    if hasattr(source, "to_pylist"):
        return list(source.to_pylist())
    try:
        records = iter(source)
    except TypeError:
        raise InputError(
            f"A {type(source).__name__} holds no posts. Give a file, a data frame, a dataset or a list."
        ) from None
    names = _numbered_tags(source)
    if names:
        return [row | {key: [names[key].get(tag, tag) for tag in row[key]] for key in names} for row in records]
    return list(records)


def _rows_of_columns(columns: Mapping[str, Any]) -> list[dict[str, Any]]:
    if any(hasattr(column, "features") for column in columns.values()):
        raise InputError(f"This dataset holds the splits {listing(columns)}. Give one of them.")
    are_lists = all(hasattr(column, "__len__") and not isinstance(column, str) for column in columns.values())
    if not are_lists or len({len(column) for column in columns.values()}) > 1:
        raise InputError("The columns differ in length, or are no lists. For one post, put its dict in a list.")
    return [dict(zip(columns, cells, strict=True)) for cells in zip(*columns.values(), strict=True)]


def _numbered_tags(dataset: Any) -> dict[str, dict[int, str]]:
    """A Hugging Face dataset numbers its tags, and keeps their names among its features."""
    features = getattr(dataset, "features", None) or {}
    items: dict[str, Any] = {key: getattr(feature, "feature", None) for key, feature in features.items()}
    return {key: dict(enumerate(item.names)) for key, item in items.items() if hasattr(item, "names")}


def is_sentence(value: object) -> bool:
    """Whether this is a Flair `Sentence`. Asking does not import Flair."""
    return hasattr(value, "is_document_boundary")


def posts_of_sentences(sentences: Sequence["Sentence"], label_type: str | None) -> list[Post]:
    """A post for each of Flair's sentences, with its tokens, its document and its labels of one type.

    Raises:
        InputError: The sentences have no such `label_type`, or have several and none is chosen.
    """
    kept = []
    documents = []
    document = ""
    numbers = map(str, count(1))
    for sentence in sentences:
        if sentence.is_document_boundary or (len(sentence) and sentence[0].text == DOCUMENT_START):
            document = next(numbers)
            continue
        if sentence.has_metadata(NEW_DOCUMENT):
            document = str(sentence.get_metadata(NEW_DOCUMENT)).strip()
        kept.append(sentence)
        documents.append(document)
    label_type = _choose_label_type(kept, label_type)
    if any(sentence.get_spans(label_type) for sentence in kept):
        posts = [_post_of_spans(sentence, label_type) for sentence in kept]
    else:
        posts = tagged_posts([_tagged_tokens(sentence, label_type, number) for number, sentence in enumerate(kept, 1)])
    return [replace(post, document=document) for post, document in zip(posts, documents, strict=True)]


def _choose_label_type(sentences: Sequence["Sentence"], wanted: str | None) -> str:
    """As in a column file, labels of single tokens, such as parts of speech, count only where no type marks spans."""
    of_spans: set[str] = set()
    of_tokens: set[str] = set()
    of_sentences = set()
    for sentence in sentences:
        for name, labels in sentence.annotation_layers.items():
            if any(label.data_point is sentence for label in labels):
                of_sentences.add(name)
            elif labels:
                (of_spans if sentence.get_spans(name) else of_tokens).add(name)
    found = of_spans | of_tokens
    if wanted and wanted not in found:
        types = listing(sorted(found)) or "none"
        raise InputError(f"No span or token has the label type {excerpt(wanted)}. Their label types are {types}.")
    if of_sentences and not found:
        raise InputError("The sentences are labelled only as a whole. Give pairs of each one's text and its label.")
    candidates = {wanted} if wanted else of_spans - {PREDICTED} or of_tokens - {PREDICTED} or found
    if len(candidates) > 1:
        raise InputError(
            f"The sentences have the label types {listing(sorted(candidates))}. "
            f"Choose one, as in read_corpus(sentences, label_column={min(candidates)!r})."
        )
    return min(candidates, default="")


def _placed_words(sentence: "Sentence") -> tuple[str, list[Word]]:
    """A sentence's text and words. Flair keeps only the tokens' positions, so spaces stand between them."""
    words = [Word(token.text, token.start_position, token.end_position) for token in sentence]
    if any(word.start < previous.end for previous, word in pairwise(words)):
        words = spaced_words([word.text for word in words])
    return text_of(words), words


def _post_of_spans(sentence: "Sentence", label_type: str) -> Post:
    text, words = _placed_words(sentence)
    spans = {
        LabelledSpan(words[span[0].idx - 1].start, words[span[-1].idx - 1].end, label.value)
        for span in sentence.get_spans(label_type)
        for label in span.get_labels(label_type)
        if label.value != "O"
    }
    return rated_post(text, [tuple(sorted(spans))], tokens=tuple((word.start, word.end) for word in words))


def _tagged_tokens(sentence: "Sentence", label_type: str, number: int) -> TaggedSentence:
    text, words = _placed_words(sentence)
    tags = [token.get_label(label_type, "O").value for token in sentence]
    return TaggedSentence(text, words, tags, [f"Sentence {number}"] * len(tags))


def label_type_for(labels: Sequence[str]) -> str:
    """Flair's name for the layer of annotation that has these labels."""
    if any(label.lower() in (DEFAULT_LABEL, *KINDS) for label in labels):
        return DEFAULT_LABEL
    return "pos" if are_parts_of_speech(labels) else "ner"


def sentences_of_posts(posts: Iterable[Post], label_type: str) -> list["Sentence"]:
    """A Flair sentence for each post, with the gold under `label_type`. A document's are each other's context."""
    require_training_extra("to_flair", "flair")
    from sinai_spans.quiet_flair import Sentence, to_sentence

    sentences: list[Sentence] = []
    for document, of_document in groupby(posts, lambda post: post.document):
        first = len(sentences)
        for post in of_document:
            words = tokens_of(post, post.spans)
            sentence = to_sentence([word.text for word in words], [word.start for word in words])
            for span in post.spans:
                for first_word, stop, label in annotation_to_word_spans((span,), words):
                    marked = sentence[first_word] if label_type == "pos" else sentence[first_word:stop]
                    marked.add_label(label_type, label)
            sentences.append(sentence)
        if document:
            sentences[first].add_metadata(NEW_DOCUMENT, document)
            Sentence.set_context_for_sentences(sentences[first:])
    return sentences
