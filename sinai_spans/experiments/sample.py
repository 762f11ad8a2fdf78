"""The demonstration: the whole pipeline on the packaged posts, which a model wrote and labelled."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from sinai_spans.corpus.formats import conll, semeval_csv
from sinai_spans.corpus.sample_posts import sample_posts
from sinai_spans.errors import InputError
from sinai_spans.experiments import stand_ins
from sinai_spans.experiments.plan import Experiment, make_plan
from sinai_spans.experiments.splits import Splits
from sinai_spans.io.files import write_text
from sinai_spans.text.analyzer import Analyzer
from sinai_spans.training.recipe import About

log = logging.getLogger(__name__)
HELD_OUT = 45  # posts, for each of trial and test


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
        stand_ins.write_bert(embeddings / "tiny-bert", words)
        stand_ins.write_xlm(embeddings / "tiny-xlm", words)
        stand_ins.write_vectors(embeddings / "tiny-vectors.txt", sentences)
        for name, part in parts.items():
            write_text(corpus / f"{name}.csv", semeval_csv.render(part))
            write_text(corpus / f"{name}.conll", conll.render(part))
    return splits, [replace(item, recipe=replace(item.recipe, about=About())) for item in plan]
