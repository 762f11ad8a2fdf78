"""Features of frozen encoders on disk, so that each post is encoded once for all recipes."""

import hashlib
import json
import sqlite3
from collections.abc import Callable, Sequence
from contextlib import closing
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from sinai_spans.errors import InputError
from sinai_spans.io.progress import progress

FORMAT_VERSION = 1
POSTS_PER_COMMIT = 128

Words = Sequence[str]


def cached_features(
    folder: Path,
    encoder: dict[str, object],
    posts: Sequence[Words],
    encode: Callable[[Sequence[Words]], list[Tensor]],
    *,
    width: int,
    half: bool,
) -> list[Tensor]:
    """Features for each post. `encoder` holds everything but the words that they depend on."""
    path = folder / "features" / f"{_digest([FORMAT_VERSION, encoder, half])[:32]}.sqlite"
    path.parent.mkdir(parents=True, exist_ok=True)
    dtype = np.dtype("<f2" if half else "<f4")
    keys = [_digest(list(words)) for words in posts]
    try:
        with closing(sqlite3.connect(path, timeout=600)) as database:
            database.execute("CREATE TABLE IF NOT EXISTS features (words TEXT PRIMARY KEY, data BLOB NOT NULL)")
            known = {key for (key,) in database.execute("SELECT words FROM features")}
            missing = {key: words for key, words in zip(keys, posts, strict=True) if key not in known}
            queue = sorted(missing, key=lambda key: len(missing[key]))
            with progress("Encoding words", sum(map(len, missing.values()))) as advance:
                for start in range(0, len(queue), POSTS_PER_COMMIT):
                    chunk = queue[start : start + POSTS_PER_COMMIT]
                    features = encode([missing[key] for key in chunk])
                    blobs = [part.numpy().astype(dtype).tobytes() for part in features]
                    with database:
                        database.executemany(
                            "INSERT OR IGNORE INTO features VALUES (?, ?)", zip(chunk, blobs, strict=True)
                        )
                    advance(sum(map(len, features)))
            rows = (database.execute("SELECT data FROM features WHERE words = ?", [key]).fetchone() for key in keys)
            return [torch.from_numpy(np.frombuffer(data, dtype).reshape(-1, width).copy()) for (data,) in rows]
    except sqlite3.Error as error:
        raise InputError(f"Cannot use the feature cache {path}: {error}. It is safe to delete.") from error


def _digest(value: object) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()
