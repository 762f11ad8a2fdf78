"""The task's files, from their pinned commit or a copy of it."""

import io
import logging
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from sinai_spans.corpus.formats.raters import ANNOTATIONS, COMMENTS, SPANS
from sinai_spans.corpus.held_out import DEV_FILE, write_dev
from sinai_spans.errors import InputError
from sinai_spans.io.files import read_bytes, replacing, sha256

log = logging.getLogger(__name__)

UPSTREAM = "https://raw.githubusercontent.com/ipavlopoulos/toxic_spans/beaf170538df8275c3447b2e26070f2f82e55272"
UPSTREAM_FOLDER = "SemEval2021/data"
TRAIN = "tsd_train.csv"
TRIAL = "tsd_trial.csv"
TEST = "tsd_test.csv"
TASK_FILES = {
    TRAIN: "b538ea2d64ed7c306ff8f010a25a5286bef6ce61d469042482ba64efc1ddd6cd",
    TRIAL: "6bb8e9a16470c0269ac8727fd8bb77df68d8fb27955d9f5ff29ad724505622e8",
    TEST: "74f4dd086667fdad6198539ff9201d1f25f3a94c5169da1e7643a949974bf6b8",
}
RATER_FOLDER = "raters"
UPSTREAM_RATER_FOLDER = "data"
RATER_HASHES = {
    COMMENTS: "76cd6ebd10a890d269c0a7e5e451f3da12375219906f314fd9cfb1e18b1a905f",
    ANNOTATIONS: "f67725aa9de73cd4ef9050222f6ae985ef0e33e8da89cb8137ffeb9a1d0fc32b",
    SPANS: "389c6964db5d96d79ecfe038aa4ffe04abafd64b6d6427fbad4ec7fb2c7672aa",
}
CREDIT = "SemEval-2021 Task 5, by Pavlopoulos, Sorensen, Laugier and Androutsopoulos (CC0)."
ATTEMPTS = 4
MAX_BYTES = 64 * 2**20


class Absent(Exception):
    """The source has no such file."""


def fetch(folder: Path, source: str = UPSTREAM) -> list[Path]:
    """Put the task's files in `folder`. `source` is a URL or folder that holds them, or the repository's layout."""
    for name, digest in TASK_FILES.items():
        try:
            _get(folder / name, digest, source, [UPSTREAM_FOLDER])
        except Absent:
            raise InputError(f"{source} has neither {name} nor {UPSTREAM_FOLDER}/{name}. Check --source.") from None
    return [folder / name for name in TASK_FILES]


def fetch_raters(folder: Path, source: str = UPSTREAM) -> list[Path]:
    """Add the rater files and the dev set that is made from them. A mirror of the contest's files may lack them."""
    raters = folder / RATER_FOLDER
    for name, digest in RATER_HASHES.items():
        try:
            _get(raters / name, digest, source, [UPSTREAM_RATER_FOLDER, RATER_FOLDER])
        except Absent:
            log.warning("%s lacks the rater file %s, which only the raters recipes need.", source, name)
            return []
    write_dev(raters, folder / DEV_FILE)
    return [*(raters / name for name in RATER_HASHES), folder / DEV_FILE]


def _get(target: Path, digest: str, source: str, folders: Sequence[str]) -> None:
    if target.exists():
        if sha256(target) == digest:
            return
        raise InputError(f"{target} exists and is not the task's file. Move it away, or choose another --output.")
    data = _find(source, [*(f"{folder}/{target.name}" for folder in folders), target.name], digest)
    with replacing(target) as scratch:
        scratch.write_bytes(data)
    log.info("Fetched %s", target.name)


def _find(source: str, places: Sequence[str], digest: str) -> bytes:
    for place in places:
        try:
            if source.lower().startswith(("http://", "https://")):
                return download(f"{source.rstrip('/')}/{place}", digest)
            return _copy(Path(source).expanduser() / place, digest)
        except Absent:
            continue
    raise Absent


def _copy(path: Path, digest: str) -> bytes:
    if not path.is_file():
        raise Absent
    if sha256(path) != digest:
        raise InputError(f"{path} has the wrong SHA-256: the task's file has {digest}. Use an unchanged copy.")
    return read_bytes(path)


def download(url: str, digest: str | None = None) -> bytes:
    """The content of `url`, after up to `ATTEMPTS` tries. With `digest`, it must have that SHA-256."""
    import pooch

    pooch.get_logger().setLevel(logging.WARNING)
    with tempfile.TemporaryDirectory() as folder:
        name = url.rpartition("/")[2]
        files = pooch.Pooch(Path(folder), "", {name: digest}, {name: url}, retry_if_failed=ATTEMPTS - 1)
        try:
            return Path(files.fetch(name, downloader=_attempt)).read_bytes()
        except (OSError, ValueError) as error:
            advice = "Name another URL or a folder with --source." if digest else "Try again later."
            cause = str(error).rstrip(".")
            raise InputError(f"Cannot fetch {url} in {ATTEMPTS} attempts: {cause}. {advice}") from error


def _attempt(url: str, output_file: str, files: object) -> None:
    """pooch would try a missing file again, though it only means that the source is laid out in another way."""
    import pooch
    from requests import HTTPError

    reply = _Bounded()
    try:
        pooch.HTTPDownloader(chunk_size=2**16)(url, reply, files)
    except HTTPError as error:
        if error.response is not None and error.response.status_code == 404:
            raise Absent from error
        raise
    Path(output_file).write_bytes(reply.getvalue())


class _Bounded(io.BytesIO):
    def write(self, data: Any) -> int:
        if self.tell() + len(data) > MAX_BYTES:
            raise ValueError(f"the reply is larger than {MAX_BYTES // 2**20} MB")
        return super().write(data)
