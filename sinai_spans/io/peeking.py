"""A look at a file's first bytes before it is read, which also works on a pipe that is still being written."""

import io
import os
import select
import stat
import time
from typing import IO, Any, cast

from sinai_spans.errors import InputError
from sinai_spans.io.packing import DAMAGE

HEAD_BYTES = 2**16
PATIENCE = 0.25  # seconds that a pipe has, after its first line, to send more of its head
MAX_SEARCH_BLOCKS = 4096
SAMPLE_BLOCKS = 8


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
