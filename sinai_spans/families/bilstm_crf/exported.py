"""An exported BiLSTM-CRF on onnxruntime: a graph for each embedding of the stack, and one for the tagger above them."""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from sinai_spans.decoding.raters import Floats
from sinai_spans.io.files import read_json
from sinai_spans.models.base import Array
from sinai_spans.models.config import Config, Export
from sinai_spans.runtime.onnx import OnnxScorer, open_stage, stage_file
from sinai_spans.runtime.threads import on_cores
from sinai_spans.text.subwords import ALPHABET_FILE, WORDS_FILE, readable, vector_row
from sinai_spans.text.words import Memo

CHARACTERS = "characters"
Embedding = Callable[[Sequence[Sequence[str]]], list[Array]]  # from posts to the (words, width) of each


def _run(graph: Any, rows: list[int]) -> Array:
    return np.asarray(graph.run(["output"], {"input": np.array(rows, np.int64)})[0])


def _open_vectors(folder: Path) -> Embedding:
    """Its graph takes the words' rows, of which the last is for unknown words."""
    rows = Memo(partial(vector_row, {word: row for row, word in enumerate(read_json(folder / WORDS_FILE))}))
    graph = open_stage(folder / stage_file(0))

    def embed(posts: Sequence[Sequence[str]]) -> list[Array]:
        vectors = _run(graph, [rows[word] for words in posts for word in words])
        return np.split(vectors, np.cumsum([len(words) for words in posts[:-1]]))

    return embed


def _open_characters(folder: Path) -> Embedding:
    """Its graph takes the rows of one word's characters, of which the first is for unknown ones."""
    rows = {character: row for row, character in enumerate(read_json(folder / ALPHABET_FILE), 1)}
    graph = open_stage(folder / stage_file(0))
    vectors = Memo(lambda word: _run(graph, [rows.get(character, 0) for character in readable(word)]))
    return lambda posts: [np.concatenate([vectors[word] for word in words]) for words in posts]


class ExportedBilstmCrf:
    def __init__(self, folder: Path, config: Config, threads: int, device: str | None) -> None:
        assert config.export is not None
        self.threads = threads
        self._stack: list[Embedding] = []
        for name in sorted(config.origins):
            if name in config.export.encoders:
                export = Export(layout=config.export.encoders[name], batched=name in config.export.batched_encoders)
                self._stack.append(OnnxScorer(folder / name, export, 1, threads, device).word_values)
            else:
                self._stack.append(_open_vectors(folder / name))
        if config.settings.characters:
            self._stack.append(_open_characters(folder / CHARACTERS))
        self._tagger = open_stage(folder / stage_file(0), device)

    def word_scores(self, posts: Sequence[Sequence[str]]) -> list[Floats]:
        """The LSTM reads each post alone, since its scales follow its input."""
        by_post = list(zip(*(embed(posts) for embed in self._stack), strict=True))
        return on_cores(self._emissions, by_post, self.threads, size=lambda parts: len(parts[0]))

    def _emissions(self, parts: Sequence[Array]) -> Floats:
        emissions: Floats = self._tagger.run(["output"], {"input": np.hstack(parts)})[0].astype(np.float64)
        return emissions
