"""Documents whose spans are stored apart from the text, as offsets into it."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from sinai_spans.corpus.formats.span_cells import trimmed
from sinai_spans.errors import InputError, excerpt
from sinai_spans.io.limits import MAX_POST
from sinai_spans.spans import LabelledSpan, Post, offsets_of


class Mention(NamedTuple):
    """A span in one or more pieces, with the text that its line quotes. `where` names that line."""

    where: str
    pieces: list[LabelledSpan]
    quoted: str | None

    def covered(self, text: str) -> str:
        return " ".join(text[piece.start : piece.end] for piece in self.pieces)

    def fits(self, text: str) -> bool:
        """Whether the text has the quoted words at these offsets. PubTator puts spaces for quotation marks."""
        if not all(piece.start <= piece.end <= len(text) for piece in self.pieces):
            return False
        return self.quoted is None or _words(self.covered(text)) == _words(self.quoted)


def _words(text: str) -> list[str]:
    return text.replace('"', " ").split()


def fitting_text(readings: Sequence[str], mentions: Sequence[Mention], advice: str) -> str:
    """Give the first reading of a document that all of its mentions fit, or raise InputError with the `advice`."""
    for text in readings:
        if all(mention.fits(text) for mention in mentions):
            return text
    wrong = next(mention for mention in mentions if not mention.fits(readings[0]))
    raise InputError(
        f"{wrong.where}: at these offsets the text has {excerpt(wrong.covered(readings[0]))}, not "
        f"{excerpt(wrong.quoted or '')}. {advice}"
    )


def document_post(text: str, spans: Iterable[LabelledSpan], document: str, where: str) -> Post:
    """Make one post of a whole document, with all of its spans. Raises InputError if it is too long for one."""
    if len(text) > MAX_POST:
        raise InputError(f"{where}: its text has {len(text):,} characters, over the limit of {MAX_POST:,} for a post.")
    annotation = trimmed(spans, text)
    return Post(text, offsets_of(annotation), (annotation,), document=document)
