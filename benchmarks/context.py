"""A small comparison on dev of a flat tagger with and without context, on LitBank's outermost spans.

Usage: python benchmarks/context.py LITBANK_FOLDER RUNS_FOLDER
"""

import re
import sys
from collections.abc import Sequence
from pathlib import Path

from sinai_spans.corpus.reading import read_posts
from sinai_spans.corpus.tokens import bio_tags
from sinai_spans.io.files import write_json, write_text
from sinai_spans.spans import Post
from sinai_spans.text.words import Word
from sinai_spans.training.recipe import load_recipe
from sinai_spans.training.run import train

CONTEXTS = (0, 24)
TRAINING_DOCUMENTS = 24
SETTINGS = {
    "encoder": "sentence-transformers/all-MiniLM-L6-v2",
    "learning_rate": 2e-4,
    "epochs": 2,
    "batch_size": 8,
    "group_size": 4,
}


def write_columns(path: Path, documents: Sequence[Post]) -> Path:
    """Write documents that have a sentence on each line as a column file."""
    rows = []
    for document in documents:
        words = [Word(match[0], *match.span()) for match in re.finditer(r"\S+", document.text)]
        rows.append("-DOCSTART-\tO\n\n")
        for word, tag in zip(words, bio_tags(document.spans, words), strict=True):
            ends_sentence = document.text[word.end : word.end + 1] in ("\n", "")
            rows.append(f"{word.text}\t{tag}\n" + "\n" * ends_sentence)
    write_text(path, "".join(rows))
    return path


def main(litbank: Path, runs: Path) -> None:
    train_file = write_columns(runs / "train.conll", read_posts(litbank / "train.jsonl")[:TRAINING_DOCUMENTS])
    dev_file = write_columns(runs / "dev.conll", read_posts(litbank / "dev.jsonl"))
    rows = []
    for context in CONTEXTS:
        recipe = load_recipe("wnut17-roberta", SETTINGS | {"context": context})
        config = train(recipe, [train_file], runs / f"context-{context}", cache=runs, dev_file=dev_file, resume=True)
        rows.append({"context": context, "dev_f1": config.outcome.dev_f1, "seconds": round(config.outcome.seconds)})
    write_json(Path(__file__).with_suffix(".json"), {"settings": SETTINGS, "runs": rows})


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
