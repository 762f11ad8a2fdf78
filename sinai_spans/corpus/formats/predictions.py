"""The task's submission: lines of `id<TAB>[offsets]` in `spans-pred.txt`, alone or in a zip."""

import logging
import re
import zipfile
import zlib
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import IO

from sinai_spans.corpus.formats.posts import stray_offsets
from sinai_spans.corpus.formats.span_cells import parse_offsets
from sinai_spans.errors import InputError, excerpt
from sinai_spans.io.files import replacing
from sinai_spans.io.streams import decode, read_text
from sinai_spans.spans import Offsets, Post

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


def read_predictions(path: Path, posts: Sequence[Post] | None = None) -> list[Offsets]:
    """Read a submission's line for each of `posts` or, with none given, for each id up to the highest.

    Raises:
        InputError: A line is malformed, repeated or missing.
    """
    content = _unzip(path) if _is_zip(path) else read_text(path)
    return parse_submission(content, path, posts)


def parse_submission(content: str, path: Path, posts: Sequence[Post] | None) -> list[Offsets]:
    """Do as `read_predictions` does, with the `content` that has been read from `path` already."""
    found = parse(content, str(path), None if posts is None else len(posts))
    if posts is None:
        return found
    stray = [index for index, post in enumerate(posts) if stray_offsets(Post(post.text, found[index]))]
    if stray:
        log.warning(
            "%s: %d prediction(s) have offsets outside their post, the first at id %d. Those offsets count as wrong.",
            path,
            len(stray),
            stray[0],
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
