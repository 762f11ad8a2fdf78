"""spaCy's DocBin files, which end in `.spacy`. Only spaCy can read them, so it is imported when one is met."""

import logging
import zlib
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from sinai_spans.corpus.formats.standoff import document_post
from sinai_spans.errors import InputError, first_line, require_extra
from sinai_spans.io.files import read_bytes
from sinai_spans.spans import DEFAULT_LABEL, LabelledSpan, Post
from sinai_spans.tables.columns import listing

if TYPE_CHECKING:
    from spacy.tokens import Doc

log = logging.getLogger(__name__)
SUFFIX = ".spacy"
SPAN_GROUP = "sc"  # where spaCy's span categorizer keeps spans, which may overlap


def files(path: Path) -> list[Path]:
    """The file itself, or those in a folder at any depth, as `spacy train` takes them."""
    if path.is_dir():
        return sorted(file for file in path.rglob(f"[!.]*{SUFFIX}") if file.is_file())
    return [path] if path.suffix.lower() == SUFFIX else []


def read(path: Path) -> list[Post]:
    """Read each `Doc` as one post, with its tokens, its entities and the spans of its group `sc`.

    Raises:
        InputError: spaCy is not installed, a file is damaged, or it is not clear which spans are the gold.
    """
    require_extra("spacy", "A DocBin file", "spacy")
    docs = [doc for file in files(path) for doc in _read_docs(file)]
    group = _span_group(docs, path)
    unannotated = sum(not doc.has_annotation("ENT_IOB") and group not in doc.spans for doc in docs)
    if docs and unannotated == len(docs):
        raise InputError(f'{path} has no entities in doc.ents, and no spans in doc.spans["{SPAN_GROUP}"].')
    if unannotated:
        log.warning("%s: %d document(s) have no annotation. They are read as having no span.", path, unannotated)
    return [_post(doc, group, f"{path}, document {number}") for number, doc in enumerate(docs, 1)]


def _read_docs(file: Path) -> list["Doc"]:
    from spacy.tokens import DocBin
    from spacy.vocab import Vocab

    content = read_bytes(file)
    try:
        return list(DocBin().from_bytes(content).get_docs(Vocab()))
    except (ValueError, LookupError, TypeError, AssertionError, zlib.error) as error:
        raise InputError(f"{file} is damaged, or is not a DocBin of spaCy 3: {first_line(error)}.") from error


def _span_group(docs: Sequence["Doc"], path: Path) -> str:
    """The group `sc`. In a corpus that has neither it nor entities, the only group that there is."""
    groups = sorted({name for doc in docs for name, spans in doc.spans.items() if spans})
    others = [name for name in groups if name != SPAN_GROUP]
    if SPAN_GROUP in groups or any(doc.ents for doc in docs):
        if others:
            log.warning("%s: the groups of spans %s are not read.", path, listing(others))
        return SPAN_GROUP
    if len(others) > 1:
        raise InputError(f"{path} has the groups of spans {listing(others)}. Name the gold's group {SPAN_GROUP!r}.")
    return others[0] if others else SPAN_GROUP


def _post(doc: "Doc", group: str, where: str) -> Post:
    marked = [*doc.ents, *doc.spans.get(group, [])]
    spans = [LabelledSpan(span.start_char, span.end_char, span.label_ or DEFAULT_LABEL) for span in marked]
    tokens = tuple((token.idx, token.idx + len(token)) for token in doc if token.text.strip())
    return replace(document_post(doc.text, spans, "", where), tokens=tokens)
