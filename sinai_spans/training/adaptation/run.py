"""One adaptation, from a site's judged posts to a whole model folder."""

import hashlib
import json
import logging
import os
import shutil
import tempfile
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import cast

from filelock import FileLock, Timeout

from sinai_spans.corpus.labelled import ReadOptions
from sinai_spans.errors import InputError, excerpt
from sinai_spans.evaluation.runs import GoldSource, read_gold
from sinai_spans.families.loading import load_model, read_own_config
from sinai_spans.families.moderator.adaptation.adapter import Adapter
from sinai_spans.families.moderator.adaptation.anchors import Anchors
from sinai_spans.families.moderator.adaptation.examples import Examples
from sinai_spans.families.moderator.adaptation.site import SiteAdaptation
from sinai_spans.families.moderator.adaptation.slang import SlangFinder
from sinai_spans.families.moderator.adaptation.storage import adapter_file, write_adapter
from sinai_spans.families.moderator.calibration import CALIBRATION_FILE
from sinai_spans.families.moderator.model import Moderator
from sinai_spans.families.moderator.ngrams import NGRAMS_FILE
from sinai_spans.families.moderator.passages import PassageSplitter
from sinai_spans.io.files import replace_folder
from sinai_spans.models.choice import ModelChoice
from sinai_spans.models.config import Adaptation, Config, DataFile
from sinai_spans.models.folder import BASE_CARD, finish_folder
from sinai_spans.policy import Policy
from sinai_spans.policy.reading import Reading
from sinai_spans.runtime.onnx import TOKENIZER_FILE, stage_file
from sinai_spans.spans import JudgedPost, LabelledSpan
from sinai_spans.training.adaptation.fitting import fit_adapter
from sinai_spans.training.adaptation.report import describe, log_result

log = logging.getLogger(__name__)
LEAST_POSTS = 10  # different texts, of each class
FEW_POSTS = 30
SHOWN_SLANG = 20


def adapt_model(
    source: GoldSource, output: Path, choice: ModelChoice, reading: ReadOptions, policy: Policy
) -> Adaptation:
    """Adapt the moderator of `choice` to the judged posts of `source`, and return the record of its figures.

    `output` appears whole or not at all. Of the policy, only what says how a post is read counts: `markup`, `skip` and
    `allow`.

    Raises:
        InputError: The model is no exported moderator, `output` is in use, or a class has too few posts.
    """
    config = _adaptable_config(choice)
    with _new_folder(output) as folder:
        model = cast(Moderator, load_model(choice))
        model.passage_scorer = replace(model.passage_scorer, keeps_states=True)
        earlier = model.adaptation or SiteAdaptation([], model.criteria)

        name = Path(source).name if isinstance(source, str | os.PathLike) else "the data"
        posts = _read_posts(source, reading, policy, model.splitter)
        _check_classes(posts, name)
        data = DataFile(name=name, sha256=_digest(posts), posts=len(posts))
        _check_is_new(data, config, choice)

        anchors = Anchors.load(model.splitter, model.settings.languages)
        examples = Examples.read(model, earlier, posts, anchors.posts)
        log.info("Fitting and cross-validating on %s posts.", f"{len(posts):,}")
        finder = SlangFinder(examples, model.splitter, anchors.harmless_uses, earlier.slang)
        fit = fit_adapter(examples, anchors.weights, finder, dict(earlier.corrections))
        adaptation = describe(examples, fit, data, model.threshold)
        _write_folder(folder, choice.path, config, fit.adapter, adaptation)
    _log_slang(fit.adapter, examples)
    log_result(adaptation)
    return adaptation


@contextmanager
def _new_folder(output: Path) -> Iterator[Path]:
    """Yield a scratch path for a folder, which becomes `output` if the block succeeds. No other run may write there."""
    target = output.resolve()
    target.parent.mkdir(parents=True, exist_ok=True)
    lock = FileLock(target.with_name(f".{target.name}.lock"), timeout=0)
    try:
        lock.acquire()
    except Timeout as error:
        raise InputError(f"Another run of adapt is writing {output}. Wait for it, or choose another folder.") from error
    try:
        _check_is_free(output)
        with tempfile.TemporaryDirectory(prefix=f".{target.name}.", dir=target.parent) as scratch:
            yield Path(scratch, "model")
            _check_is_free(output)
            replace_folder(Path(scratch, "model"), target)
    finally:
        lock.release()
        with suppress(OSError):
            Path(lock.lock_file).unlink()


def _check_is_free(output: Path) -> None:
    if output.is_file() or any(output.glob("*")):
        raise InputError(f"{output} is in use. Choose an empty or new folder for the adapted model.")


def _adaptable_config(choice: ModelChoice) -> Config:
    config = read_own_config(choice)
    if config is None or config.settings.family != "moderator":
        raise InputError(f"Only a moderator, such as the bundled model, can be adapted, and {choice.name} is not one.")
    if not config.export:
        raise InputError(f"Only an exported model can be adapted. Run `sinai-spans export` on {choice.name} first.")
    return config


def _read_posts(
    source: GoldSource, reading: ReadOptions, policy: Policy, splitter: PassageSplitter
) -> list[JudgedPost]:
    judged = cast(list[JudgedPost], read_gold(source, reading, "posts")[0].posts)
    as_read = (_as_read(post, policy) for post in judged)
    posts = [post for post in as_read if splitter.split(post.text)]
    if len(posts) < len(judged):
        log.warning("Left out %d post(s) with no words.", len(judged) - len(posts))
    return posts


def _as_read(post: JudgedPost, policy: Policy) -> JudgedPost:
    """The post as the model will be shown it, with its spans moved to match."""
    reading = Reading.of(post.text, policy)
    raters = post.raters
    for prose in (reading.without_markup, reading.without_allowed):
        if prose.edits and any(raters):
            origins = [prose.in_source(at, at + 1)[0] for at in range(len(prose.text))]
            raters = tuple(tuple(_moved(span, origins) for span in spans) for spans in raters)
    return replace(post, text=reading.text, offsets=frozenset(), raters=raters, tokens=None)


def _moved(span: LabelledSpan, origins: Sequence[int]) -> LabelledSpan:
    return span._replace(start=bisect_left(origins, span.start), end=bisect_left(origins, span.end))


def _check_classes(posts: Sequence[JudgedPost], name: str) -> None:
    counts = {
        kind: len({" ".join(post.text.casefold().split()) for post in posts if post.toxic == toxic})
        for kind, toxic in (("toxic", True), ("clean", False))
    }
    kind, count = min(counts.items(), key=lambda item: item[1])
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
