import numpy as np
import pytest
import torch
from tiny_encoders import write_encoder

from sinai_spans import InputError
from sinai_spans.corpus.task import sample_posts
from sinai_spans.embeddings.encoder import Encoder, locate
from sinai_spans.moderator.train.shrink import shrink_vocabulary
from sinai_spans.networks.onnx_export import Graph
from sinai_spans.runtime.onnx import open_stage


@torch.no_grad()
def test_a_shrunk_vocabulary_gives_the_same_states_for_the_words_and_scripts_that_it_keeps(tmp_path):
    texts = [post.text for post in sample_posts()] + ["ты дурак"] * 30
    encoder = Encoder(locate(str(write_encoder("xlm-roberta", tmp_path / "whole", texts)), "encoder"), 40).eval()
    words = ["unspeakable", "roundabout", "дурак"]
    (before,) = encoder.word_states([words])
    shrink_vocabulary(encoder, 120, words[:2], ["Cyrillic"], lowercase=True)
    encoder.save(tmp_path / "shrunk")
    shrunk = Encoder(locate(str(tmp_path / "shrunk"), "encoder"), 40).eval()
    assert len(shrunk.tokenizer) == len(shrunk.transformer.get_input_embeddings().weight) == 120
    torch.testing.assert_close(shrunk.word_states([words])[0], before)


def test_only_sentencepiece_is_shrunk(sample):
    with pytest.raises(InputError, match="vocabulary=0"):
        shrink_vocabulary(Encoder(locate(str(sample.bert), "encoder"), 40), 100, [], [], lowercase=False)


def test_four_bit_rows_are_near_the_originals(tmp_path):
    table, graph = np.random.default_rng(0).normal(size=(50, 384)) * np.arange(1, 51)[:, None], Graph()
    graph.save(tmp_path / "rows.onnx", {"output": graph.int4_lookup("input", table)}, takes_ids=True)
    ids = np.array([49, 0, 7, 7])
    (rows,) = open_stage(tmp_path / "rows.onnx").run(None, {"input": ids})
    assert ((rows - table[ids]).std(1) < 0.15 * table[ids].std(1)).all()


def test_a_row_with_a_huge_value_is_not_clipped(tmp_path):
    table, graph = np.random.default_rng(0).normal(size=(100, 384)), Graph()
    table[3, 10] = 40
    graph.save(tmp_path / "rows.onnx", {"output": graph.int4_lookup("input", table)}, takes_ids=True)
    (rows,) = open_stage(tmp_path / "rows.onnx").run(None, {"input": np.array([3])})
    assert np.abs(rows - table[3]).max() < 0.2
