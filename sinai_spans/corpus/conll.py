"""Column files as corpora: which column holds the tags, and the spans that they mark.

CoNLL-U keeps entities among the notes of its last column, MISC. Our own files have rows of
`word<TAB>start<TAB>end<TAB>tag`, with a blank line between posts and a comment before each document.

Version 1 of ours has no header, so that other readers take it as it is. A later version announces itself in a first
line, `# sinai-spans conll VERSION`.

`tables/column_file.py` has already gathered the file's lines into sentences, and found their tokens.
"""

import logging
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import islice
from typing import IO, cast

from conllu.parser import parse_dict_value

from sinai_spans.corpus.labelled import LabelledTable, ParsedPosts, PostRow, document_cell
from sinai_spans.corpus.tokens import TaggedSentence, has_own_tokens, tagged_posts, tokens_of
from sinai_spans.errors import InputError, excerpt
from sinai_spans.spans import DEFAULT_LABEL, Detection, LabelledSpan, Post, annotation_of, offsets_to_annotation
from sinai_spans.tables.column_file import EMPTY_POST, MISC_COLUMN, SentenceRow, is_plain_tag
from sinai_spans.tables.columns import listing
from sinai_spans.tables.rows import Listing
from sinai_spans.tables.writing import text_writer
from sinai_spans.text import tags as tagging
from sinai_spans.text.analyzer import Analyzer
from sinai_spans.text.tags import TagCodec, WordSpan, is_outside, looks_prefixed, spans_to_bio
from sinai_spans.text.words import Word, is_blank

log = logging.getLogger(__name__)

NO_VALUE = "_"
Columns = dict[int, list[str]]  # under each column's number, from 1, its cell on every line of the file
_NUMBER = re.compile(r"[-+]?[0-9]*[.,]?[0-9]+(?:[eE][-+]?[0-9]+)?")
_SEPARATORS = str.maketrans("\t\r\n", "   ")
_ANALYZER = Analyzer("regex")

ENTITY_KEYS = ("ner", "ne", "name")
PART_OF_SPEECH_COLUMNS = (4, 5)  # UPOS and XPOS, counted from 1
_NUMBERED_ENTITY = re.compile(r".+_[0-9]+")


class SeveralTagColumns(InputError):
    """A column file has several columns of tags, and none was chosen. `columns` holds their numbers, from 1."""

    columns: Sequence[int] = ()


def read(table: LabelledTable) -> ParsedPosts[Post]:
    """Read a post from each sentence. The corpus's rows keep the file's other columns, its comments and documents."""
    sentences = cast(list[SentenceRow], table.rows)
    kind = sentences[0].layout.kind
    columns = columns_of(table)
    choose = _choose_in_treebank if kind == "treebank" else _choose_column
    chosen = choose(columns, table.options.tag_column, table.source)
    remaining = iter(columns[chosen])
    tagged = tagged_posts([_tagged_sentence(sentence, remaining, table.source) for sentence in sentences])
    pairs = zip(tagged, sentences, strict=True)
    posts = [replace(post, document=sentence.document, neighbours=sentence.neighbours) for post, sentence in pairs]
    origin = table.with_cells({**row.notes, **document_cell(row.document), **row.cells} for row in sentences)
    others = [f"column {number}" for number, cells in columns.items() if number != chosen and set(cells) != {NO_VALUE}]
    unread = [*others, *(name for name in origin.columns if name != "text")]
    return ParsedPosts(_as_exported(posts) if kind == "offsets" else posts, unread, origin, origin.rows)


def columns_of(table: LabelledTable) -> Columns:
    """The columns of a column file that could hold tags."""
    sentences = cast(list[SentenceRow], table.rows)
    lines = [line for sentence in sentences for line in sentence.token_lines]
    return {index + 1: [line.cells[index] for line in lines] for index in sentences[0].layout.tag_columns}


def _choose_column(columns: Columns, wanted: int | None, source: str, bare: Sequence[int] = ()) -> int:
    """Give the number of the column of tags that is to be read.

    Args:
        columns: The columns that could hold tags.
        wanted: The user's choice, from 1.
        source: The file's name, for messages.
        bare: The columns that may hold a label for every token, such as its part of speech, if not all may. Those
            count only where no column marks spans.

    Raises:
        SeveralTagColumns: There is more than one candidate, and none is `wanted`.
        InputError: There is no candidate, or no such column as the one that is `wanted`.
    """
    if not columns:
        raise InputError(f"{source} has tokens and no column of tags. Put each token's tag after it, on its line.")
    if wanted is not None:
        if wanted not in columns:
            advice = f"--tag-column counts all columns from 1, and here takes {_described(columns, columns)}."
            raise InputError(f"{source} has no tags in column {wanted}. {advice}")
        return wanted
    candidates = [number for number, cells in columns.items() if _marks_spans(cells)]
    candidates = candidates or [number for number in bare or columns if _has_labels(columns[number])]
    advice = f"Choose one with --tag-column N (tag_column in Python): {_described(columns, candidates or columns)}."
    if not candidates:
        raise InputError(f"{source} has no column that plainly holds tags. {advice}")
    if len(candidates) > 1:
        error = SeveralTagColumns(f"{source} has several columns of tags. {advice}")
        error.columns = candidates
        raise error
    return candidates[0]


def _marks_spans(cells: Sequence[str]) -> bool:
    """Whether a column has prefixes, or leaves many tokens outside any span."""
    if 10 * cells.count("O") >= len(cells) and "O" in cells:
        return True
    marking = [cell for cell in cells if not is_outside(cell)]
    is_mostly_prefixed = 2 * sum(map(looks_prefixed, marking)) > len(marking)
    has_labels_or_pairs = any(map(is_plain_tag, marking)) or "B" in marking
    return is_mostly_prefixed and has_labels_or_pairs and TagCodec(set(cells)).has_prefixes


def _has_labels(cells: Sequence[str]) -> bool:
    """Numbers are scores or heads, unless they are only 0 and 1."""
    names = set(cells) - {NO_VALUE}
    return bool(names) and (names <= {"0", "1"} or not all(map(_NUMBER.fullmatch, names)))


def _described(columns: Columns, numbers: Iterable[int]) -> str:
    descriptions = []
    for number in numbers:
        names = sorted(dict.fromkeys(columns[number]), key=is_outside)
        descriptions.append(f"column {number} ({', '.join(excerpt(name, 20) for name in names[:3])})")
    return " or ".join(descriptions)


def _tagged_sentence(sentence: SentenceRow, remaining_tags: Iterator[str], source: str) -> TaggedSentence:
    """Where only the line of a written word has a tag, and not the lines of its parts, they take that tag."""
    tags = list(islice(remaining_tags, len(sentence.token_lines)))
    for position, line in enumerate(sentence.token_lines):
        parts = slice(position + 1, position + 1 + line.parts)
        if line.parts and set(tags[parts]) == {NO_VALUE}:
            continuing = re.sub("^B(?=[-_])", "I", tags[position])
            tags[parts] = [tags[position]] + [continuing] * (line.parts - 1)
    words = [line.word for line in sentence.token_lines if line.word]
    word_tags = [tag for line, tag in zip(sentence.token_lines, tags, strict=True) if line.word]
    places = [f"{source}, line {line.number}" for line in sentence.token_lines if line.word]
    return TaggedSentence(sentence.cells["text"], words, word_tags, places)


def _as_exported(posts: Sequence[Post]) -> list[Post]:
    """The posts of a file with offsets, as they were written. Spaces stand for whatever lay between their words.

    Words that our splitter would give again are no tokens, so that a model splits that text as it will any other.
    """
    own_tokens = list(map(has_own_tokens, posts))
    is_from_tokens = any(own_tokens) and all(
        post.text == " ".join(word.text for word in tokens_of(post)) for post in posts
    )
    exported = []
    for post, has_tokens in zip(posts, own_tokens, strict=True):
        spans = tuple(LabelledSpan(*one[:2]) if one.label.casefold() == DEFAULT_LABEL else one for one in post.spans)
        raters = () if spans == offsets_to_annotation(post.offsets) else (spans,)
        exported.append(replace(post, raters=raters, tokens=post.tokens if has_tokens or is_from_tokens else None))
    return exported


def _written_tag(tag: str) -> str:
    return tag[:2] + "Toxic" if tag[2:] == DEFAULT_LABEL else tag


def tagged_words(post: Post, *, labels: bool) -> tuple[list[Word], list[WordSpan]]:
    """With `labels`, each span keeps its label and its edges. Without, a word is toxic if gold covers half of it."""
    if labels:
        words = tokens_of(post, post.spans)
        return words, tagging.annotation_to_word_spans(post.spans, words)
    words = _ANALYZER.words(post)
    return words, tagging.offsets_to_word_spans(post, words)


def render(posts: Iterable[Post], *, labels: bool = False) -> str:
    """Give the posts as the text of a file in our format. `labels` is as in `tagged_words`."""
    blocks = []
    document = ""
    for post in posts:
        comment = f"# newdoc id = {post.document.translate(_SEPARATORS)}\n" if post.document != document else ""
        words, spans = tagged_words(post, labels=labels)
        pairs = zip(words, spans_to_bio(spans, len(words)), strict=True)
        rows = [_render_row(word, tag) for word, tag in pairs if not is_blank(word.text)]
        blocks.append(comment + "\n".join(rows or ["\t".join([*EMPTY_POST, "O"])]) + "\n")
        document = post.document
    return "\n".join(blocks)


def _render_row(word: Word, tag: str) -> str:
    """A corpus's own token may hold white space, which must not be taken for the end of a column or a row."""
    spaced = word.text.translate(_SEPARATORS)
    text = spaced.strip(" ")
    start = word.start + spaced.index(text)
    return f"{text}\t{start}\t{start + len(text)}\t{_written_tag(tag).translate(_SEPARATORS)}"


def write_detections(file: IO[bytes], found: Listing) -> None:
    """A column file gets one more column. Posts from anywhere else are written as words with their offsets."""
    write_text = text_writer(file)
    has_warned = False
    for index, post in enumerate(found.posts):
        spans = annotation_of(post.detection.spans)
        if not has_warned and tagging.overlapped_spans(spans):
            log.warning("conll gives each word one tag, so it leaves out spans inside others. jsonl keeps them all.")
            has_warned = True
        if isinstance(post.row, SentenceRow):
            write_text(post.row.with_column(_predicted_tags(post.row, post.detection)))
            continue
        tokens = post.row.post.tokens if isinstance(post.row, PostRow) else None
        rows = render([Post(post.detection.text, raters=(spans,), tokens=tokens)], labels=True)
        write_text("\n" + rows if index else rows)


def _predicted_tags(sentence: SentenceRow, detection: Detection) -> dict[int, str]:
    """The BIO tag for each line, by its number. A span claims every token that it touches, so that none is lost."""
    lines = [line for line in sentence.token_lines if line.word]
    words = [line.word for line in lines if line.word]
    spans = tagging.annotation_to_word_spans(annotation_of(detection.spans), words, by_touch=True)
    has_offsets = sentence.layout.kind == "offsets"
    tags = {line.number: "O" if has_offsets else NO_VALUE for line in sentence.token_lines}
    for line, tag in zip(lines, spans_to_bio(spans, len(lines)), strict=True):
        tags[line.number] = _written_tag(tag) if has_offsets else tag
    return tags


def _choose_in_treebank(columns: Columns, wanted: int | None, source: str) -> int:
    """Choose the entities or, in a treebank that has none, the parts of speech. MISC's notes become their tags."""
    misc = MISC_COLUMN + 1
    if wanted in (None, misc):
        columns[misc] = _entity_tags(columns[misc], source)
    has_entities = set(columns[misc]) != {NO_VALUE}
    if wanted == misc and not has_entities:
        raise InputError(f"{source} has no entity tags, such as NER=B-PER, in column {misc}.")
    chosen = _choose_column(columns, wanted, source, (misc,) if has_entities else PART_OF_SPEECH_COLUMNS)
    if wanted is None and chosen in PART_OF_SPEECH_COLUMNS:
        log.info("%s has no entity tags in MISC, such as NER=B-PER, so its parts of speech are read.", source)
    return chosen


def _entity_tags(cells: Sequence[str], source: str) -> list[str]:
    """Each line's entity tag, from its cell of MISC. The key has a usual name, or else values such as `B-PER`."""
    if all(cell == NO_VALUE or is_plain_tag(cell) for cell in cells) and not any("=" in cell for cell in cells):
        return list(cells)
    notes = [parse_dict_value(cell) or {} for cell in cells]
    values: dict[str, set[str]] = {}
    for note in notes:
        for key, value in note.items():
            values.setdefault(key, set()).add(value or "O")
    keys = [key for key in values if key.lower() in ENTITY_KEYS]
    if not keys:
        keys = [key for key, tags in values.items() if tags != {"O"} and all(map(is_plain_tag, tags))]
    if len(keys) > 1:
        raise InputError(f"{source} has entity tags under several keys of MISC: {listing(keys)}. Keep one of them.")
    tags = [(note.get(keys[0]) if keys else None) or NO_VALUE for note in notes]
    marking = [tag for tag in tags if not is_outside(tag)]
    if marking and all(_NUMBERED_ENTITY.fullmatch(tag) and not is_plain_tag(tag) for tag in marking):
        raise InputError(f"{source} numbers its entities, as in {excerpt(marking[0])}. Write tags such as NER=B-PER.")
    return tags
