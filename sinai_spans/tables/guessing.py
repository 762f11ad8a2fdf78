"""Recognising a file's format from its content, and naming the kinds of file that hold no table of posts."""

import logging
import re
from typing import NoReturn

from sinai_spans.errors import InputError
from sinai_spans.io.streams import TextStream
from sinai_spans.tables import headers
from sinai_spans.tables.registry import FORMATS, READ_FORMATS, suffix_of
from sinai_spans.tables.rows import IsHeader
from sinai_spans.tables.token_layout import is_column_file

log = logging.getLogger(__name__)
_UNREAD = {
    "a PDF": rb"%PDF-\d",
    "a PNG image": rb"\x89PNG\r\n",
    "a JPEG image": rb"\xff\xd8\xff",
    "a GIF image": rb"GIF8[79]a.{0,9}[\x00-\x08]",
    "a WebP image": rb"RIFF....WEBP",
    "a TIFF image": rb"II\*\x00|MM\x00\*",
    "a BMP image": rb"BM....\x00\x00\x00\x00",
    "a photo, video or sound file": rb"\x00...ftyp|RIFF....(?:WAVE|AVI )|ID3[\x02-\x04]|OggS\x00",
    "an RTF document": rb"\{\\rtf1",
    "an SQLite database": rb"SQLite format 3\x00",
    "an archive of files": rb"7z\xbc\xaf|Rar!\x1a|.{257}ustar[ \x00]{2}|.{257}ustar\x0000",
    "an old or password-protected Excel or Word file": rb"\xd0\xcf\x11\xe0",
}
_HTML = re.compile(r"\s*<(?:!doctype\s+html|html\b)", re.IGNORECASE)
_XML = re.compile(r"\s*<(?:\?xml|!DOCTYPE|[\w:.-]+\s[^<>]*xmlns)")
_ROOT_ELEMENT = re.compile(r"\s*<([\w:.-]+)[^<>]*>[ \t]*\r?\n\s*<")
_JSON = re.compile(r'\s*(?:\[\s*(?:\{\s*"|\]\s*$|".*"\s*[,\]])|\{\s*")')


def refuse(source: str, kind: str) -> NoReturn:
    raise InputError(f"{source} is {kind}. Save the posts in a format that is read: {', '.join(READ_FORMATS)}.")


def binary_format(head: bytes, source: str) -> str | None:
    """The binary format whose first bytes these are, if any. One that is not read is refused by name."""
    for kind, signature in _UNREAD.items():
        if re.match(signature, head, re.DOTALL):
            refuse(source, kind)
    return next((row.name for row in FORMATS.values() if row.magic and head.startswith(row.magic)), None)


def _refuse_markup(stream: TextStream) -> None:
    """Comments may hold tags too, so a file is refused only if its name or its first tag is that of a document."""
    suffix = suffix_of(stream.source)
    if _HTML.match(stream.head):
        refuse(stream.source, "an HTML page")
    if suffix == ".xml" or _XML.match(stream.head) or (suffix != ".txt" and _ROOT_ELEMENT.match(stream.head)):
        refuse(stream.source, "XML")


def text_format(stream: TextStream, is_header: IsHeader, named: str | None) -> str:
    """Settle a text file's format, given the one that its suffix or the user has `named`.

    In doubt a file is read as lines, which leaves none of its text unread.
    """
    if named != "lines":
        _refuse_markup(stream)
    if named == "tsv" and is_column_file(stream.head):  # Column files are often named .tsv.
        return "conll"
    if named:
        return named
    if _JSON.match(stream.head):
        return "json"
    if is_column_file(stream.head):
        return "conll"
    header = headers.find_header(stream.head, is_header)
    if header is None:
        return "lines"
    if len(header.cells) == 1:
        return "csv" if not header.above and suffix_of(stream.source) != ".txt" else "lines"
    if headers.plainly_heads_a_table(header):
        return "csv"
    if headers.fits_rows_below(header):
        message = "%s is read as one post to a line. If line %d is the header of a table, give --input-format csv."
        log.warning(message, stream.source, header.last_line)
    return "lines"
