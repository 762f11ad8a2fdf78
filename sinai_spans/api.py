"""The public functions. Each imports its work when it is called, so that the package loads fast."""

import logging
import os
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, Union, cast

from sinai_spans.detector import Detector, load, model_of, open_detector
from sinai_spans.errors import InputError, require_training_extra
from sinai_spans.io.files import protect, writable, write_text
from sinai_spans.models.choice import ModelChoice
from sinai_spans.models.config import CONFIG_FILE
from sinai_spans.policy import Mode, Policy, PolicySource, as_policy
from sinai_spans.spans import JudgedPost, Post

if TYPE_CHECKING:
    import pandas
    from flair.embeddings import TokenEmbeddings
    from flair.models import SequenceTagger

    from sinai_spans.corpus.corpus import Corpus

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
    folds: int | None = None,
    sweep: Mapping[str, Sequence[Any]] | None = None,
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
        folds: Cross-validate on this many folds first. `output` also gets `folds.json` and `predictions.jsonl`.
        sweep: Values to try, such as `{"learning_rate": [3e-5, 1e-4]}`. The combination that is best on dev is kept.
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
    from sinai_spans.training.data import open_source
    from sinai_spans.training.recipe import load_recipe
    from sinai_spans.training.series import Series

    loaded = load_recipe(recipe, settings or {})
    reading = ReadOptions(tag_column=tag_column)
    is_new = not Path(output, CONFIG_FILE).expanduser().exists()
    sources = [open_source(source, reading) for source in several(train)]
    options = {
        "cache": _cache_folder(cache),
        "dev_file": None if dev is None else open_source(dev, reading),
        "replay": None if replay is None else Path(replay).expanduser(),
        "resume": resume,
        "start_from": start_from,
        "embeddings": embeddings,
        "trust_pickle": trust_pickle,
    }
    with _progress_in_notebook():
        Series(sources, options, sweep=sweep or {}, folds=folds).train(loaded, Path(output).expanduser())
    return load(output, trust_pickle=trust_pickle or is_new)  # a pickle that this call wrote needs no trust


def _cache_folder(cache: _Path | None = None) -> Path:
    return Path(cache or os.environ.get("SINAI_SPANS_CACHE") or USER_CACHE).expanduser()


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
    from sinai_spans.corpus.corpus import open_corpus, several
    from sinai_spans.corpus.labelled import ReadOptions
    from sinai_spans.evaluation import results, runs
    from sinai_spans.metrics import ThresholdLimits

    choice, opened = model_of(model, trust_pickle=trust_pickle)
    rules = _policy_of(model, policy).overridden(mode, threshold)
    limits = ThresholdLimits(min_precision, max_false_alarms)
    columns = [by] if isinstance(by, str) else by
    corpora = several(train)
    page = None if report is None else Path(report).expanduser()
    seeds = runs.seed_choices(choice)
    if seeds and (page or limits or columns):
        first = next(iter(seeds.values())).name
        raise InputError(f"--report, --by and recommendations are about one model. Name one seed, such as {first}.")
    if limits and level == "spans":
        raise InputError("--min-precision and --max-false-alarms are about whole posts. Leave out --level spans.")
    if corpora and not page:
        raise InputError("--train adds a table to the report. Add --report FILE.html, or use `analyze`.")
    if predictions is not None:
        runs.refuse_options_of_a_model(choice, rules, opened)
    if page:
        protect(page, choice.path, *runs.input_files([policy, *corpora, predictions, gold]))
        writable(page)

    reading = ReadOptions(
        column=column,
        label_column=label_column,
        offsets=input_offsets,
        drop_empty_raters=drop_empty_raters,
        tag_column=tag_column,
    )
    seen = [post for source in corpora for post in open_corpus(source, reading)]
    level = "posts" if limits else level
    corpus = runs.read_gold(gold, reading, level, [choice if predictions is None else predictions])
    is_judged = level == "posts" or (level is None and corpus.is_judged)
    if is_judged and seen:
        raise InputError("--train is about entities, and this gold judges whole posts. Leave it out.")
    if is_judged and predictions is not None:
        raise InputError("Posts that are judged as a whole need a model: a predictions file holds no scores.")
    judged = cast("Corpus[JudgedPost]", corpus)
    groups = results.groups_of(corpus, columns)
    rules = rules.overridden(mode or (None if is_judged else "benchmark"), None)

    def scored(chosen: ModelChoice) -> tuple[runs.Run, dict[str, Any]]:
        if predictions is None:
            run = runs.model_run(chosen, corpus.posts, rules, opened)
        else:
            run = runs.predictions_run(predictions, corpus)
        (run,) = runs.in_gold_labels([run], corpus, label_map)
        if is_judged:
            return run, results.post_results(judged, run, groups, limits)
        results.warn_of_wrong_mode(corpus, run)
        return run, results.span_results(corpus, run, groups)

    if seeds:
        return results.over_seeds({seed: scored(chosen)[1] for seed, chosen in seeds.items()})
    run, figures = scored(choice)
    if page:
        from sinai_spans.evaluation.report import post_report, span_report

        write_text(page, post_report(judged, run, figures) if is_judged else span_report(corpus, run, figures, seen))
    return figures


def _policy_of(model: object, policy: PolicySource) -> Policy:
    return model.policy if isinstance(model, Detector) and policy is None else as_policy(policy)


def audit(
    corpus: _Posts, recipe: _Path = "ner", settings: Mapping[str, Any] | None = None, *, folds: int = 3
) -> "pandas.DataFrame":
    """Rank the labels of a corpus that are probably wrong, by training a model for each fold.

    Args:
        corpus: A `Corpus`, or anything that `read_corpus` takes.
        recipe: The name of a packaged recipe, or the path of a TOML file.
        settings: What `--set` would give, such as `{"encoder": "FacebookAI/roberta-base"}`.
        folds: The number of folds. More take longer, and each model learns from more of the corpus.

    Returns:
        A row for each suspect, with the likeliest error first. The columns are `post` (from 1), `start`, `end`, `text`,
        `kind`, `gold_label`, `suggested_label`, `score` and `context`. The kinds are `unmarked`, `not an entity`,
        `label` and `boundary`.

    Raises:
        InputError: The recipe, a setting or the data is wrong, or there are fewer documents than folds.

    Example:
        >>> sinai_spans.audit("train.conll").head(50)
    """
    require_training_extra("audit", "pandas")
    import pandas

    from sinai_spans.corpus.corpus import open_corpus
    from sinai_spans.evaluation.audit import Suspect, audit_corpus
    from sinai_spans.training.recipe import load_recipe

    loaded = load_recipe(recipe, settings or {})
    with _progress_in_notebook():
        suspects = audit_corpus(open_corpus(corpus), loaded, folds, _cache_folder())
    return pandas.DataFrame(suspects, columns=list(Suspect._fields))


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
    rules = _policy_of(model, policy)
    folder = Path(output).expanduser()
    adapt_model(
        posts,
        folder,
        choice,
        ReadOptions(column=column, label_column=label_column, offsets=input_offsets, tag_column=tag_column),
        rules,
    )
    return open_detector(replace(choice, location=folder.resolve(), name=str(output)), rules)
