"""A BiLSTM-CRF as the graphs that `runtime/onnx.py` runs. Its embeddings and its LSTM are int8."""

from pathlib import Path

import numpy as np
from torch import nn

from sinai_spans.embeddings.encoder import FrozenEncoder
from sinai_spans.embeddings.vectors import WordVectors
from sinai_spans.errors import InputError
from sinai_spans.families.bilstm_crf.network import BilstmCrfNetwork
from sinai_spans.io.files import write_json
from sinai_spans.models.config import Export
from sinai_spans.networks import onnx_export
from sinai_spans.networks.onnx_export import MICROSOFT, WEIGHT_LIMIT, Array, Graph, array, quantize_rows
from sinai_spans.runtime.onnx import CHARACTERS, stage_file
from sinai_spans.text.subwords import ALPHABET_FILE, WORDS_FILE

ONNX_GATES = [0, 3, 1, 2]  # torch orders an LSTM's gates input, forget, cell, output; ONNX input, output, forget, cell


def export_bilstm_crf(network: BilstmCrfNetwork, folder: Path) -> Export:
    others = [setting for setting, part in network.parts.items() if not isinstance(part, WordVectors | FrozenEncoder)]
    if others:
        names = ", ".join(network.origins[setting].name for setting in others)
        raise InputError(
            f"These embeddings cannot be exported: {names}. Word vectors can, and so can a transformer that gives the "
            "mean of some layers at each word's first sub-word. Use the model unexported."
        )
    export = Export()
    for name, part in network.parts.items():
        (folder / name).mkdir()
        graph = Graph()
        if isinstance(part, WordVectors):
            write_json(folder / name / WORDS_FILE, part.words)
            features = graph.int8_lookup("input", array(part.table()))
        elif isinstance(part, FrozenEncoder):
            onnx_export.write_tokenizer(part.encoder, folder / name)
            features = onnx_export.add_encoder(graph, part.encoder, folder / name, part.layers)
            export.encoders[name] = part.encoder.subwords.layout
            if onnx_export.is_bert_like(part.encoder):
                export.batched_encoders.append(name)
        graph.save(folder / name / stage_file(0), {"output": features}, takes_ids=True)
    if network.settings.characters:
        (folder / CHARACTERS).mkdir()
        _write_characters(network, folder / CHARACTERS)
    _write_tagger(network, folder)
    return export


def _write_characters(network: BilstmCrfNetwork, folder: Path) -> None:
    write_json(folder / ALPHABET_FILE, network.alphabet)
    characters = network.module.embeddings.embeddings[-1]
    graph = Graph()
    embedded = graph.add("Gather", array(characters.char_embedding.weight), "input")
    _, last_states = _add_bilstm(graph, embedded, characters.char_rnn, 0)
    graph.save(folder / stage_file(0), {"output": last_states}, takes_ids=True)


def _write_tagger(network: BilstmCrfNetwork, folder: Path) -> None:
    """The graph takes one post's (words, width), as the embeddings give them, and gives its (words, tags)."""
    tagger = network.module
    centre, scale = network.standardisation()
    graph = Graph()
    values = graph.add("Mul", graph.add("Sub", "input", array(centre)), array(scale))
    if tagger.reproject_embeddings:
        values = graph.linear(values, array(tagger.embedding2nn.weight), array(tagger.embedding2nn.bias))
    for layer in range(network.settings.rnn_layers):
        values, _ = _add_bilstm(graph, values, tagger.rnn, layer)
    tags = len(network.scheme.names)  # Flair's CRF has two more rows, for the start and the stop
    emissions = graph.linear(values, array(tagger.linear.weight)[:tags], array(tagger.linear.bias)[:tags])
    graph.save(folder / stage_file(0), {"output": emissions}, takes_ids=False)


def _add_bilstm(graph: Graph, values: str, rnn: nn.LSTM, layer: int) -> tuple[str, str]:
    """One layer over (steps, width). It gives the (steps, both directions) states, and the last of each direction."""

    def both_directions(name: str) -> Array:
        weights = np.stack([array(getattr(rnn, f"{name}_l{layer}{suffix}")) for suffix in ("", "_reverse")])
        by_gate = weights.reshape(2, 4, -1)
        return by_gate[:, ONNX_GATES].reshape(weights.shape)

    biases = np.concatenate([both_directions("bias_ih"), both_directions("bias_hh")], axis=1)
    matrices: list[Array] = []
    scales_and_zeros: list[Array] = []
    for name in ("weight_ih", "weight_hh"):
        whole, scales = zip(*(quantize_rows(weight, WEIGHT_LIMIT) for weight in both_directions(name)), strict=True)
        matrices.append(np.stack(whole).transpose(0, 2, 1))
        scales_and_zeros += [np.stack(scales), np.zeros_like(scales, np.int8)]
    sequence = graph.add("Unsqueeze", values, np.array([1]))
    unused = [""] * 4  # the lengths, two first states and the peepholes
    inputs: list[str | Array] = [sequence, *matrices, biases, *unused, *scales_and_zeros]
    states, last = graph.add_many(
        "DynamicQuantizeLSTM", 2, *inputs, domain=MICROSOFT, direction="bidirectional", hidden_size=rnn.hidden_size
    )
    rows = np.array([-1, 2 * rnn.hidden_size])
    return graph.add("Reshape", states, rows), graph.add("Reshape", last, rows)
