"""Tiny embeddings made on the spot. They use the real classes, and know nothing but which word is which."""

import json
import string
from collections.abc import Sequence
from pathlib import Path

import torch
from gensim.models import Word2Vec
from transformers import BertConfig, BertModel, BertTokenizerFast, XLMConfig, XLMModel, XLMTokenizer

WIDTH = 48
CHARACTERS = string.ascii_letters + string.digits + string.punctuation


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
