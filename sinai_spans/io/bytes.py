"""A file's bytes: decompressing them, and looking at the first ones, even in a pipe that is still being written."""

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
from collections.abc import Callable
from functools import partial
from typing import IO, Any, NamedTuple, cast

from sinai_spans.errors import InputError

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd


DAMAGE = (OSError, EOFError, zlib.error, lzma.LZMAError, zstd.ZstdError)
BLOCK_BYTES = 2**16
# Reddit's dumps are packed with `--long=31`.
_LONG_WINDOW: dict[int, int] = {zstd.DecompressionParameter.window_log_max: 31}

HEAD_BYTES = 2**16
PATIENCE = 0.25  # seconds that a pipe has, after its first line, to send more of its head
MAX_SEARCH_BLOCKS = 4096
SAMPLE_BLOCKS = 8


class _Streams(io.RawIOBase):
    """Every stream of a packed file, in turn. `bz2.open` and `lzma.open` stop in silence at padding or damage."""

    def __init__(self, file: io.BufferedReader, new_decompressor: Callable[[], Any]) -> None:
        self._file = file
        self._new_decompressor = new_decompressor
        self._decompressor = new_decompressor()

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        unpacked = b""
        while not unpacked:
            packed = b""
            if self._decompressor.eof:
                packed = self._start_of_next_stream()
                if not packed:
                    return 0
                self._decompressor = self._new_decompressor()
            elif self._decompressor.needs_input:
                packed = self._file.read1(BLOCK_BYTES)
                if not packed:
                    raise EOFError("it ends before its packed data does")
            unpacked = self._decompressor.decompress(packed, len(buffer))
        buffer[: len(unpacked)] = unpacked
        return len(unpacked)

    def _start_of_next_stream(self) -> bytes:
        """Pass over the zeros that may pad a stream. At the file's end, this gives nothing."""
        start: bytes = self._decompressor.unused_data.lstrip(b"\0")
        while not start and self._file.peek(1):
            start = self._file.read1(BLOCK_BYTES).lstrip(b"\0")
        return start


def _every_stream(new_decompressor: Callable[[], Any]) -> Callable[[Any], Any]:
    return lambda file: io.BufferedReader(_Streams(file, new_decompressor))


class Packing(NamedTuple):
    signature: bytes  # a pattern for the file's first bytes
    reader: Callable[[Any], Any]
    writer: Callable[[Any], Any]


PACKINGS = {
    ".gz": Packing(rb"\x1f\x8b", gzip.open, lambda file: gzip.GzipFile("", "wb", 6, file, mtime=0)),
    ".zst": Packing(
        rb"\x28\xb5\x2f\xfd|[\x50-\x5f]\x2a\x4d\x18",
        _every_stream(partial(zstd.ZstdDecompressor, options=_LONG_WINDOW)),
        partial(zstd.open, mode="wb"),
    ),
    ".bz2": Packing(
        rb"BZh[1-9](?:1AY&SY|\x17rE8P\x90)", _every_stream(bz2.BZ2Decompressor), partial(bz2.open, mode="wb")
    ),
    ".xz": Packing(rb"\xfd7zXZ\x00", _every_stream(lzma.LZMADecompressor), partial(lzma.open, mode="wb")),
}


def unpacker(head: bytes, file: Any) -> IO[bytes] | None:
    """The unpacked bytes of a file that begins with `head`, or None if it is not packed."""
    packing = next((packing for packing in PACKINGS.values() if re.match(packing.signature, head)), None)
    return packing.reader(io.BufferedReader(file)) if packing else None


def is_pipe(file: IO[bytes]) -> bool:
    """Whether its bytes arrive over time, as they do from another program or a keyboard."""
    try:
        return not stat.S_ISREG(os.fstat(file.fileno()).st_mode)
    except OSError:
        return False


def peek(file: IO[bytes], source: str, limit: int | None = None) -> tuple[bytes, IO[bytes]]:
    """The first bytes of a file, and the whole file to read, up to `limit` bytes."""
    if is_pipe(file):
        file = getattr(file, "raw", file)  # a buffer would wait until it is full
        head = _head_of_pipe(file, source)
    else:
        head = read_block(file, HEAD_BYTES, source)
    return head, cast(IO[bytes], _Rejoined(head, file, source, limit))


def _head_of_pipe(pipe: IO[bytes], source: str) -> bytes:
    head = b""
    deadline = None
    while len(head) < HEAD_BYTES:
        if deadline and not _has_bytes(pipe, deadline):
            break
        more = read_block(pipe, HEAD_BYTES - len(head), source)
        if not more:
            break
        head += more
        if not deadline and b"\n" in more:
            deadline = time.monotonic() + PATIENCE
    return head


def _has_bytes(pipe: IO[bytes], deadline: float) -> bool:
    """Windows cannot wait on a pipe, so there the head is what came with the first line."""
    return os.name == "posix" and bool(select.select([pipe], [], [], max(deadline - time.monotonic(), 0))[0])


def sample_beyond_ascii(file: IO[bytes], source: str) -> bytes:
    """Gather the blocks that show a seekable file's encoding, which may lie far past its head. The file stays put."""
    start = file.tell()
    blocks: list[bytes] = []
    for _ in range(MAX_SEARCH_BLOCKS):
        block = read_block(file, HEAD_BYTES, source)
        block += file.readline(HEAD_BYTES)  # so that no character is cut
        if not block.isascii():
            blocks.append(block)
        if not block or len(blocks) == SAMPLE_BLOCKS:
            break
    file.seek(start)
    return b"".join(blocks)


def read_block(file: IO[bytes], size: int, source: str) -> bytes:
    try:
        return file.read(size)
    except DAMAGE as error:
        raise InputError(f"Cannot read {source}, which is damaged: {error}. Use a whole copy of the file.") from error


class _Rejoined(io.RawIOBase):
    def __init__(self, head: bytes, rest: IO[bytes], source: str, limit: int | None) -> None:
        self._head = io.BytesIO(head)
        self._rest = rest
        self._source = source
        self._limit = limit
        self._count = 0

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        data = self._head.read(len(buffer)) or read_block(self._rest, len(buffer), self._source)
        self._count += len(data)
        if self._limit and self._count > self._limit:
            raise InputError(f"{self._source} unpacks to over {self._limit // 2**20} MB. Split it.")
        buffer[: len(data)] = data
        return len(data)
