"""The task's files, from their pinned commit or a copy of it."""

import hashlib
import http.client
import logging
import time
import urllib.error
import urllib.request
from pathlib import Path

from sinai_spans.errors import InputError
from sinai_spans.files import read_bytes, replacing, sha256

log = logging.getLogger(__name__)

UPSTREAM = "https://raw.githubusercontent.com/ipavlopoulos/toxic_spans/beaf170538df8275c3447b2e26070f2f82e55272"
UPSTREAM_FOLDER = "SemEval2021/data"
TRAIN, TRIAL, TEST = "tsd_train.csv", "tsd_trial.csv", "tsd_test.csv"
TASK_FILES = {
    TRAIN: "b538ea2d64ed7c306ff8f010a25a5286bef6ce61d469042482ba64efc1ddd6cd",
    TRIAL: "6bb8e9a16470c0269ac8727fd8bb77df68d8fb27955d9f5ff29ad724505622e8",
    TEST: "74f4dd086667fdad6198539ff9201d1f25f3a94c5169da1e7643a949974bf6b8",
}
CREDIT = "SemEval-2021 Task 5, by Pavlopoulos, Sorensen, Laugier and Androutsopoulos (CC0)."
ATTEMPTS = 4
FIRST_PAUSE_SECONDS = 1.0
TIMEOUT_SECONDS = 30
MAX_BYTES = 64 * 2**20


class _Absent(Exception):
    pass


def fetch(folder: Path, source: str = UPSTREAM) -> list[Path]:
    """Put the task's files in `folder`. `source` is a URL or folder that holds them, or the repository's layout."""
    for name, digest in TASK_FILES.items():
        target = folder / name
        if target.exists():
            if sha256(target) == digest:
                continue
            raise InputError(f"{target} exists and is not the task's file. Move it away, or choose another --output.")
        data = _find(source, name, digest)
        with replacing(target) as scratch:
            scratch.write_bytes(data)
        log.info("Fetched %s", name)
    return [folder / name for name in TASK_FILES]


def _find(source: str, name: str, digest: str) -> bytes:
    for place in (f"{UPSTREAM_FOLDER}/{name}", name):
        try:
            if source.lower().startswith(("http://", "https://")):
                return _download(f"{source.rstrip('/')}/{place}", digest)
            return _copy(Path(source).expanduser() / place, digest)
        except _Absent:
            continue
    raise InputError(f"{source} has neither {name} nor {UPSTREAM_FOLDER}/{name}. Check --source.")


def _copy(path: Path, digest: str) -> bytes:
    if not path.is_file():
        raise _Absent
    data = read_bytes(path)
    if hashlib.sha256(data).hexdigest() != digest:
        raise InputError(f"{path} has the wrong SHA-256: the task's file has {digest}. Use an unchanged copy.")
    return data


def _download(url: str, digest: str) -> bytes:
    for attempt in range(1, ATTEMPTS + 1):
        try:
            with urllib.request.urlopen(url, timeout=TIMEOUT_SECONDS) as reply:
                data: bytes = reply.read(MAX_BYTES)
                cut_off = bool(reply.length) and len(data) < MAX_BYTES
            if hashlib.sha256(data).hexdigest() == digest:
                return data
            cause = "the reply was cut off" if cut_off else "the reply has the wrong SHA-256"
        except urllib.error.HTTPError as error:
            error.close()
            if error.code == 404:
                raise _Absent from error
            cause = str(error)
        except (OSError, ValueError, http.client.HTTPException) as error:
            cause = str(error)
        if attempt < ATTEMPTS:
            log.warning("%s: %s. Trying again.", url, cause)
            time.sleep(FIRST_PAUSE_SECONDS * 2 ** (attempt - 1))
    raise InputError(f"Cannot fetch {url} in {ATTEMPTS} attempts: {cause}. Name another URL or a folder with --source.")
