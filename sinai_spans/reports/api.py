"""`sinai_spans.evaluate`. It imports the readers only when it is called, so that importing the package stays quick."""

import os
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, Literal

from sinai_spans.detector import Detector, model_of
from sinai_spans.io.files import as_paths
from sinai_spans.io.overwriting import protect
from sinai_spans.models.choice import ModelChoice
from sinai_spans.policy import Mode, PolicySource, as_policy

_Path = str | os.PathLike[str]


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
    from sinai_spans.corpus.formats.labelled import ReadOptions
    from sinai_spans.evaluation.post_metric import ThresholdLimits
    from sinai_spans.evaluation.scoring import Candidate, Evaluation
    from sinai_spans.reports.evaluating import evaluate_and_report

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
    candidate = Candidate(choice, file, rules.overridden(mode, threshold), opened)
    return evaluate_and_report(evaluation, gold, candidate, page)
