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
    """Fit a moderator to a site's judged posts, save it in the new folder `output`, and return it.

    `posts` is whatever `evaluate` takes as gold: a file, a data frame, or a list of dicts or of pairs of a text and its
    label. `model` is a `Detector` or a folder, and by default the bundled model. The posts are read with the `markup`,
    `skip` and `allow` of `policy`, which the returned detector follows and the folder does not hold. A detector keeps
    its own policy unless `policy` gives another.

    The cross-validated figures are under `adaptations` in the folder's `config.json`. A warning is logged if adapting
    did not help, and `InputError` is raised if there are too few posts of either class or `output` is in use.
    """
    from sinai_spans.corpus.formats.labelled import ReadOptions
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
