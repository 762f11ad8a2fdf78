"""The task's files from their pinned commit, and the dev and test posts that rater models never learn from.

The packaged sample posts, which a model wrote and labelled, stand in for it in the demonstration.
"""

import hashlib
import logging
import random
import re
import tempfile
from collections.abc import Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import TypeVar

from sinai_spans.corpus.spans import ANNOTATIONS, COMMENTS, SPANS, read_rater_folder, render_semeval
from sinai_spans.errors import InputError
from sinai_spans.io.files import read_bytes, replacing, sha256, write_text
from sinai_spans.io.text import read_text
from sinai_spans.spans import Post
from sinai_spans.text.words import fold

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

DEV_FILE = "raters_dev.csv"
AnyPost = TypeVar("AnyPost", bound=Post)

POSTS_FILE = Path(__file__).with_name("sample_posts.txt")


class Absent(Exception):
    """The source has no such file."""


def fetch(folder: Path, source: str = UPSTREAM) -> list[Path]:
    """Put the task's files in `folder`. `source` is a URL or folder that holds them, or the repository's layout."""
    for name, digest in TASK_FILES.items():
        if not _get(folder / name, digest, source, [UPSTREAM_FOLDER]):
            raise InputError(f"{source} has neither {name} nor {UPSTREAM_FOLDER}/{name}. Check --source.")
    return [folder / name for name in TASK_FILES]


def fetch_raters(folder: Path, source: str = UPSTREAM) -> list[Path]:
    """Add the rater files and the dev set that is made from them. A mirror of the contest's files may lack them."""
    raters = folder / RATER_FOLDER
    for name, digest in RATER_HASHES.items():
        if not _get(raters / name, digest, source, [UPSTREAM_RATER_FOLDER, RATER_FOLDER]):
            log.warning("%s lacks the rater file %s, which only the raters recipes need.", source, name)
            return []
    write_dev(raters, folder / DEV_FILE)
    return [*(raters / name for name in RATER_HASHES), folder / DEV_FILE]


def _get(target: Path, digest: str, source: str, folders: Sequence[str]) -> bool:
    """Get a file from the top of `source` or one of its `folders`, unless it is here. Say whether it was found."""
    if target.exists():
        if sha256(target) != digest:
            raise InputError(f"{target} exists and is not the task's file. Move it away, or choose another --output.")
        return True
    for place in [*(f"{folder}/{target.name}" for folder in folders), target.name]:
        with suppress(Absent):
            data = _content(f"{source.rstrip('/')}/{place}", digest)
            with replacing(target) as scratch:
                scratch.write_bytes(data)
            log.info("Fetched %s", target.name)
            return True
    return False


def _content(place: str, digest: str) -> bytes:
    if place.lower().startswith(("http://", "https://")):
        return download(place, digest)
    path = Path(place).expanduser()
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
    import requests

    with requests.get(url, stream=True, timeout=30) as reply, Path(output_file).open("wb") as file:
        if reply.status_code == 404:
            raise Absent
        reply.raise_for_status()
        for block in reply.iter_content(2**16):
            file.write(block)
            if file.tell() > MAX_BYTES:
                raise ValueError(f"the reply is larger than {MAX_BYTES // 2**20} MB")


def fingerprint(text: str) -> str:
    return hashlib.sha256(fold(text).encode("utf-8", "replace")).hexdigest()[:16]


@cache
def listed(name: str) -> tuple[str, ...]:
    lines = read_text(Path(__file__).with_name(name)).splitlines()
    return tuple(item for line in lines if not line.startswith("#") for item in line.split())


def write_dev(raters: Path, path: Path) -> None:
    """The dev set is a list of comment ids, so that every copy of the rater files gives the same one."""
    posts = read_rater_folder(raters)
    ids = listed("dev_ids.txt")
    missing = [id_ for id_ in ids if id_ not in posts]
    if missing:
        raise InputError(f"{raters} lacks {len(missing)} of the dev set's comments, such as {missing[0]}.")
    content = render_semeval(posts[id_] for id_ in ids)
    if not path.exists():
        write_text(path, content)
    elif read_text(path) != content:
        raise InputError(f"{path} exists and is not the dev set. Move it away.")


def without_held_out(posts: Sequence[AnyPost], dev: Sequence[Post], source: str) -> list[AnyPost]:
    """Remove the posts that match `dev` or the task's test set, ignoring case and spacing."""
    test_prints = set(listed("test_fingerprints.txt"))
    held_out = test_prints | {fingerprint(post.text) for post in dev}
    prints = [fingerprint(post.text) for post in posts]
    kept = [post for post, found in zip(posts, prints, strict=True) if found not in held_out]
    in_test = sum(found in test_prints for found in prints)
    message = "%s: removed %d post(s) that match dev and %d that match the task's test set. %d remain."
    log.info(message, source, len(posts) - len(kept) - in_test, in_test, len(kept))
    return kept


def marked_to_post(marked: str) -> Post:
    """Read a text whose toxic spans stand in `[[double brackets]]`."""
    text = ""
    offsets: set[int] = set()
    for index, part in enumerate(re.split(r"\[\[|\]\]", marked)):
        if index % 2:
            offsets.update(range(len(text), len(text) + len(part)))
        text += part
    return Post(text, frozenset(offsets))


def sample_posts() -> list[Post]:
    posts = [marked_to_post(line) for line in read_text(POSTS_FILE).splitlines() if not line.startswith("#")]
    random.Random(1).shuffle(posts)
    return posts
