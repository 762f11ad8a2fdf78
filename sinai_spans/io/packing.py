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
_LONG_WINDOW = {zstd.DecompressionParameter.window_log_max: 31}  # Reddit's dumps are packed with `--long=31`


class Packing(NamedTuple):
    signature: bytes  # a pattern for the file's first bytes
    reader: Callable[[Any], Any]
    writer: Callable[[Any], Any]


PACKINGS = {
    ".gz": Packing(rb"\x1f\x8b", gzip.open, lambda file: gzip.GzipFile("", "wb", 6, file, mtime=0)),
    ".zst": Packing(
        rb"\x28\xb5\x2f\xfd|[\x50-\x5f]\x2a\x4d\x18",
        partial(zstd.open, options=_LONG_WINDOW),
        partial(zstd.open, mode="wb"),
    ),
    ".bz2": Packing(rb"BZh[1-9](?:1AY&SY|\x17rE8P\x90)", bz2.open, partial(bz2.open, mode="wb")),
    ".xz": Packing(rb"\xfd7zXZ\x00", lzma.open, partial(lzma.open, mode="wb")),
}


def unpacker(head: bytes, file: Any) -> IO[bytes] | None:
    """The unpacked bytes of a file that begins with `head`, or None if it is not packed."""
    packing = next((packing for packing in PACKINGS.values() if re.match(packing.signature, head)), None)
    return packing.reader(io.BufferedReader(file)) if packing else None
