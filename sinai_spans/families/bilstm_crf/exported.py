"""An exported BiLSTM-CRF on onnxruntime: a graph for each embedding of the stack, and one for the tagger above them."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from sinai_spans.decoding.raters import Floats
from sinai_spans.embeddings.lookup import ALPHABET_FILE, WORDS_FILE, readable, vector_row
from sinai_spans.io.files import read_json
from sinai_spans.models.base import Array
from sinai_spans.models.choice import ModelChoice
from sinai_spans.models.config import Config, Export
from sinai_spans.runtime.onnx import OnnxScorer, open_stage, stage_file
from sinai_spans.runtime.threads import core_count, on_cores

CHARACTERS = "characters"


class _Vectors:
    """Its graph takes the words' rows, of which the last is for unknown words."""

    def __init__(self, folder: Path) -> None:
        self._rows = {word: row for row, word in enumerate(read_json(folder / WORDS_FILE))}
        self._graph = open_stage(folder / stage_file(0))

    def word_scores(self, posts: Sequence[Sequence[str]]) -> list[Array]:
        rows_by_post = [[vector_row(word, self._rows) for word in words] for words in posts]
        return [self._graph.run(None, {"input": np.array(rows, np.int64)})[0] for rows in rows_by_post]


class _Characters:
    """Its graph takes the rows of one word's characters, of which the first is for unknown ones."""

    def __init__(self, folder: Path) -> None:
        self._rows = {character: row for row, character in enumerate(read_json(folder / ALPHABET_FILE), 1)}
        self._graph = open_stage(folder / stage_file(0))

    def word_scores(self, posts: Sequence[Sequence[str]]) -> list[Array]:
        return [np.concatenate([self._word_vector(word) for word in words]) for words in posts]

    def _word_vector(self, word: str) -> Array:
        rows = [self._rows.get(character, 0) for character in readable(word)]
        vector: Array = self._graph.run(None, {"input": np.array(rows, np.int64)})[0]
        return vector


class ExportedBilstmCrf:
    def __init__(self, choice: ModelChoice, config: Config) -> None:
        assert config.export is not None
        folder = choice.path
        self.threads = choice.threads or core_count()
        self._stack: list[OnnxScorer | _Vectors | _Characters] = []
        for name in sorted(config.origins):
            layout = config.export.encoders.get(name)
            if layout:
                self._stack.append(OnnxScorer(folder / name, Export(layout=layout), 1, self.threads, choice.device))
            else:
                self._stack.append(_Vectors(folder / name))
        if config.settings.characters:
            self._stack.append(_Characters(folder / CHARACTERS))
        self._tagger = open_stage(folder / stage_file(0), choice.device)

    def word_scores(self, posts: Sequence[Sequence[str]]) -> list[Floats]:
        by_embedding = [embedding.word_scores(posts) for embedding in self._stack]
        features = [np.concatenate(parts, axis=1, dtype=np.float32) for parts in zip(*by_embedding, strict=True)]
        return on_cores(self._emissions, features, self.threads, size=len)

    def _emissions(self, features: Array) -> Floats:
        emissions: Floats = self._tagger.run(None, {"input": features})[0].astype(np.float64)
        return emissions
