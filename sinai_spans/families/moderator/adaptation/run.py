"""One adaptation, from a site's judged posts to a whole model folder."""

import hashlib
import json
import logging
import os
import shutil
import tempfile
from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import cast

from sinai_spans.corpus.formats.labelled import ReadOptions
from sinai_spans.errors import InputError, excerpt
from sinai_spans.evaluation.gold import GoldSource, read_gold
from sinai_spans.families.moderator.adaptation.adapter import Adapter, adapter_file
from sinai_spans.families.moderator.adaptation.anchors import Anchors
from sinai_spans.families.moderator.adaptation.examples import Examples
from sinai_spans.families.moderator.adaptation.fitting import fit_adapter
from sinai_spans.families.moderator.adaptation.model import AdaptedModerator
from sinai_spans.families.moderator.adaptation.report import describe, log_result
from sinai_spans.families.moderator.calibration import CALIBRATION_FILE
from sinai_spans.io.files import replace_folder
from sinai_spans.models.card import BASE_CARD
from sinai_spans.models.choice import ModelChoice
from sinai_spans.models.config import Adaptation, Config, DataFile
from sinai_spans.models.folder import finish_folder
from sinai_spans.models.loading import ADAPTED_OPENER, load_model, read_own_config
from sinai_spans.policy import Policy
from sinai_spans.runtime.onnx_scorer import TOKENIZER_FILE, stage_file
from sinai_spans.spans import JudgedPost, LabelledSpan
from sinai_spans.text.analyzer import Analyzer
from sinai_spans.text.markup.structure import read_prose

log = logging.getLogger(__name__)
LEAST_POSTS, FEW_POSTS = 10, 30  # different texts, of each class
SHOWN_SLANG = 20


def adapt_model(
    source: GoldSource, output: Path, choice: ModelChoice, reading: ReadOptions, policy: Policy
) -> Adaptation:
    """`output` appears whole or not at all. Of the policy, only `markup` and `skip` count: they say what is read."""
    config = _adaptable_config(choice)
    if output.is_file() or any(output.glob("*")):
        raise InputError(f"{output} is in use. Choose an empty or new folder for the adapted model.")
    output = output.resolve()
    output.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=f".{output.name}.", dir=output.parent) as scratch:
        model = cast(AdaptedModerator, load_model(choice, ADAPTED_OPENER))
        name = Path(source).name if isinstance(source, str | os.PathLike) else "the data"
        posts = _read_posts(source, reading, policy, model.analyzer)
        _check_classes(posts, name)
        data = DataFile(name=name, sha256=_digest(posts), posts=len(posts))
        _check_is_new(data, config, choice)

        anchors = Anchors.load(model.analyzer, model.settings.languages)
        examples = Examples.read(model, posts, anchors.posts)
        log.info("Fitting and cross-validating on %s posts.", f"{len(posts):,}")
        fit = fit_adapter(examples, model, anchors)
        adaptation = describe(examples, fit, data, model.threshold)
        _write_folder(Path(scratch) / "model", choice.path, config, fit.adapter, adaptation)
        replace_folder(Path(scratch) / "model", output)
    _log_slang(fit.adapter, examples)
    log_result(adaptation)
    return adaptation


def _adaptable_config(choice: ModelChoice) -> Config:
    config = read_own_config(choice)
    if config is None or config.settings.family != "moderator":
        raise InputError(f"Only a moderator, such as the bundled model, can be adapted, and {choice.name} is not one.")
    if not config.export:
        raise InputError(f"Only an exported model can be adapted. Run `sinai-spans export` on {choice.name} first.")
    return config


def _read_posts(source: GoldSource, reading: ReadOptions, policy: Policy, analyzer: Analyzer) -> list[JudgedPost]:
    judged = cast(list[JudgedPost], read_gold(source, reading, "posts")[0].posts)
    posts = [prose for post in judged if analyzer.word_texts(prose := _as_prose(post, policy))]
    if len(posts) < len(judged):
        log.warning("Left out %d post(s) with no words.", len(judged) - len(posts))
    return posts


def _as_prose(post: JudgedPost, policy: Policy) -> JudgedPost:
    """The post as the model will be shown it, with its spans moved to match."""
    prose = read_prose(post.text, policy.markup, policy.skip)
    if not prose.edits:
        return post
    origins = [prose.in_source(at, at + 1)[0] for at in range(len(prose.text))] if post.raters else []
    raters = tuple(
        tuple(
            LabelledSpan(bisect_left(origins, start), bisect_left(origins, end), label) for start, end, label in spans
        )
        for spans in post.raters
    )
    return replace(post, text=prose.text, offsets=frozenset(), raters=raters, tokens=None)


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
    stages, earlier = range(config.settings.stages), range(len(config.adaptations))
    for name in (TOKENIZER_FILE, CALIBRATION_FILE, *map(stage_file, stages), *map(adapter_file, earlier)):
        shutil.copyfile(source / name, folder / name)
    if (card := source / (BASE_CARD if config.adaptations else "README.md")).is_file():
        shutil.copyfile(card, folder / BASE_CARD)
    adapter.write(folder / adapter_file(len(config.adaptations)))
    finish_folder(folder, config.model_copy(update={"adaptations": [*config.adaptations, adaptation]}))


def _log_slang(adapter: Adapter, examples: Examples) -> None:
    """The folder holds only their hashes, so this is the one chance to see the words."""
    words = [
        examples.words[key]
        for key in sorted(adapter.slang, key=lambda key: -adapter.slang[key])
        if key in examples.words
    ]
    if words:
        more = f", and {rest} more words or pairs" if (rest := len(adapter.slang) - len(words[:SHOWN_SLANG])) else ""
        log.info("These now flag a post by themselves: %s%s.", ", ".join(map(excerpt, words[:SHOWN_SLANG])), more)
