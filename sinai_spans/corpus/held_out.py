"""The posts that the rater models never learn from: the fixed dev set, and the task's test set."""

import hashlib
import logging
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import TypeVar

from sinai_spans.corpus.formats import semeval_csv
from sinai_spans.corpus.formats.raters import read_rater_folder
from sinai_spans.errors import InputError
from sinai_spans.io.files import write_text
from sinai_spans.io.streams import read_text
from sinai_spans.spans import Post
from sinai_spans.text.splitters import fold

log = logging.getLogger(__name__)
DEV_FILE = "raters_dev.csv"
AnyPost = TypeVar("AnyPost", bound=Post)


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
    content = semeval_csv.render(posts[id_] for id_ in ids)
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
