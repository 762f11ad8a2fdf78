"""Compressed files: gzip, Zstandard, bzip2 and xz."""

import bz2
import gzip
import io
import lzma
import re
import sys
import zlib
from collections.abc import Callable
from functools import partial
from typing import IO, Any, NamedTuple

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

DAMAGE = (OSError, EOFError, zlib.error, lzma.LZMAError, zstd.ZstdError)
BLOCK_BYTES = 2**16
# Reddit's dumps are packed with `--long=31`.
_LONG_WINDOW: dict[int, int] = {zstd.DecompressionParameter.window_log_max: 31}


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
