"""A job's detections so far, kept beside its output so that a stopped job goes on where it was.

The output is always written anew, from the input and the journal, so no format needs to be appended to. Each entry
carries its text's hash and none of the text: from the first row that has changed, the journal is discarded.
"""

import hashlib
import json
import logging
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from sinai_spans.errors import InputError
from sinai_spans.io.files import naming
from sinai_spans.spans import Detection, Span

log = logging.getLogger(__name__)
FORMAT_VERSION = 2
MAX_HEADER_BYTES = 2**16
WORTH_KEEPING = 5.0  # seconds of work
Detect = Callable[[Sequence[str]], Iterable[Detection]]


class Journal:
    def __init__(self, file: IO[bytes], identity: list[object], detect: Detect) -> None:
        self._file = file
        self._detect = detect
        self.recalled = 0
        header = json.dumps({"format_version": FORMAT_VERSION, "job": identity}).encode() + b"\n"
        stored = file.readline(MAX_HEADER_BYTES)
        self.is_resumed = stored == header
        self._is_reading = self.is_resumed
        if not self.is_resumed:
            if stored:
                log.warning("The stopped job's journal %s, so the job starts again.", _mismatch(stored, identity))
            self._cut(0)
            file.write(header)

    def detect(self, texts: Sequence[str]) -> list[Detection]:
        found: list[Detection] = []
        while self._is_reading and len(found) < len(texts):
            if detection := self._recall(texts[len(found)]):
                found.append(detection)
        for detection in self._detect(texts[len(found) :]):
            spans = [(span.start, span.end, span.score, span.label) for span in detection.spans]
            entry = [_hash(detection.text), detection.toxic, detection.score, spans, detection.label_scores]
            if detection.decided_by or detection.markup != "plain":
                entry[3] = [(*place, span.decided_by) for place, span in zip(spans, detection.spans, strict=True)]
                entry += [detection.decided_by, detection.markup]
            self._file.write(json.dumps(entry).encode() + b"\n")
            found.append(detection)
        self._file.flush()
        return found

    def _recall(self, text: str) -> Detection | None:
        at, line = self._file.tell(), self._file.readline()
        try:
            known, toxic, score, spans, label_scores, *of_policy = json.loads(line)
        except (ValueError, TypeError):
            known = None
        if known != _hash(text) or not line.endswith(b"\n"):
            self._cut(at)
            if self.recalled:
                log.info("Resuming after %s posts that were already done.", f"{self.recalled:,}")
            return None
        self.recalled += 1
        spans = tuple(Span(start, end, text[start:end], *rest) for start, end, *rest in spans)
        if not of_policy:
            return Detection(text, toxic, score, spans, label_scores)
        decided_by, markup = of_policy
        return Detection(text, toxic, score, spans, label_scores, tuple(decided_by), markup)

    def _cut(self, at: int) -> None:
        self._is_reading = False
        self._file.seek(at)
        self._file.truncate()


def _mismatch(header: bytes, identity: list[object]) -> str:
    """Say why a journal with this header is of no use. A job's identity begins with the program's version."""
    try:
        stored = json.loads(header)
        is_same_version = stored["format_version"] == FORMAT_VERSION and stored["job"][0] == identity[0]
    except (ValueError, TypeError, LookupError):
        return "is damaged, or from another version of sinai-spans"
    return "is of another model or policy" if is_same_version else "is from another version of sinai-spans"


def _hash(text: str) -> str:
    return hashlib.blake2b(text.encode("utf-8", "surrogatepass"), digest_size=8).hexdigest()


def beside(output: Path, kind: str) -> Path:
    return output.with_name(f".{output.name}.{kind}")


@contextmanager
def sole_writer(output: Path) -> Iterator[None]:
    from filelock import FileLock, Timeout

    lock = FileLock(path := beside(output, "lock"))
    try:
        lock.acquire(timeout=0)
    except Timeout as error:
        raise InputError(f"Another job is writing {output}. Wait for it, or stop it.") from error
    try:
        yield
    finally:
        lock.release()
        path.unlink(missing_ok=True)


@contextmanager
def journalled(output: Path, identity: list[object], detect: Detect) -> Iterator[Detect]:
    path, began = beside(output, "journal"), time.monotonic()
    path.touch()
    with naming(output), path.open("r+b") as file:
        journal = Journal(file, identity, detect)
        try:
            yield journal.detect
        except BaseException:
            if journal.is_resumed or time.monotonic() - began > WORTH_KEEPING:
                log.info("Stopped. A run with the same output and model goes on from here.")
            else:
                file.close()
                path.unlink()
            raise
    path.unlink()
