"""`sinai_spans.train`, `evaluate` and `adapt`. They import their work only when called, so that the package loads
quickly.
"""

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from sinai_spans.detector import Detector, load, model_of, open_detector
from sinai_spans.io.files import as_paths, protect
from sinai_spans.models.choice import ModelChoice
from sinai_spans.policy import Mode, PolicySource, as_policy

if TYPE_CHECKING:
    from sinai_spans.training.data import PostSource


_Path = str | os.PathLike[str]
_Posts = _Path | Iterable[Any]
USER_CACHE = "~/.cache/sinai-spans"


def train(
    recipe: _Path,
    *,
    train: _Posts,
    output: _Path,
    dev: _Posts | None = None,
    settings: Mapping[str, Any] | None = None,
    start_from: _Path | None = None,
    replay: _Path | None = None,
    resume: bool = False,
    cache: _Path | None = None,
    trust_pickle: bool = False,
    tag_column: int | None = None,
) -> Detector:
    """Train a recipe into the folder `output`, as `sinai-spans train` does, and open the model.

    It prints nothing but warnings. Each epoch is reported to the logger `sinai_spans`, at the level `INFO`.

    Args:
        recipe: The name of a packaged recipe, or the path of a TOML file.
        train: A file, a list of files, or posts in memory in any form that `evaluate` takes.
        output: The model's folder.
        dev: The posts on which the epoch is chosen, as a file or in memory.
        settings: What `--set` would give, such as `{"epochs": 5}`.
        start_from: A saved model whose weights training starts from.
        replay: In place of `dev`, a model whose schedule is repeated.
        resume: Go on from the last checkpoint in `output`, if there is one.
        cache: The folder for features. By default it is `SINAI_SPANS_CACHE`, or else `~/.cache/sinai-spans`.
        trust_pickle: Allow Flair's language models, which run code as they are opened.
        tag_column: The column of tags in a column file, counted from 1.

    Raises:
        InputError: The recipe, a setting or the data is wrong, or `output` holds something else.

    Example:
        >>> detector = sinai_spans.train("lexicon", train="train.csv", dev="dev.csv", output="runs/lexicon")
    """
    from sinai_spans.training import run
    from sinai_spans.training.recipe import load_recipe

    values = {key: os.fspath(value) if isinstance(value, Path) else value for key, value in (settings or {}).items()}
    is_list_of_files = isinstance(train, list | tuple) and train and all(map(_is_path, train))
    corpora: Any = train if is_list_of_files else [train]
    run.train(
        load_recipe(os.fspath(recipe), values),
        [_source(posts, tag_column) for posts in corpora],
        Path(output).expanduser(),
        cache=Path(cache or os.environ.get("SINAI_SPANS_CACHE") or USER_CACHE).expanduser(),
        dev_file=None if dev is None else _source(dev, tag_column),
        replay=None if replay is None else Path(replay).expanduser(),
        resume=resume,
        start_from=None if start_from is None else os.fspath(start_from),
        trust_pickle=trust_pickle,
    )
    return load(output)


def _is_path(value: object) -> bool:
    return isinstance(value, str | os.PathLike)


def _source(posts: _Posts, tag_column: int | None) -> "PostSource":
    from sinai_spans.corpus.labelled import ReadOptions
    from sinai_spans.evaluation.runs import read_gold
    from sinai_spans.training.data import file_source

    if isinstance(posts, str | os.PathLike):
        return file_source(Path(posts).expanduser(), tag_column)
    corpus, _ = read_gold(posts, ReadOptions(), "spans")
    return corpus.posts


def evaluate(
    gold: _Path | Iterable[Any],
    model: Detector | _Path | None = None,
    *,
    predictions: _Path | None = None,
    policy: PolicySource = None,
    mode: Mode | None = None,
    threshold: float | None = None,
    label_map: Mapping[str, str] | None = None,
    by: str | Sequence[str] = (),
    min_precision: float | None = None,
    max_false_alarms: float | None = None,
    level: Literal["spans", "posts"] | None = None,
    column: str | None = None,
    label_column: str | None = None,
    input_offsets: Literal["code-points", "utf-16"] | None = None,
    drop_empty_raters: bool = False,
    tag_column: int | None = None,
    report: _Path | None = None,
    train: _Path | Sequence[_Path] = (),
    trust_pickle: bool = False,
) -> dict[str, Any]:
    """Score a model, or a file of predictions, against gold spans or against verdicts on whole posts.

    Args:
        gold: A file of labelled posts, a data frame or a Hugging Face dataset with such a file's columns, or a list of
            dicts, of `Post`s, or of pairs of a text and its label or spans.
        model: A `Detector`, what `load` takes, or a folder of `train --seeds`. By default, the bundled model.
        predictions: A file of another tagger's answers, in place of a model.
        policy: The site's policy. By default, a `Detector` keeps its own.
        mode: By default, `benchmark` for gold spans and the policy's for judged posts.
        threshold: Replaces the model's and the policy's.
        label_map: The gold's name for each of the tagger's labels, as in `{"PER": "person"}`.
        by: Columns of the gold, whose values are each scored too.
        min_precision: Recommend a threshold with at least this precision.
        max_false_alarms: Recommend a threshold that flags at most this share of clean posts.
        level: Whether to score the spans or the verdicts, where the gold has both.
        column: The gold's column of texts.
        label_column: The gold's column of verdicts.
        input_offsets: What the offsets of a doccano file count.
        drop_empty_raters: Whether to leave out the raters who marked nothing.
        tag_column: The column of tags in a column file that has several, counted from 1.
        report: Where to write a page of analysis.
        train: The corpora that the tagger learnt from, so that the report compares seen and unseen entities.
        trust_pickle: Whether to open a saved Flair tagger, which can run any code.

    Returns:
        What `sinai-spans evaluate --json` prints. Gold spans give `f1`, `span_f1`, `token_f1` and `labels`. Judged
        posts give `auc`, `precision`, `recall`, `false_alarms` and `thresholds`.

    Raises:
        InputError: A file is faulty, the predictions are about other posts, or the arguments do not go together.

    Example:
        >>> sinai_spans.evaluate([("You idiot.", "toxic"), ("Good morning.", "clean")])["recall"]
        1.0
    """
    from sinai_spans.corpus.labelled import ReadOptions
    from sinai_spans.evaluation.evaluate import Evaluation, RunSource, evaluate_and_report
    from sinai_spans.metrics import ThresholdLimits

    opened = None
    if isinstance(model, Detector):
        choice, opened = model_of(model)
    else:
        choice = ModelChoice.of(model, trust_pickle=trust_pickle)
    rules = model.policy if isinstance(model, Detector) and policy is None else as_policy(policy)
    file = None if predictions is None else Path(predictions).expanduser()
    page = None if report is None else Path(report).expanduser()
    if isinstance(policy, str | os.PathLike):
        protect(page, *as_paths(policy))
    reading = ReadOptions(
        column=column,
        label_column=label_column,
        offsets=input_offsets,
        drop_empty_raters=drop_empty_raters,
        tag_column=tag_column,
    )
    evaluation = Evaluation(
        reading=reading,
        level=level,
        mode=mode,
        by=[by] if isinstance(by, str) else by,
        limits=ThresholdLimits(min_precision, max_false_alarms),
        label_map=label_map,
        training=as_paths(train),
    )
    candidate = RunSource(choice, file, rules.overridden(mode, threshold), opened)
    return evaluate_and_report(evaluation, gold, candidate, page)


def adapt(
    posts: _Path | Iterable[Any],
    output: _Path,
    *,
    model: Detector | _Path | None = None,
    policy: PolicySource = None,
    column: str | None = None,
    label_column: str | None = None,
    input_offsets: Literal["code-points", "utf-16"] | None = None,
    tag_column: int | None = None,
    threads: int | None = None,
) -> Detector:
    """Fit a moderator to a site's judged posts, and save it.

    Args:
        posts: Judged posts, in any form that `evaluate` takes as gold.
        output: A new folder. Its `config.json` gets the cross-validated figures, under `adaptations`.
        model: A `Detector` or an exported moderator's folder. By default, the bundled model.
        policy: The posts are read with its `markup`, `skip` and `allow`. The returned detector follows it, but the
            folder does not hold it. By default, a `Detector` keeps its own.
        column: The column of texts.
        label_column: The column of verdicts.
        input_offsets: What the offsets of a doccano file count.
        tag_column: The column of tags in a column file, counted from 1.
        threads: The most cores to use.

    Returns:
        The adapted detector. A warning is logged if adapting did not help.

    Raises:
        InputError: There are too few posts of either class, or `output` is in use.

    Example:
        >>> detector = sinai_spans.adapt("judged.csv", output="my-model")
    """
    from sinai_spans.corpus.labelled import ReadOptions
    from sinai_spans.moderator.adapt.run import adapt_model

    choice = model_of(model)[0] if isinstance(model, Detector) else ModelChoice.of(model)
    choice = replace(choice, threads=threads) if threads is not None else choice
    rules = model.policy if isinstance(model, Detector) and policy is None else as_policy(policy)
    folder = Path(output).expanduser()
    adapt_model(
        posts,
        folder,
        choice,
        ReadOptions(column=column, label_column=label_column, offsets=input_offsets, tag_column=tag_column),
        rules,
    )
    return open_detector(replace(choice, location=folder.resolve(), name=str(output)), rules)
