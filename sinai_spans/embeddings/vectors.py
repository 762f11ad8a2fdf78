"""Static word vectors: GloVe or word2vec through gensim, stored as safetensors and JSON."""

import contextlib
import hashlib
import json
import logging
import re
import socket
import sys
from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from pathlib import Path
from unittest import mock

import numpy as np
import torch
from safetensors.torch import load_file, save_file
from torch import Tensor

from sinai_spans.errors import InputError
from sinai_spans.io.files import read_json, replacing, sha256, write_text
from sinai_spans.text.subwords import WORDS_FILE, vector_row
from sinai_spans.text.words import Memo

log = logging.getLogger(__name__)
MATRIX_FILE = "vectors.safetensors"
TIMEOUT_SECONDS = 30
ADVICE = "Name a GloVe or word2vec file with --set vectors=FILE."


class WordVectors:
    """A row of `matrix` for each word. A further, last row is for unknown words, which are otherwise all zeros."""

    def __init__(self, words: list[str], matrix: Tensor) -> None:
        self.words = words
        self.matrix = matrix
        self.width: int = matrix.shape[1]
        self._rows = Memo(partial(vector_row, {word: row for row, word in enumerate(words)}))

    def features(self, posts: Sequence[Sequence[str]]) -> list[Tensor]:
        """(words, width) for each post."""
        rows = torch.tensor([self._rows[word] for words in posts for word in words], dtype=torch.long)
        has_row = (rows >= 0) | (len(self.matrix) > len(self.words))
        return list((self.matrix[rows] * has_row[:, None]).split([len(words) for words in posts]))

    def table(self) -> Tensor:
        """The matrix with its row for unknown words, as Flair and the exported graph hold it."""
        return torch.cat([self.matrix, torch.zeros(1, self.width)])[: len(self.words) + 1]

    def digest(self) -> str:
        return digest_weights(json.dumps(self.words), {"vectors": self.matrix})

    def save(self, folder: Path) -> None:
        write_text(folder / WORDS_FILE, json.dumps(self.words))
        with replacing(folder / MATRIX_FILE) as scratch:
            save_file({"vectors": self.matrix}, scratch)

    @classmethod
    def load(cls, folder: Path) -> "WordVectors":
        return cls(read_json(folder / WORDS_FILE), load_file(folder / MATRIX_FILE)["vectors"])


def digest_weights(description: str, weights: Mapping[str, Tensor]) -> str:
    digest = hashlib.sha256(description.encode())
    for _, weight in sorted(weights.items()):
        digest.update(np.ascontiguousarray(weight.cpu().float()).data)
    return digest.hexdigest()


def open_vectors(name: str, cache: Path) -> WordVectors:
    """Read a file, or a set that gensim's downloader knows. Parsing is slow, so its result is cached."""
    path = Path(name).expanduser()
    if not path.is_file():
        if not re.fullmatch(r"[a-z0-9]+(-[a-z0-9]+)+", name):
            raise InputError(f"There is no file of word vectors {name}. {ADVICE}")
        path = _download(name)
    parsed = cache / "vectors" / sha256(path)[:32]
    if not (parsed / MATRIX_FILE).exists():
        log.info("Reading word vectors from %s", path)
        _parse(path).save(parsed)
    return WordVectors.load(parsed)


def _download(name: str) -> Path:
    """gensim asks for its index even when it has the vectors, and would wait for ever on a silent connection."""
    import gensim.downloader

    downloaded = Path(gensim.downloader.BASE_DIR) / name / f"{name}.gz"
    if downloaded.is_file():
        return downloaded
    timeout = socket.getdefaulttimeout()
    socket.setdefaulttimeout(TIMEOUT_SECONDS)
    try:
        with contextlib.redirect_stdout(sys.stderr), mock.patch.object(gensim.downloader.logger, "disabled", True):
            # With `return_path`, gensim does not run the loader script that it downloads.
            return Path(gensim.downloader.load(name, return_path=True))
    except Exception as error:  # gensim raises a bare Exception for a bad checksum
        raise InputError(f"gensim cannot download the word vectors {name}: {error}. {ADVICE}") from error
    finally:
        socket.setdefaulttimeout(timeout)


def _parse(path: Path) -> WordVectors:
    from gensim.models import KeyedVectors
    from gensim.utils import open as open_compressed

    try:
        with open_compressed(str(path), "rb") as file:
            first = file.readline(1 << 20)
            has_header = re.fullmatch(rb"\d+ \d+\s*", first) is not None
            row = file.readline(1 << 20) if has_header else first
            binary = has_header and re.fullmatch(rb"\S+( [-+.\deE]+)+\s*", row) is None
            if not binary:
                _check_widths(file, row.rstrip().count(b" "), first_number=2 + has_header)
        vectors = KeyedVectors.load_word2vec_format(str(path), binary=binary, no_header=not has_header)
    except (ValueError, EOFError, OSError, TypeError) as error:
        raise InputError(f"{path} is not a whole GloVe or word2vec file: {str(error)[:200]}. {ADVICE}") from error
    rows = [row for row, word in enumerate(vectors.index_to_key) if word is not None]  # gensim blanks a repeated word
    matrix = torch.from_numpy(vectors.vectors[rows])
    if not matrix.numel() or not matrix.isfinite().all():
        raise InputError(f"{path} holds no vectors, or values that are not finite. {ADVICE}")
    return WordVectors([vectors.index_to_key[row] for row in rows], matrix)


def _check_widths(lines: Iterable[bytes], width: int, first_number: int) -> None:
    """gensim would spread a row's single value over a whole vector, and names no line for other short rows."""
    for number, line in enumerate(lines, first_number):
        count = line.rstrip().count(b" ")
        if count != width:
            raise ValueError(f"line {number} has {count} value(s), not {width}")
