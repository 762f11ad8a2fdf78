"""Reading corpora, training, evaluating and adapting. Each imports its work when called, so the package loads fast."""

import logging
import os
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, Union

from sinai_spans.detector import Detector, load, model_of, open_detector
from sinai_spans.errors import InputError
from sinai_spans.io.files import as_paths, protect
from sinai_spans.models.config import CONFIG_FILE
from sinai_spans.policy import Mode, PolicySource, as_policy

if TYPE_CHECKING:
    from flair.embeddings import TokenEmbeddings
    from flair.models import SequenceTagger

    from sinai_spans.corpus.corpus import Corpus
    from sinai_spans.spans import Post


_Path = str | os.PathLike[str]
_Posts = _Path | Iterable[Any]
_Model = Union[Detector, _Path, "SequenceTagger"]
USER_CACHE = "~/.cache/sinai-spans"


def read_corpus(
    source: _Posts,
    *,
    label_map: Mapping[str, str] | None = None,
    level: Literal["spans", "posts"] | None = None,
    column: str | None = None,
    label_column: str | None = None,
    input_offsets: Literal["code-points", "utf-16"] | None = None,
    drop_empty_raters: bool = False,
    tag_column: int | None = None,
) -> "Corpus[Post]":
    """Read labelled posts into a `Corpus`, which every function takes in place of a file.

    Args:
        source: A file or folder in any format; Flair's sentences, or a dataset of them such as `corpus.train`; a data
            frame or a Hugging Face dataset with a file's columns; or a list of dicts, of posts, of pairs of a text and
            its label or spans, or of pairs of tokens and tags.
        label_map: A new name for some labels, as in `{"SpecificDisease": "Disease"}`. The name `O` drops the spans.
        level: Whether to read the spans or the verdicts on whole posts, where the source has both.
        column: The column of texts.
        label_column: The column of verdicts, or the label type of Flair's sentences where they have several.
        input_offsets: What the offsets of a doccano file count.
        drop_empty_raters: Whether to leave out the raters who marked nothing.
        tag_column: The column of tags in a column file that has several, counted from 1.

    Raises:
        InputError: The source is in no known form, is faulty, or holds no posts.

    Example:
        >>> sinai_spans.read_corpus([(["Ada", "wrote"], ["B-PER", "O"])])[0].spans
        (LabelledSpan(start=0, end=3, label='PER'),)
    """
    from sinai_spans.corpus.corpus import open_corpus, relabelled
    from sinai_spans.corpus.labelled import ReadOptions

    reading = ReadOptions(
        column=column,
        label_column=label_column,
        offsets=input_offsets,
        drop_empty_raters=drop_empty_raters,
        tag_column=tag_column,
    )
    return relabelled(open_corpus(source, reading, level), label_map)


def train(
    recipe: _Path,
    *,
    train: _Posts,
    output: _Path,
    dev: _Posts | None = None,
    settings: Mapping[str, Any] | None = None,
    start_from: _Model | None = None,
    embeddings: "TokenEmbeddings | None" = None,
    replay: _Path | None = None,
    resume: bool = False,
    cache: _Path | None = None,
    trust_pickle: bool = False,
    tag_column: int | None = None,
) -> Detector:
    """Train a recipe into the folder `output`, as `sinai-spans train` does, and open the model.

    Each epoch is reported to the logger `sinai_spans`, at the level `INFO`. A notebook shows those reports, and
    elsewhere only warnings are printed.

    Args:
        recipe: The name of a packaged recipe, or the path of a TOML file.
        train: A `Corpus`, anything that `read_corpus` takes, or a list of files or corpora.
        output: The model's folder.
        dev: The posts on which the epoch is chosen. Without them, a tenth of `train` is held out.
        settings: What `--set` would give, such as `{"epochs": 5}`.
        start_from: A model whose weights training starts from: one of ours, or a Flair tagger.
        embeddings: Frozen Flair embeddings, or a stack of them, in place of a BiLSTM-CRF recipe's own.
        replay: In place of `dev`, a model whose schedule is repeated.
        resume: Go on from the last checkpoint in `output`, if there is one.
        cache: The folder for features. By default it is `SINAI_SPANS_CACHE`, or else `~/.cache/sinai-spans`.
        trust_pickle: Allow the files of Flair's language models and taggers, which run code as they are opened.
        tag_column: The column of tags in a column file, counted from 1.

    Raises:
        InputError: The recipe, a setting or the data is wrong, or `output` holds something else.

    Example:
        >>> detector = sinai_spans.train("lexicon", train="train.csv", dev="dev.csv", output="runs/lexicon")
    """
    from sinai_spans.corpus.corpus import several
    from sinai_spans.corpus.labelled import ReadOptions
    from sinai_spans.training import run
    from sinai_spans.training.data import open_source
    from sinai_spans.training.recipe import load_recipe

    if not isinstance(recipe, str | os.PathLike):
        raise InputError(f"A {type(recipe).__name__} is not a recipe. Name one, and give any changes as `settings`.")
    values = {key: os.fspath(value) if isinstance(value, Path) else value for key, value in (settings or {}).items()}
    reading = ReadOptions(tag_column=tag_column)
    is_new = not Path(output, CONFIG_FILE).expanduser().exists()
    with _progress_in_notebook():
        run.train(
            load_recipe(os.fspath(recipe), values),
            [open_source(source, reading) for source in several(train)],
            Path(output).expanduser(),
            cache=Path(cache or os.environ.get("SINAI_SPANS_CACHE") or USER_CACHE).expanduser(),
            dev_file=None if dev is None else open_source(dev, reading),
            replay=None if replay is None else Path(replay).expanduser(),
            resume=resume,
            start_from=start_from,
            embeddings=embeddings,
            trust_pickle=trust_pickle,
        )
    return load(output, trust_pickle=trust_pickle or is_new)  # a pickle that this call wrote needs no trust


@contextmanager
def _progress_in_notebook() -> Iterator[None]:
    """In a notebook whose user has not set up logging, print what the command would."""
    log = logging.getLogger("sinai_spans")
    if "ipykernel" not in sys.modules or log.level or log.isEnabledFor(logging.INFO):
        yield
        return
    handler = logging.StreamHandler(sys.stdout)
    log.addHandler(handler)
    log.setLevel(logging.INFO)
    log.propagate = False
    try:
        yield
    finally:
        log.propagate = True
        log.removeHandler(handler)
        log.setLevel(logging.NOTSET)


def evaluate(
    gold: _Posts,
    model: _Model | None = None,
    *,
    predictions: _Posts | None = None,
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
    train: _Posts = (),
    trust_pickle: bool = False,
) -> dict[str, Any]:
    """Score a model or predictions against gold spans or against verdicts on whole posts.

    Args:
        gold: A `Corpus`, or anything that `read_corpus` takes. Beside `predictions`, it may be only a list of tags for
            each post, as in seqeval.
        model: A `Detector`, what `load` takes, or a folder of `train --seeds`. By default, the bundled model.
        predictions: Another tagger's answers, in place of a model. They are a file, a data frame, a `Corpus`, or for
            each post a list of tags, a list of spans, a `Detection` or a Flair sentence.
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
        >>> sinai_spans.evaluate([["B-PER", "O"], ["O"]], predictions=[["B-PER", "O"], ["O"]])["span_f1"]
        1.0
    """
    from sinai_spans.corpus.corpus import several
    from sinai_spans.corpus.labelled import ReadOptions
    from sinai_spans.evaluation.evaluate import Evaluation, RunSource, evaluate_and_report
    from sinai_spans.metrics import ThresholdLimits

    choice, opened = model_of(model, trust_pickle=trust_pickle)
    rules = model.policy if isinstance(model, Detector) and policy is None else as_policy(policy)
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
        training=several(train),
    )
    candidate = RunSource(choice, predictions, rules.overridden(mode, threshold), opened)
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

    choice, _ = model_of(model)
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
