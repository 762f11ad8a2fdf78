"""One adaptation, from a site's judged posts to a whole model folder, with the figures that say whether it helped."""

import hashlib
import json
import logging
import os
import shutil
from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple, cast

import numpy as np

from sinai_spans.corpus.corpus import CorpusSource, open_corpus
from sinai_spans.corpus.labelled import ReadOptions
from sinai_spans.errors import InputError, excerpt
from sinai_spans.evaluation.results import ResultTable
from sinai_spans.families.loading import load_model, read_own_config
from sinai_spans.io.files import new_folder
from sinai_spans.metrics import auc_with_interval, rates
from sinai_spans.models.choice import ModelChoice
from sinai_spans.models.config import Adaptation, AdaptationResult, Config, DataFile, PostFigures
from sinai_spans.models.folder import BASE_CARD, finish_folder
from sinai_spans.moderator.adapt.adapter import Adapter, SiteAdaptation, adapter_file, write_adapter
from sinai_spans.moderator.adapt.fit import false_alarm_limit, fit_adapter, load_anchors
from sinai_spans.moderator.adapt.regression import Array, Examples
from sinai_spans.moderator.model import Moderator
from sinai_spans.moderator.passages import PassageSplitter
from sinai_spans.moderator.scoring import NGRAMS_FILE
from sinai_spans.moderator.settings import CALIBRATION_FILE
from sinai_spans.policy import Policy
from sinai_spans.policy.applying import Reading
from sinai_spans.runtime.onnx import TOKENIZER_FILE, stage_file
from sinai_spans.spans import JudgedPost, LabelledSpan
from sinai_spans.text.words import fold

log = logging.getLogger(__name__)
LEAST_POSTS = 10  # different texts, of each class
FEW_POSTS = 30
SHOWN_SLANG = 20

LEAST_CHANGE = 0.005  # of AUC or F1
RESAMPLES = 200


def adapt_model(
    source: CorpusSource, output: Path, choice: ModelChoice, reading: ReadOptions, policy: Policy
) -> Adaptation:
    """Adapt the moderator of `choice` to the judged posts of `source`, and return the record of its figures.

    `output` appears whole or not at all. Of the policy, only what says how a post is read counts: `markup`, `skip` and
    `allow`.

    Raises:
        InputError: The model is no exported moderator, `output` is in use, or a class has too few posts.
    """
    config = _adaptable_config(choice)
    with new_folder(output) as folder:
        model = cast(Moderator, load_model(choice))
        model.passage_scorer = replace(model.passage_scorer, keeps_states=True)
        earlier = model.adaptation or SiteAdaptation([], model.criteria)

        name = Path(source).name if isinstance(source, str | os.PathLike) else "the data"
        posts = _read_posts(source, reading, policy, model.splitter)
        _check_classes(posts, name)
        data = DataFile(name=name, sha256=_digest(posts), posts=len(posts))
        _check_is_new(data, config, choice)

        examples = Examples(posts, load_anchors(model), model, earlier)
        log.info("Fitting and cross-validating on %s posts.", f"{len(posts):,}")
        adapter, scores = fit_adapter(examples, model.splitter, earlier)
        toxic = examples.toxic[examples.own]
        before = Outcomes(toxic, examples.earlier_scores[examples.own], model.threshold)
        after = Outcomes(toxic, scores, adapter.guard.threshold)
        adaptation = Adaptation(
            data=data,
            toxic_posts=int(toxic.sum()),
            labels=list(adapter.labels),
            corrections=len(adapter.corrections),
            before=before.figures(),
            after=after.figures(),
            result=compare(before, after),
        )
        _write_folder(folder, choice.path, config, adapter, adaptation)
    _log_slang(adapter, examples)
    _log_result(adaptation)
    return adaptation


def _adaptable_config(choice: ModelChoice) -> Config:
    config = read_own_config(choice)
    if config is None or config.settings.family != "moderator":
        raise InputError(f"Only a moderator, such as the bundled model, can be adapted, and {choice.name} is not one.")
    if not config.export:
        raise InputError(f"Only an exported model can be adapted. Run `sinai-spans export` on {choice.name} first.")
    return config


def _read_posts(
    source: CorpusSource, reading: ReadOptions, policy: Policy, splitter: PassageSplitter
) -> list[JudgedPost]:
    judged = cast(list[JudgedPost], open_corpus(source, reading, "posts").posts)
    as_read = (_as_read(post, policy) for post in judged)
    posts = [post for post in as_read if splitter.split(post.text)]
    if len(posts) < len(judged):
        log.warning("Left out %d post(s) with no words.", len(judged) - len(posts))
    return posts


def _as_read(post: JudgedPost, policy: Policy) -> JudgedPost:
    """The post as the model will be shown it, with its spans moved to match."""
    reading = Reading(post.text, policy)
    raters = post.raters
    for prose in (reading.without_markup, reading.without_allowed):
        if prose.edits and any(raters):
            origins = [prose.in_source(at, at + 1)[0] for at in range(len(prose.text))]
            raters = tuple(tuple(_moved(span, origins) for span in spans) for spans in raters)
    return replace(post, text=reading.text, offsets=frozenset(), raters=raters, tokens=None)


def _moved(span: LabelledSpan, origins: Sequence[int]) -> LabelledSpan:
    return span._replace(start=bisect_left(origins, span.start), end=bisect_left(origins, span.end))


def _check_classes(posts: Sequence[JudgedPost], name: str) -> None:
    texts = {(post.toxic, fold(post.text)) for post in posts}
    toxic_count = sum(toxic for toxic, _ in texts)
    count = min(toxic_count, len(texts) - toxic_count)
    kind = "toxic" if count == toxic_count else "clean"
    found = f"There are too few {kind} posts in {name}: {count} different one(s)"
    if count < LEAST_POSTS:
        raise InputError(f"{found}. Adapting needs {LEAST_POSTS} of each class, and does better with 50 or more.")
    if count < FEW_POSTS:
        log.warning("%s. The figures and the threshold are rough until each class has %d.", found, FEW_POSTS)


def _digest(posts: Sequence[JudgedPost]) -> str:
    digest = hashlib.sha256()
    for post in posts:
        digest.update(json.dumps([post.text, post.toxic]).encode())
    return digest.hexdigest()


def _check_is_new(data: DataFile, config: Config, choice: ModelChoice) -> None:
    """A folder keeps no posts, so only the very same file can be recognised."""
    advice = "To learn from old and new posts together, adapt the model that it started from."
    if any(earlier.data.sha256 == data.sha256 for earlier in config.adaptations):
        log.warning("%s has already learnt from these posts, so the figures are too high. %s", choice.name, advice)
    elif config.adaptations:
        log.info("%s is already adapted. The figures hold only if these posts are new to it. %s", choice.name, advice)
    if config.adaptations and config.adaptations[-1].format_version == 2 and config.adaptations[-1].corrections:
        log.warning("The corrections of %s are of single sentences, and are not kept. %s", choice.name, advice)


def _write_folder(folder: Path, source: Path, config: Config, adapter: Adapter, adaptation: Adaptation) -> None:
    """The network is copied, so that the folder outlives the model that it was made from."""
    folder.mkdir()
    stages = map(stage_file, range(config.settings.stages))
    earlier_adapters = map(adapter_file, range(len(config.adaptations)))
    ngrams = [NGRAMS_FILE] if config.settings.ngram_weight else []
    for name in (TOKENIZER_FILE, CALIBRATION_FILE, *ngrams, *stages, *earlier_adapters):
        shutil.copyfile(source / name, folder / name)
    card = source / (BASE_CARD if config.adaptations else "README.md")
    if card.is_file():
        shutil.copyfile(card, folder / BASE_CARD)
    write_adapter(adapter, folder / adapter_file(len(config.adaptations)))
    finish_folder(folder, config.model_copy(update={"adaptations": [*config.adaptations, adaptation]}))


def _log_slang(adapter: Adapter, examples: Examples) -> None:
    """The folder holds only their hashes, so this is the one chance to see the words."""
    keys = sorted(adapter.slang, key=lambda key: -adapter.slang[key])
    shown = [excerpt(examples.words[key]) for key in keys if key in examples.words][:SHOWN_SLANG]
    if len(keys) > len(shown):
        shown.append(f"{len(keys) - len(shown)} {'more ' if shown else ''}word(s) or pair(s) of words")
    if shown:
        log.info("These now flag a post by themselves: %s.", ", ".join(shown))


class Outcomes(NamedTuple):
    """What a model says of some judged posts."""

    toxic: Array
    scores: Array
    threshold: float

    def figures(self) -> PostFigures:
        shares = rates(self.toxic, self.scores >= self.threshold)
        return PostFigures(auc=self.auc_and_f1()[0], threshold=self.threshold, **shares._asdict())

    def auc_and_f1(self, rows: Array | slice = slice(None)) -> Array:
        toxic = self.toxic[rows]
        flagged = self.scores[rows] >= self.threshold
        auc = auc_with_interval(toxic, self.scores[rows])[0]
        f1 = 2 * (toxic & flagged).sum() / max(toxic.sum() + flagged.sum(), 1)
        return np.array([0.5 if auc is None else auc, f1])


def compare(before: Outcomes, after: Outcomes) -> AdaptationResult:
    """It helped if AUC or F1 rose by more than chance explains, neither fell, and false alarms kept to their limit."""
    gains = after.auc_and_f1() - before.auc_and_f1()
    beats_chance = (auc_with_interval(after.toxic, after.scores)[1] or 0.0) > 0.5
    is_within_limit = after.figures().false_alarms <= false_alarm_limit(before.figures().false_alarms)
    if gains.max() < LEAST_CHANGE or gains.min() < -LEAST_CHANGE or not beats_chance or not is_within_limit:
        return "did not help"
    random = np.random.default_rng(0)
    samples = (random.integers(len(after.toxic), size=len(after.toxic)) for _ in range(RESAMPLES))
    resampled = [after.auc_and_f1(rows) - before.auc_and_f1(rows) for rows in samples]
    return "helped" if np.quantile(resampled, 0.05, axis=0).max() > 0 else "unclear"


def _log_result(adaptation: Adaptation) -> None:
    before = adaptation.before
    after = adaptation.after
    change = (
        f"on unseen posts, recall went from {before.recall:.0%} to {after.recall:.0%}, false alarms from "
        f"{before.false_alarms:.1%} to {after.false_alarms:.1%}, and AUC from {before.auc:.3f} to {after.auc:.3f}"
    )
    log.info("The moderators' own verdict now stands on %s post(s).", f"{adaptation.corrections:,}")
    if adaptation.result == "did not help":
        advice = "Keep the model that you have, and check the labels or judge more posts"
        log.warning("Adapting did not help: %s. %s.", change, advice)
    elif adaptation.result == "unclear":
        log.warning("Adapting did not clearly help: %s. That may be chance, so judge more posts to tell.", change)
    else:
        log.info("Adapting helped: %s.", change)


def figures_table(adaptation: Adaptation) -> ResultTable:
    rows = {"before": adaptation.before, "after": adaptation.after}
    return ResultTable(
        f"Cross-validated on {adaptation.data.posts:,} posts, {adaptation.toxic_posts:,} of them toxic",
        ("model", "AUC", "precision", "recall", "false_alarms", "threshold"),
        [(name, *figures.model_dump().values()) for name, figures in rows.items()],
    )
