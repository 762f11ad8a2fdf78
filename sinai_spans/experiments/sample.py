"""The demonstration: the whole pipeline on the packaged posts, which a model wrote and labelled.

Its tiny embeddings are made on the spot. They use the real classes, and know nothing but which word is which.
"""

import json
import logging
import string
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import torch
from gensim.models import Word2Vec
from transformers import BertConfig, BertModel, BertTokenizerFast, XLMConfig, XLMModel, XLMTokenizer

from sinai_spans.corpus import conll, spans
from sinai_spans.corpus.task import sample_posts
from sinai_spans.errors import InputError
from sinai_spans.experiments.run import Experiment, Splits, make_plan
from sinai_spans.io.files import write_text
from sinai_spans.text.analyzer import Analyzer
from sinai_spans.training.recipe import RecipeNotes

log = logging.getLogger(__name__)
HELD_OUT = 45  # posts, for each of trial and test

WIDTH = 48
CHARACTERS = string.ascii_letters + string.digits + string.punctuation


def prepare_sample(folder: Path, names: Sequence[str], overrides: Sequence[str]) -> tuple[Splits, list[Experiment]]:
    """Write the corpus, its CoNLL exports and the stand-ins under `folder`, and plan the runs on them."""
    corpus = folder / "corpus"
    embeddings = folder / "stand-ins"
    settings = [
        f"vectors={embeddings / 'tiny-vectors.txt'}",
        f"encoders.bert={embeddings / 'tiny-bert'}",
        f"encoders.xlm={embeddings / 'tiny-xlm'}",
        *("epochs=30", "batch_size=8", "hidden_size=64", "locked_dropout=0.2", "patience=5"),
    ]
    plan = make_plan(names, overrides, optional=settings)
    others = [item.name for item in plan if item.recipe.settings.family not in ("bilstm-crf", "lexicon")]
    if others:
        raise InputError(f"--sample demonstrates the sinai recipes and lexicon, not {others[0]}.")
    log.info("This is a demonstration, on model-labelled sample posts with tiny stand-in embeddings.")

    posts = sample_posts()
    parts = {"test": posts[:HELD_OUT], "trial": posts[HELD_OUT : 2 * HELD_OUT], "train": posts[2 * HELD_OUT :]}
    splits = Splits(corpus / "train.conll", corpus / "trial.conll", corpus / "test.csv")
    if not splits.train.exists():  # it is written last
        sentences = list(map(Analyzer("nltk").word_texts, parts["train"]))
        words = [word for sentence in sentences for word in sentence]
        write_bert(embeddings / "tiny-bert", words)
        write_xlm(embeddings / "tiny-xlm", words)
        write_vectors(embeddings / "tiny-vectors.txt", sentences)
        for name, part in parts.items():
            write_text(corpus / f"{name}.csv", spans.render_semeval(part))
            write_text(corpus / f"{name}.conll", conll.render(part))
    return splits, [replace(item, recipe=replace(item.recipe, about=RecipeNotes())) for item in plan]


def write_vectors(path: Path, posts: Sequence[Sequence[str]]) -> None:
    lowered = [[word.lower() for word in words] for words in posts]
    vectors = Word2Vec(lowered, vector_size=WIDTH, min_count=1, epochs=5, workers=1, seed=1).wv
    vectors.vectors = (vectors.vectors - vectors.vectors.mean(0)) / vectors.vectors.std(0)
    vectors.save_word2vec_format(str(path), write_header=False)


def write_bert(folder: Path, words: Sequence[str]) -> None:
    tokens = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *CHARACTERS, *(f"##{letter}" for letter in CHARACTERS)]
    tokens = list(dict.fromkeys([*tokens, *(word.lower() for word in words)]))
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "vocab.txt").write_text("\n".join(tokens) + "\n", encoding="utf-8")
    BertTokenizerFast(str(folder / "vocab.txt")).save_pretrained(folder)
    torch.manual_seed(1)
    config = BertConfig(len(tokens), WIDTH, num_hidden_layers=2, num_attention_heads=2, intermediate_size=2 * WIDTH)
    BertModel(config).save_pretrained(folder)


def write_xlm(folder: Path, words: Sequence[str]) -> None:
    tokens = ["<s>", "</s>", "<pad>", "<unk>", *(f"<special{index}>" for index in range(10))]
    tokens += [*CHARACTERS, *(f"{letter}</w>" for letter in CHARACTERS)]
    merges = []
    for word in sorted({word.lower() for word in words if word.isalpha()}):
        pieces = [*word[:-1], f"{word[-1]}</w>"]
        for stop in range(1, len(pieces)):
            merges.append((stop == 1, f"{''.join(pieces[:stop])} {pieces[stop]}"))
            tokens.append("".join(pieces[: stop + 1]))
    vocabulary = {token: index for index, token in enumerate(dict.fromkeys(tokens))}
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "vocab.json").write_text(json.dumps(vocabulary), encoding="utf-8")
    (folder / "merges.txt").write_text("".join(f"{merge}\n" for _, merge in sorted(set(merges))), encoding="utf-8")
    XLMTokenizer(str(folder / "vocab.json"), str(folder / "merges.txt")).save_pretrained(folder)
    torch.manual_seed(2)
    XLMModel(XLMConfig(len(vocabulary), emb_dim=WIDTH, n_layers=2, n_heads=2)).save_pretrained(folder)
