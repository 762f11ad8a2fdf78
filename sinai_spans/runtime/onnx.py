"""An exported network on onnxruntime.

A run has no padding and takes one thread, so cores are used by giving each its own runs. Where the int8 scales are
fixed, windows of one length share a run. Any other graph quantises by the range of its input, so each window runs
alone, or its answer would depend on its neighbours.
"""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
from tokenizers import Tokenizer

from sinai_spans.decoding.raters import Floats
from sinai_spans.errors import InputError
from sinai_spans.io.files import read_json
from sinai_spans.models.base import Array, Ids, StageOutput, score_by_length
from sinai_spans.models.config import Config, Export
from sinai_spans.runtime.threads import on_cores, stop_if_unwanted
from sinai_spans.text.subwords import ALPHABET_FILE, WORDS_FILE, Subwords, readable, vector_row
from sinai_spans.text.words import Memo

TOKENIZER_FILE = "tokenizer.json"
CHARACTERS = "characters"  # the folder of a BiLSTM-CRF's character embeddings
CPU = "CPUExecutionProvider"
CUDA = "CUDAExecutionProvider"
Input = tuple[Ids, tuple[int, ...]]  # a window's sub-words, and the places of those that stand for words
Embedding = Callable[[Sequence[Sequence[str]]], list[Array]]  # from posts to the (words, width) of each


def stage_file(index: int) -> str:
    return f"stage-{index}.onnx"


class OnnxScorer:
    """Graphs that run in turn. Each takes `input` and gives `output`: ids, then states, and at last scores."""

    def __init__(self, folder: Path, export: Export, stages: int, threads: int, device: str | None = None) -> None:
        if export.layout is None:
            raise ValueError("its config.json does not describe an exported network")
        self.threads = threads
        self.clean_posts = export.clean_posts
        self.most_raters = export.most_raters
        self._tokenizer = Tokenizer.from_file(str(folder / TOKENIZER_FILE))
        self._tokenizer.encode_special_tokens = True
        self.subwords = Subwords(export.layout, self._encode)
        self.graphs = [open_stage(folder / stage_file(index), device=device) for index in range(stages)]
        self._batched = export.batched
        self._output_names = [
            ["post", "output", *(output.name for output in graph.get_outputs() if output.name == "states")]
            for graph in self.graphs
        ]

    def word_scores(self, posts: Sequence[Sequence[str]]) -> list[Floats]:
        return [values.astype(np.float64) for values in self.word_values(posts)]

    def word_values(self, posts: Sequence[Sequence[str]]) -> list[Array]:
        """The graph's output at each word's first sub-word, as (words, columns) for each post."""
        by_post = [[(ids, tuple(places)) for ids, _, places in self.subwords.windows(words)] for words in posts]
        values = score_by_length(self._group_values, chain.from_iterable(by_post), self.threads)
        return [np.concatenate([values[window] for window in windows]) for windows in by_post]

    def run_stage(self, stage: int, inputs: Array) -> StageOutput:
        """A moderator's graphs also give `post`, and the last gives `states` beside its scores."""
        graph = self.graphs[stage]
        names = self._output_names[stage]
        if self._batched:
            logits, values, *states = graph.run(names, {"input": inputs})
        else:
            runs = [graph.run(names, {"input": row[None] if stage else row}) for row in inputs]
            logits, values, *states = (np.stack(parts) for parts in zip(*runs, strict=True))
            values, *states = (array.reshape(*inputs.shape[:2], -1) for array in (values, *states))
        if stage < len(self.graphs) - 1:
            return StageOutput(logits, values, values)
        # A graph that gives no states has those of the exit below it.
        return StageOutput(logits, values, states[0] if states else np.atleast_3d(inputs))

    def _group_values(self, group: list[Input]) -> dict[Input, Array]:
        inputs = np.array([ids for ids, _ in group], np.int64)
        (graph,) = self.graphs  # only a moderator has several, and it runs them by `run_stage`
        outputs = _run(graph, inputs) if self._batched else [_run(graph, ids) for ids in inputs]
        return {window: output[list(window[1])] for window, output in zip(group, outputs, strict=True)}

    def _encode(self, texts: list[str]) -> list[list[int]]:
        return [self._tokenizer.encode(text, add_special_tokens=False).ids for text in texts]


class OnnxBilstmCrf:
    """A graph for each embedding of the stack, and one for the tagger above them."""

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
        features = [np.hstack(parts) for parts in zip(*(embed(posts) for embed in self._stack), strict=True)]
        emissions = on_cores(partial(_run, self._tagger), features, self.threads, size=len)
        return [scores.astype(np.float64) for scores in emissions]


def _open_vectors(folder: Path) -> Embedding:
    """Its graph takes the words' rows, of which the last is for unknown words."""
    rows = Memo(partial(vector_row, {word: row for row, word in enumerate(read_json(folder / WORDS_FILE))}))
    graph = open_stage(folder / stage_file(0))

    def embed(posts: Sequence[Sequence[str]]) -> list[Array]:
        vectors = _run(graph, np.array([rows[word] for words in posts for word in words], np.int64))
        return np.split(vectors, np.cumsum([len(words) for words in posts[:-1]]))

    return embed


def _open_characters(folder: Path) -> Embedding:
    """Its graph takes the rows of one word's characters, of which the first is for unknown ones."""
    rows = {character: row for row, character in enumerate(read_json(folder / ALPHABET_FILE), 1)}
    graph = open_stage(folder / stage_file(0))

    def word_vector(word: str) -> Array:
        return _run(graph, np.array([rows.get(character, 0) for character in readable(word)], np.int64))

    vectors = Memo(word_vector)
    return lambda posts: [np.concatenate([vectors[word] for word in words]) for words in posts]


def _run(graph: Any, values: Array) -> Array:
    stop_if_unwanted()
    output: Array = graph.run(["output"], {"input": values})[0]
    return output


def open_stage(path: Path, device: str | None = None) -> Any:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    options.enable_mem_pattern = False  # it would keep a plan for every length of input
    options.log_severity_level = 3
    return onnxruntime.InferenceSession(
        str(path), options, providers=providers_for(device), disabled_optimizers=["SkipLayerNormFusion"]
    )


def providers_for(device: str | None) -> list[Any]:
    """A GPU is used only if it is named: the int8 operators have only CPU kernels, so states travel to and fro."""
    kind, _, index = (device or "cpu").partition(":")
    if kind != "cuda":
        return [CPU]
    if CUDA not in onnxruntime.get_available_providers():
        raise InputError("This onnxruntime has no CUDA provider. Install onnxruntime-gpu, or choose cpu as the device.")
    return [(CUDA, {"device_id": int(index or 0)}), CPU]
