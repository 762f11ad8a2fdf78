"""CoNLL-U, the format of Universal Dependencies, which keeps entities among the notes of its last column, MISC."""

import logging
import re
from collections.abc import Sequence

from conllu.parser import parse_dict_value

from sinai_spans.corpus.formats import column_files
from sinai_spans.corpus.formats.column_files import NO_VALUE
from sinai_spans.corpus.formats.labelled import Corpus, LabelledTable, ReadOptions
from sinai_spans.errors import InputError, excerpt
from sinai_spans.spans import Post
from sinai_spans.tables.columns import listing
from sinai_spans.tables.token_layout import is_plain_tag
from sinai_spans.tables.token_words import MISC_COLUMN
from sinai_spans.text.tags import is_outside

log = logging.getLogger(__name__)
ENTITY_KEYS = ("ner", "ne", "name")
PART_OF_SPEECH_COLUMNS = (4, 5)  # UPOS and XPOS, counted from 1
_NUMBERED_ENTITY = re.compile(r".+_[0-9]+")


def fits(table: LabelledTable) -> bool:
    """Whether a table was read from a file of CoNLL-U."""
    return column_files.fits(table) and column_files.sentences_of(table)[0].layout.kind == "treebank"


def read(table: LabelledTable, options: ReadOptions) -> Corpus[Post]:
    """Read the entities or, in a treebank that has none, the parts of speech."""
    columns = column_files.columns_of(table)
    misc = MISC_COLUMN + 1
    if options.tag_column in (None, misc) or (options.tag_column or 0) < 0:
        columns[misc] = _entity_tags(columns[misc], table.source)
    if options.tag_column == misc and set(columns[misc]) == {NO_VALUE}:
        raise InputError(f"{table.source} has no entity tags, such as NER=B-PER, in column {misc}.")
    has_entities = set(columns[misc]) != {NO_VALUE}
    bare_columns = (misc,) if has_entities else PART_OF_SPEECH_COLUMNS
    chosen = column_files.choose_column(columns, options.tag_column, table.source, bare_columns.__contains__)
    if options.tag_column is None and chosen in PART_OF_SPEECH_COLUMNS:
        log.info("%s has no entity tags in MISC, such as NER=B-PER, so its parts of speech are read.", table.source)
    return column_files.read_column(table, columns, chosen)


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
