"""Predictions files: the task's submission, or posts that a tagger has marked, as a column file or JSON.

A submission is lines of `id<TAB>[offsets]` in `spans-pred.txt`, alone or in a zip.
"""

import io
import logging
import re
import zipfile
import zlib
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import IO

from sinai_spans.corpus.formats.alignment import aligned_spans
from sinai_spans.corpus.formats.labelled import LabelledTable, ReadOptions
from sinai_spans.corpus.formats.posts import span_corpus, stray_offsets
from sinai_spans.corpus.formats.semeval_csv import parse_offsets
from sinai_spans.errors import InputError, excerpt
from sinai_spans.io.files import replacing
from sinai_spans.io.streams import decode, read_text
from sinai_spans.spans import Annotation, Offsets, Post, offsets_to_annotation
from sinai_spans.tables.columns import has_text
from sinai_spans.tables.reading import read_table
from sinai_spans.tables.token_layout import is_column_file

log = logging.getLogger(__name__)
FILE_NAME = "spans-pred.txt"
MAX_UNZIPPED_BYTES = 256 * 2**20

_LINE = re.compile(r"([0-9]{1,12})[ \t]+(.*)")


def lines(predictions: Iterable[Offsets]) -> Iterator[str]:
    return (f"{index}\t{sorted(offsets)}\n" for index, offsets in enumerate(predictions))


def write(file: IO[bytes], predictions: Iterable[Offsets], *, zipped: bool) -> None:
    content = map(str.encode, lines(predictions))
    if not zipped:
        file.writelines(content)
        return
    with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as archive, archive.open(FILE_NAME, "w") as member:
        member.writelines(content)


def write_predictions(path: Path, predictions: Iterable[Offsets]) -> None:
    with replacing(path) as scratch, scratch.open("wb") as file:
        write(file, predictions, zipped=_is_zip(path))


def read_annotations(path: Path, posts: Sequence[Post] | None = None) -> list[Annotation]:
    """The labelled spans of each of `posts`, from any kind of predictions file."""
    content = _content(path)
    if _is_zip(path) or not (is_column_file(content) or _has_posts(path, content)):
        return list(map(offsets_to_annotation, _checked(content, path, posts)))
    # A pipe can be read only once, so the table is made from the text that is already here.
    with read_table(io.BytesIO(content.encode()), str(path), has_text(None)) as table:
        tagged = span_corpus(LabelledTable.of(table), ReadOptions(tag_column=-1)).posts
    return [post.spans for post in tagged] if posts is None else aligned_spans(tagged, posts, str(path))


def _has_posts(path: Path, content: str) -> bool:
    return path.suffix.lower() == ".conll" or (content.lstrip().startswith(("{", "[")) and '"' in content)


def _content(path: Path) -> str:
    return _unzip(path) if _is_zip(path) else read_text(path)


def read_predictions(path: Path, posts: Sequence[Post] | None = None) -> list[Offsets]:
    """Read one prediction for each of `posts`; with none given, for each id up to the highest."""
    return _checked(_content(path), path, posts)


def _checked(content: str, path: Path, posts: Sequence[Post] | None) -> list[Offsets]:
    found = parse(content, str(path), None if posts is None else len(posts))
    if posts is None:
        return found
    if stray := [index for index, post in enumerate(posts) if stray_offsets(Post(post.text, found[index]))]:
        log.warning(
            "%s: %d prediction(s) have offsets outside their post, the first at id %d. Those offsets count as wrong.",
            *(path, len(stray), stray[0]),
        )
    return found


def parse(content: str, source: str, count: int | None) -> list[Offsets]:
    found: dict[int, Offsets] = {}
    for number, line in enumerate(re.split(r"\r\n|\r|\n", content), 1):
        if not line.strip():
            continue
        where = f"{source}, line {number}"
        match = _LINE.fullmatch(line.strip())
        if not match:
            raise InputError(f"{where}: {excerpt(line)} is not an id, a tab and a list such as [4, 5, 6].")
        index = int(match[1])
        if index in found:
            raise InputError(f"{where}: id {index} appears twice. Give each post one line.")
        if count is not None and index >= count:
            raise InputError(f"{where}: id {index} is past the last post. The ids run from 0 to {count - 1}.")
        found[index] = parse_offsets(match[2], where)
    count = max(found, default=0) + 1 if count is None else count
    if len(found) < count:
        first = next(index for index in range(count) if index not in found)
        raise InputError(
            f"{source} has no line for id {first}, and lacks {count - len(found)} of {count} in all. "
            "Give a post with no span the list []."
        )
    return [found[index] for index in range(count)]


def _is_zip(path: Path) -> bool:
    return path.suffix.lower() == ".zip"


def _unzip(path: Path) -> str:
    try:
        with zipfile.ZipFile(path) as archive, archive.open(FILE_NAME) as file:
            data = file.read(MAX_UNZIPPED_BYTES + 1)
    except KeyError as error:
        raise InputError(f"{path} has no {FILE_NAME} at its top. Zip the file, not its folder.") from error
    except (OSError, EOFError, RuntimeError, zipfile.BadZipFile, zlib.error) as error:
        raise InputError(f"Cannot read the zip {path}: {error}.") from error
    if len(data) > MAX_UNZIPPED_BYTES:
        raise InputError(f"{path} unpacks to over {MAX_UNZIPPED_BYTES // 2**20} MB. Unzip it and name the text file.")
    return decode(data, str(path))
