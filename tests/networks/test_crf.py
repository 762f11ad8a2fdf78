"""The CRF against the enumeration of every path, and the whole tagger against Flair's own code."""

from itertools import pairwise, product

import numpy as np
import pytest
import torch

from sinai_spans.decoding import crf
from sinai_spans.embeddings.quiet_flair import Sentence, Token
from sinai_spans.formats.posts import read_posts
from sinai_spans.networks import fast_tagger
from sinai_spans.networks.bilstm_crf import BilstmCrf
from sinai_spans.text.splitters import split_nltk
from sinai_spans.text.tags import INSIDE, OUTSIDE, TAG_NAMES, post_to_tags, tags_to_word_ranges


@pytest.mark.parametrize("seed", range(12))
def test_paths_marginals_and_loss_equal_enumeration(seed):
    random = np.random.default_rng(seed)
    lengths = random.integers(1, 2 + seed % 6, size=4)
    emissions = random.normal(size=(4, lengths.max(), 3)) * 2
    start, step, stop = moves = crf.Transitions(
        random.normal(size=3), random.normal(size=(3, 3)), random.normal(size=3)
    )
    gold = random.integers(3, size=emissions.shape[:2])
    paths, marginals = crf.viterbi(emissions, lengths, moves), crf.marginals(emissions, lengths, moves)
    loss = 0
    for post, length in enumerate(lengths):
        weights = {
            path: np.exp(
                start[path[0]]
                + emissions[post, range(length), path].sum()
                + sum(step[pair] for pair in pairwise(path))
                + stop[path[-1]]
            )
            for path in product(range(3), repeat=length)
        }
        total = sum(weights.values())
        assert tuple(paths[post, :length]) == max(weights, key=weights.get)
        for word, tag in product(range(length), range(3)):
            share = sum(weight for path, weight in weights.items() if path[word] == tag) / total
            assert marginals[post, word, tag] == pytest.approx(share)
        loss -= np.log(weights[tuple(gold[post, :length])] / total)
    assert fast_tagger.crf_loss(*map(torch.tensor, (emissions, gold, lengths, *moves))).item() == pytest.approx(loss)


def to_sentence(post):
    return Sentence([Token(word.text, start_position=word.start) for word in split_nltk(post.text)])


@pytest.fixture(params=[[], ["reproject=true", "rnn_layers=2", "standardize=false"]])
def untrained(request, sample):
    model = BilstmCrf.create(sample.recipe("sinai-stacked", *request.param).settings, sample.cache)
    posts = read_posts(sample.trial)[:12]
    return model, posts, model.start_training(posts, bf16=False)


def test_loss_and_gradients_equal_flairs(untrained):
    model, posts, examples = untrained
    tagger = model.to_flair()
    sentences = [to_sentence(post) for post in posts]
    for post, sentence in zip(posts, sentences, strict=True):
        for first, stop in tags_to_word_ranges(post_to_tags(post, split_nltk(post.text))):
            sentence[first:stop].add_label("toxic", "Toxic")
    ours, theirs = model.loss([examples[:5], examples[5:]], len(examples)), tagger.forward_loss(sentences)[0]
    assert ours.item() == pytest.approx(theirs.item(), rel=1e-5)
    (ours + theirs).backward()
    for mine, other in zip(model.network.parameters(), tagger.parameters(), strict=True):
        torch.testing.assert_close(mine.grad, other.grad, atol=1e-3, rtol=1e-3)


def test_paths_equal_flairs_and_never_go_from_o_to_i(untrained):
    model, posts, _ = untrained
    with torch.no_grad():
        model.network.linear.weight *= 30  # so that the paths vary
    tagger = model.to_flair()
    taggings = model.tag([post.text for post in posts])
    assert {tag for tagging in taggings for tag in tagging.tags} == {0, 1, 2}
    for post, tagging in zip(posts, taggings, strict=True):
        sentences = [to_sentence(post)]
        (theirs,), _ = tagger.viterbi_decoder.decode(
            tagger.forward(*tagger._prepare_tensors(sentences)), False, sentences
        )
        assert [TAG_NAMES[tag] for tag in tagging.tags] == [name for name, _ in theirs]
        assert (OUTSIDE, INSIDE) not in pairwise([OUTSIDE, *tagging.tags])


def test_the_cpus_bilstm_equals_the_one_used_on_cuda():
    torch.manual_seed(0)
    rnn = torch.nn.LSTM(3, 4, num_layers=2, bidirectional=True, batch_first=True)
    values, lengths = torch.randn(3, 5, 3), torch.tensor([2, 5, 1])
    real = torch.arange(5) < lengths[:, None]
    mirrored, packed = (
        fast_tagger.mirrored_bilstm(rnn, values, lengths),
        fast_tagger.packed_bilstm(rnn, values, lengths),
    )
    torch.testing.assert_close(mirrored[real], packed[real])
