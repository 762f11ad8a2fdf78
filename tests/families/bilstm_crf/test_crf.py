"""The CRF against the enumeration of every path, and the whole tagger against Flair's own code."""

import copy
from itertools import pairwise, product

import numpy as np
import pytest
import torch

from sinai_spans.corpus.reading import read_posts
from sinai_spans.decoding import crf
from sinai_spans.embeddings import kernels
from sinai_spans.embeddings.kernels import crf_loss
from sinai_spans.families.bilstm_crf.network import BilstmCrfNetwork
from sinai_spans.families.foreign.conversion import as_flair_tagger
from sinai_spans.policy import BENCHMARK
from sinai_spans.quiet_flair import Sentence, Token
from sinai_spans.text.words import split_nltk


@pytest.mark.parametrize(("seed", "tags"), [*product(range(12), [3]), *product(range(4), [7])])
def test_paths_marginals_and_loss_equal_enumeration(seed, tags):
    random = np.random.default_rng(seed)
    lengths = random.integers(1, 2 + seed % 6, size=4)
    emissions = random.normal(size=(4, lengths.max(), tags)) * 2
    start, step, stop = moves = crf.Transitions(
        random.normal(size=tags), random.normal(size=(tags, tags)), random.normal(size=tags)
    )
    gold = random.integers(tags, size=emissions.shape[:2])
    words = emissions[np.arange(lengths.max()) < lengths[:, None]]
    lattice = crf.Lattice(words, crf.Packing(lengths), moves)
    paths = np.split(crf.viterbi(words, crf.Packing(lengths), moves), lengths.cumsum())
    marginals = np.split(lattice.forward * lattice.backward, lengths.cumsum())
    loss = 0
    for post, length in enumerate(lengths):
        weights = {
            path: np.exp(
                start[path[0]]
                + emissions[post, range(length), path].sum()
                + sum(step[pair] for pair in pairwise(path))
                + stop[path[-1]]
            )
            for path in product(range(tags), repeat=length)
        }
        total = sum(weights.values())
        assert tuple(paths[post]) == max(weights, key=weights.get)
        for word, tag in product(range(length), range(tags)):
            share = sum(weight for path, weight in weights.items() if path[word] == tag) / total
            assert marginals[post][word, tag] == pytest.approx(share)
        loss -= np.log(weights[tuple(gold[post, :length])] / total)
    assert crf_loss(*map(torch.tensor, (emissions, gold, lengths, *moves))).item() == pytest.approx(loss)


def to_sentence(post):
    return Sentence([Token(word.text, start_position=word.start) for word in split_nltk(post.text)])


@pytest.fixture(
    params=[
        [],
        ["reproject=true", "rnn_layers=2", "standardize=false"],
        ["labels=insult,threat,toxic", "characters=true"],
        ["crf=false"],
        ["rnn_layers=0"],
    ],
    ids=" ".join,
)
def untrained(request, sample):
    network = BilstmCrfNetwork.create(sample.recipe("sinai-stacked", *request.param).settings, sample.cache)
    posts = read_posts(sample.trial)[:12]
    return network, posts, network.start_training(posts, bf16=False)


def test_loss_and_gradients_equal_flairs(untrained):
    network, posts, examples = untrained
    tagger = copy.deepcopy(network.module)
    sentences = [to_sentence(post) for post in posts]
    for post, sentence in zip(posts, sentences, strict=True):
        for first, stop, label in network.scheme.gold_spans(post, split_nltk(post.text)):
            sentence[first:stop].add_label("toxic", label if network.settings.labels else "Toxic")
    ours, theirs = network.loss([examples[:5], examples[5:]], len(examples)), tagger.forward_loss(sentences)[0]
    assert ours.item() == pytest.approx(theirs.item(), rel=1e-5)
    (ours + theirs).backward()
    for mine, other in zip(network.module.parameters(), tagger.parameters(), strict=True):
        torch.testing.assert_close(mine.grad, other.grad, atol=1e-3, rtol=1e-3)


def test_spans_equal_flairs(untrained):
    network, posts, _ = untrained
    with torch.no_grad():
        network.module.linear.weight *= 30  # so that the paths vary
    sentences = [to_sentence(post) for post in posts]
    as_flair_tagger(network).predict(sentences)
    theirs = [
        [(span[0].idx - 1, span[-1].idx, span.tag.lower()) for span in sentence.get_spans("toxic")]
        for sentence in sentences
    ]
    assert [tagging.spans for tagging in network.as_model().tag(posts, BENCHMARK)] == theirs
    assert {stop - first > 1 for spans in theirs for first, stop, _ in spans} == {True, False}


def test_a_crf_never_goes_from_o_to_i(sample):
    network = BilstmCrfNetwork.create(sample.recipe("sinai-glove").settings, sample.cache)
    tempting = np.array([[0.0, 0, 50], [100, 0, 0], [0, 0, 50]])
    assert crf.viterbi(tempting, crf.Packing(np.array([3])), network.transitions()).tolist() in (
        [first, 0, last] for first, last in product((0, 1), repeat=2)
    )


def test_transitions_start_level_under_adamw_and_as_flairs_under_sgd(sample):
    def allowed_steps(optimizer):
        settings = sample.recipe("sinai-glove", f"optimizer={optimizer}").settings
        steps = BilstmCrfNetwork.create(settings, sample.cache).transitions().step
        return steps[steps > crf.IMPOSSIBLE].tolist()

    assert allowed_steps("adamw") == [0] * 8
    assert len(set(allowed_steps("sgd"))) == 8


def test_the_cpus_bilstm_equals_the_one_used_on_cuda():
    torch.manual_seed(0)
    rnn = torch.nn.LSTM(3, 4, num_layers=2, bidirectional=True, batch_first=True)
    values, lengths = torch.randn(3, 5, 3), torch.tensor([2, 5, 1])
    real = torch.arange(5) < lengths[:, None]
    mirrored, packed = (
        kernels.mirrored_bilstm(rnn, values, lengths),
        kernels.packed_bilstm(rnn, values, lengths),
    )
    torch.testing.assert_close(mirrored[real], packed[real])
