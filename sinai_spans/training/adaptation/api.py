"""`sinai_spans.adapt`. It imports the readers only when it is called, so that importing the package stays quick."""

import os
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal

from sinai_spans.detector import Detector, model_of, open_detector
from sinai_spans.models.choice import ModelChoice
from sinai_spans.policy import PolicySource, as_policy

_Path = str | os.PathLike[str]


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
    from sinai_spans.training.adaptation.run import adapt_model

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
