"""`sinai_spans.train`. It imports the trainer only when it is called, so that importing the package stays quick."""

import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from sinai_spans.detector import Detector, load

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
    from sinai_spans.corpus.formats.labelled import ReadOptions
    from sinai_spans.evaluation.gold import read_gold
    from sinai_spans.training.data import file_source

    if isinstance(posts, str | os.PathLike):
        return file_source(Path(posts).expanduser(), tag_column)
    corpus, _ = read_gold(posts, ReadOptions(), "spans")
    return corpus.posts
