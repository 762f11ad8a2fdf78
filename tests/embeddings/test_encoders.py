"""Every encoder class: its words and sub-words line up, and it learns."""

from dataclasses import replace
from functools import cache

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from tiny_encoders import KINDS, PAPER_KINDS, write_encoder

import sinai_spans
from sinai_spans.corpus.reading import read_posts
from sinai_spans.embeddings.encoder import Encoder, locate
from sinai_spans.families.word_classifier.network import WordClassifierNetwork
from sinai_spans.policy import Policy
from sinai_spans.text.subwords import Subwords
from sinai_spans.training.fit import measure

AWKWARD = ["you", "\u200b", "[SEP]", "<pad>", "</s>", "<cls>", "\u02dc", "\ud800", "z" * 5000, "idiot"]


@pytest.fixture(scope="module")
def folder_of(sample, tmp_path_factory):
    root, texts = tmp_path_factory.mktemp("encoders"), [post.text for post in read_posts(sample.train_file)]
    return cache(lambda kind: sample.xlm if kind == "xlm" else write_encoder(kind, root / kind, texts))


@pytest.fixture(scope="module", params=[*KINDS, "xlm"])
def encoder(request, folder_of):
    encoder = Encoder(locate(str(folder_of(request.param)), "encoder"), 40).eval()
    assert encoder.transformer.config.model_type == request.param
    return encoder


@torch.no_grad()
def test_states_equal_those_of_the_librarys_own_padded_batch(encoder):
    posts = [["you", "unspeakable", "idiot"], ["a", "moron", "blocked", "the", "roundabout"], ["no"]]
    tokenizer = encoder.tokenizer
    inputs = tokenizer([" " + " ".join(words) for words in posts], padding=True, return_tensors="pt")
    if encoder.transformer.config.model_type == "xlm":
        del inputs["token_type_ids"]  # XLM was pretrained without them
    expected = encoder.transformer(**inputs).last_hidden_state
    for row, (words, states) in enumerate(zip(posts, encoder.word_states(posts), strict=True)):
        ordinary = [
            i for i, id_ in enumerate(inputs["input_ids"][row].tolist()) if id_ not in tokenizer.all_special_ids
        ]
        counts = [len(tokenizer.tokenize(" " + word)) for word in words]
        firsts = [ordinary[sum(counts[:index])] for index in range(len(words))]
        torch.testing.assert_close(states, expected[row, firsts], atol=1e-4, rtol=1e-4)
    windows = [encoder.subwords.head(words) for words in posts]
    torch.testing.assert_close(encoder(windows), expected[inputs["attention_mask"].bool()], atol=1e-4, rtol=1e-4)


def test_xlnet_pads_on_the_left_and_ends_with_its_special_tokens(folder_of):
    encoder = Encoder(locate(str(folder_of("xlnet")), "encoder"), 40)
    seen = {}
    encoder.transformer.register_forward_pre_hook(lambda _, __, inputs: seen.update(inputs), with_kwargs=True)
    windows = [encoder.subwords.head(words) for words in (["you"], ["you", "are", "an", "idiot"])]
    encoder(windows)
    tokens = encoder.tokenizer.convert_ids_to_tokens(seen["input_ids"][0])
    assert (tokens[0], tokens[-2:], windows[0].positions) == ("<pad>", ["<sep>", "<cls>"], [0])


def test_every_word_has_a_subword_and_none_is_a_control_token(encoder):
    control = set(encoder.tokenizer.all_special_ids) - {encoder.tokenizer.unk_token_id}
    assert all(ids and not control & set(ids) for ids in encoder.subwords.pieces(AWKWARD))


@torch.no_grad()
def test_a_long_post_loses_no_word(encoder):
    words = AWKWARD * 12
    long, empty = encoder.word_states([words, []])
    assert (long.shape, empty.shape) == ((len(words), encoder.width), (0, encoder.width))
    windows = encoder.subwords.windows(words)
    torch.testing.assert_close(long, torch.cat([encoder([w])[w.positions] for w in windows]), atol=1e-4, rtol=1e-4)


@pytest.fixture(scope="module")
def subwords_of(sample):
    own = Encoder(locate(str(sample.bert), "encoder"), 40).subwords
    return lambda limit: Subwords(replace(own.layout, limit=limit), own._encode)


@given(st.lists(st.text("qzx", min_size=1, max_size=12), max_size=40), st.integers(6, 30))
def test_windows_answer_for_each_word_once_and_fit(subwords_of, words, limit):
    subwords = subwords_of(limit)
    windows = subwords.windows(words)
    assert all(len(window.ids) <= limit and window.positions for window in windows)
    answered = [(w.first_word + index, w.ids[at]) for w in windows for index, at in enumerate(w.positions)]
    assert answered == [(index, ids[0]) for index, ids in enumerate(subwords.pieces(words))]


def test_windows_give_context_on_both_sides_of_a_cut(subwords_of):
    first, second, *_ = subwords_of(32).windows(["you"] * 100)
    assert len(first.ids) - first.positions[-1] > 5
    assert second.positions[0] > 5


@pytest.mark.parametrize("kind", PAPER_KINDS)
def test_each_recipe_learns_and_reloads(kind, folder_of, sample, tmp_path):
    overrides = f"encoder={folder_of(kind)}", "epochs=12", "learning_rate=1e-2", "group_size=16"
    config = sample.train(f"youngsheldon-{kind}", tmp_path, *overrides)
    assert config.outcome.dev_f1 > 0.7  # marking nothing scores about 0.25
    detector = sinai_spans.load(tmp_path)
    assert measure("f1", detector._model, read_posts(sample.trial)) == pytest.approx(config.outcome.dev_f1)
    assert [span.text for span in detector.detect("The coach is an idiot, and so is he.").spans] == ["idiot"]


def test_the_loss_sums_first_subwords_and_is_blind_to_padding(sample):
    network = WordClassifierNetwork.create(sample.recipe("youngsheldon-bert", "dropout=0").settings, sample.cache)
    examples = network.start_training(read_posts(sample.trial)[:6], bf16=False)
    network.head.train()
    padded, alone = network.loss([examples], 6), network.loss([[example] for example in examples], 6)
    assert padded.item() == pytest.approx(alone.item(), rel=1e-4)

    network.head.eval()
    post = read_posts(sample.trial)[0]
    chances = torch.tensor(network.as_model().tag([post], Policy())[0].probabilities)
    expected = torch.nn.functional.binary_cross_entropy(chances, examples[0].labels.float(), reduction="sum")
    assert network.loss([examples[:1]], 1).item() == pytest.approx(expected.item(), rel=1e-4)
