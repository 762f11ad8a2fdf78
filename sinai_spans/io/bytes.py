"""A file's bytes in blocks, decompressed, even from a pipe that is still being written."""

import bz2
import gzip
import io
import lzma
import os
import re
import select
import stat
import sys
import time
import zlib
from collections.abc import Callable, Iterator
from functools import partial
from itertools import chain, islice
from typing import IO, Any, NamedTuple

from sinai_spans.errors import InputError
from sinai_spans.io.files import MAX_ROW

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

BLOCK_BYTES = 2**16
HEAD_LINES = 22  # which hold a table's header under the longest title
PATIENCE = 0.25  # seconds that a pipe has, after its first line, to send more of its head
MAX_SEARCH_BLOCKS = 4096
SAMPLE_BLOCKS = 8
# Reddit's dumps are compressed with `--long=31`.
_LONG_WINDOW: dict[int, int] = {zstd.DecompressionParameter.window_log_max: 31}


class _BlockFile(io.RawIOBase):
    def __init__(self, blocks: Iterator[bytes]) -> None:
        self._blocks = filter(None, blocks)
        self._rest = memoryview(b"")

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        block = self._rest or memoryview(next(self._blocks, b""))
        count = min(len(block), len(buffer))
        buffer[:count] = block[:count]
        self._rest = block[count:]
        return count


def as_file(blocks: Iterator[bytes]) -> IO[bytes]:
    """Blocks of bytes, for a library that reads a file."""
    return io.BufferedReader(_BlockFile(blocks))


def _every_stream(new_decompressor: Callable[[], Any], blocks: Iterator[bytes]) -> Iterator[bytes]:
    """Decompress each stream of a file in turn. `bz2.open` and `lzma.open` stop in silence at padding or damage."""
    decompressor = None
    for block in blocks:
        while decompressor or block.lstrip(b"\0"):
            if decompressor is None:
                decompressor = new_decompressor()
                block = block.lstrip(b"\0")
            yield decompressor.decompress(block, BLOCK_BYTES)
            block = decompressor.unused_data
            if decompressor.eof:
                decompressor = None
            elif decompressor.needs_input:
                break
    if decompressor:
        raise EOFError("it ends before its compressed data does")


class Compression(NamedTuple):
    signature: bytes  # a pattern for the file's first bytes
    decompressor: Callable[[], Any] | None  # None for gzip, whose own reader takes every stream
    writer: Callable[[Any], Any]


COMPRESSIONS = {
    ".gz": Compression(rb"\x1f\x8b", None, lambda file: gzip.GzipFile("", "wb", 6, file, mtime=0)),
    ".zst": Compression(
        rb"\x28\xb5\x2f\xfd|[\x50-\x5f]\x2a\x4d\x18",
        partial(zstd.ZstdDecompressor, options=_LONG_WINDOW),
        partial(zstd.open, mode="wb"),
    ),
    ".bz2": Compression(rb"BZh[1-9](?:1AY&SY|\x17rE8P\x90)", bz2.BZ2Decompressor, partial(bz2.open, mode="wb")),
    ".xz": Compression(rb"\xfd7zXZ\x00", lzma.LZMADecompressor, partial(lzma.open, mode="wb")),
}


def _compression_of(head: bytes) -> Compression | None:
    return next((each for each in COMPRESSIONS.values() if re.match(each.signature, head)), None)


def is_pipe(file: IO[bytes]) -> bool:
    """Whether its bytes arrive over time, as they do from another program or a keyboard."""
    try:
        return not stat.S_ISREG(os.fstat(file.fileno()).st_mode)
    except OSError:
        return False


def is_plain_file(file: IO[bytes]) -> bool:
    """Whether a reader can move about in its content, which it cannot in a pipe or a compressed file."""
    if is_pipe(file) or not file.seekable():
        return False
    head = file.read(16)
    file.seek(-len(head), os.SEEK_CUR)
    return _compression_of(head) is None


def read_blocks(file: IO[bytes], source: str, limit: int | None = None) -> Iterator[bytes]:
    """Give a file's decompressed bytes. The first block is its head, to tell its format by.

    Raises:
        InputError: The file, which messages call `source`, is damaged or has over `limit` bytes.
    """
    size = 0
    try:
        blocks = _blocks(file)
        head = next(blocks)
        blocks = chain([head], blocks)
        compression = _compression_of(head)
        if compression and compression.decompressor:
            blocks = _blocks(as_file(_every_stream(compression.decompressor, blocks)))
        elif compression:
            blocks = _blocks(gzip.GzipFile(fileobj=as_file(blocks)))
        for block in blocks:
            size += len(block)
            if limit and size > limit:
                raise InputError(f"{source} unpacks to over {limit // 2**20} MB. Split it.")
            yield block
    except (OSError, EOFError, zlib.error, lzma.LZMAError, zstd.ZstdError) as error:
        raise InputError(f"Cannot read {source}, which is damaged: {error}. Use a whole copy of the file.") from error


def _blocks(file: Any) -> Iterator[bytes]:
    """The first block is the head, which is longer where the first lines are, and shorter where a pipe pauses."""
    is_live = is_pipe(file)
    reader = getattr(file, "raw", file) if is_live else file  # a buffer would wait until it is full
    blocks = iter(partial(reader.read, BLOCK_BYTES), b"")
    head = bytearray()
    lines = 0
    deadline = None
    for block in blocks:
        head += block
        lines += max(block.count(b"\n"), block.count(b"\r"))
        if len(head) > MAX_ROW or (len(head) >= BLOCK_BYTES and lines >= HEAD_LINES):
            break
        if is_live and lines:
            deadline = deadline or time.monotonic() + PATIENCE
            # Windows cannot wait on a pipe, so there the head is what came with the first line.
            if os.name != "posix" or not select.select([file], [], [], max(deadline - time.monotonic(), 0))[0]:
                break
    yield bytes(head)
    yield from blocks


def sample_beyond_ascii(file: IO[bytes]) -> bytes:
    """Gather the blocks that show a plain file's encoding, which may lie far past its head. The file stays put."""
    start = file.tell()
    blocks = iter(lambda: file.read(BLOCK_BYTES) + file.readline(BLOCK_BYTES), b"")  # so that no character is cut
    telling = (block for block in islice(blocks, MAX_SEARCH_BLOCKS) if not block.isascii())
    sample = b"".join(islice(telling, SAMPLE_BLOCKS))
    file.seek(start)
    return sample
