"""`sinai_spans.evaluate`. It imports the readers only when it is called, so that importing the package stays quick."""

import os
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, Literal

from sinai_spans.detector import Detector, model_of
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
    trust_pickle: bool = False,
) -> dict[str, Any]:
    """Score a model, or a file of `predictions`, and return what `sinai-spans evaluate --json` prints.

    `gold` is a file of labelled posts, a data frame or a Hugging Face dataset with such a file's columns, or a list of
    dicts, of `Post`s, or of pairs of a text and its label or spans. Gold spans give `f1`, `span_f1`, `token_f1` and
    `labels`. Posts that are judged as a whole give `auc`, `precision`, `recall`, `false_alarms` and `threshold`.

    `model` is a `Detector` or what `load` takes, and by default the bundled model. A detector keeps its own policy
    unless `policy` gives another. A folder of `train --seeds` gives each figure's mean, with `standard_deviation` and
    the `seeds`' own results. `label_map` renames the model's or the file's labels to the gold's, as in
    `{"PER": "person"}`. The other arguments are the command's options of the same names.
    """
    from sinai_spans.corpus.formats.labelled import ReadOptions
    from sinai_spans.evaluation.label_map import checked_label_map
    from sinai_spans.evaluation.post_results import Wish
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
    inputs = [Path(each).expanduser() for each in (gold, file, policy) if isinstance(each, str | os.PathLike)]
    protect(page, *inputs, choice.path)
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
        wish=Wish(min_precision, max_false_alarms),
        label_map=checked_label_map(label_map),
    )
    candidate = Candidate(choice, file, rules.overridden(mode, threshold), opened)
    return evaluate_and_report(evaluation, gold, candidate, page)
