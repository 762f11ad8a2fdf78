"""One experiment: train or resume, then score on test, once."""

import json
import logging
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from sinai_spans.corpus.formats.alignment import WITHHELD
from sinai_spans.corpus.formats.posts import read_posts
from sinai_spans.corpus.formats.predictions import FILE_NAME, write_predictions
from sinai_spans.corpus.formats.token_tags import bio_tags, tokens_of
from sinai_spans.corpus.held_out import DEV_FILE, write_dev
from sinai_spans.evaluation.runs import model_run
from sinai_spans.evaluation.span_results import span_results
from sinai_spans.experiments.plan import Experiment
from sinai_spans.experiments.results import RESULT_FILE, Result, make_result, read_result
from sinai_spans.experiments.splits import ENTITY_CORPORA, Splits
from sinai_spans.families.loading import read_config
from sinai_spans.families.nested.settings import NestedSettings
from sinai_spans.families.word_classifier.settings import WordClassifierSettings
from sinai_spans.io.files import sha256, write_json, write_text
from sinai_spans.models.choice import ModelChoice
from sinai_spans.models.config import CONFIG_FILE, Config
from sinai_spans.spans import Annotation, Post
from sinai_spans.training.data import describe_file
from sinai_spans.training.grid import train_grid
from sinai_spans.training.run import train

log = logging.getLogger(__name__)
TAGS_FILE = "test.conll"
SPANS_FILE = "test.jsonl"


@dataclass(frozen=True)
class Workspace:
    runs: Path
    results: Path
    cache: Path


def run_experiment(experiment: Experiment, splits: Splits, workspace: Workspace, *, grid: bool = False) -> Result:
    log.info("== %s", experiment.name)
    posts = read_posts(splits.test)
    config = _train(experiment, splits, workspace, grid=grid)
    model = workspace.runs / experiment.name
    folder = workspace.results / experiment.name
    identity = sha256(model / CONFIG_FILE)
    test = describe_file(splits.test, posts)
    predictions = folder / _predictions_name(experiment, posts)
    if (folder / RESULT_FILE).exists() and predictions.exists():
        earlier = read_result(folder)
        if (earlier.model_sha256, earlier.data.test) == (identity, test):
            return earlier
    run = model_run(ModelChoice.of(model, cache=workspace.cache), posts)
    result = make_result(experiment, config, identity, test, span_results(posts, run, {}))
    (folder / RESULT_FILE).unlink(missing_ok=True)  # so that it never stands beside another model's predictions
    if predictions.name == SPANS_FILE:
        write_text(predictions, "".join(_span_lines(posts, run.annotations)))
    elif predictions.name == TAGS_FILE:
        write_text(predictions, "".join(_tag_rows(posts, run.annotations)))
    else:
        write_predictions(predictions, run.predictions)
    write_json(folder / RESULT_FILE, result.model_dump())
    return result


def _predictions_name(experiment: Experiment, posts: Sequence[Post]) -> str:
    """Tags cannot hold nested spans, and the task's own format holds no labels."""
    if isinstance(experiment.recipe.settings, NestedSettings):
        return SPANS_FILE
    if all(post.tokens is not None for post in posts):
        return TAGS_FILE
    return SPANS_FILE if experiment.default.about.splits in ENTITY_CORPORA else FILE_NAME


def _span_lines(posts: Sequence[Post], annotations: Sequence[Annotation]) -> Iterator[str]:
    """A line for each post, with its text and its predicted spans."""
    for post, spans in zip(posts, annotations, strict=True):
        yield json.dumps({"text": post.text, "spans": [span._asdict() for span in spans]}) + "\n"


def _tag_rows(posts: Sequence[Post], annotations: Sequence[Annotation]) -> Iterator[str]:
    """A row for each token's predicted tag. It holds nothing of the corpus, so it can be published."""
    for post, spans in zip(posts, annotations, strict=True):
        yield from (f"{WITHHELD}\t{tag}\n" for tag in bio_tags(spans, tokens_of(post)))
        yield "\n"


def _train(experiment: Experiment, splits: Splits, workspace: Workspace, *, grid: bool) -> Config:
    recipe = experiment.recipe
    output = workspace.runs / experiment.name
    cache = workspace.cache
    grid = grid and isinstance(recipe.settings, WordClassifierSettings)
    if experiment.full:
        first = workspace.runs / replace(experiment, full=False).name
        if grid:
            recipe = recipe.changed({"learning_rate": read_config(first).settings.learning_rate})
        return train(recipe, [splits.train, splits.trial], output, cache=cache, replay=first, resume=True)
    if recipe.about.splits == "raters":
        raters = splits.rater_folder()
        dev = workspace.runs / DEV_FILE
        write_dev(raters, dev)
        return train(recipe, [raters], output, cache=cache, dev_file=dev, resume=True)
    trainer: Callable[..., Config] = train_grid if grid else train
    return trainer(recipe, [splits.train], output, cache=cache, dev_file=splits.trial, resume=True)
