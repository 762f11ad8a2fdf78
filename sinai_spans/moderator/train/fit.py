"""Training a moderator: pseudo-label posts, fit the n-grams, run the loop, fit the heads, and calibrate."""

import json
import logging
import random
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import regex
from scipy.optimize import minimize
from scipy.sparse import csr_array
from scipy.special import expit

from sinai_spans.corpus.task import fingerprint
from sinai_spans.decoding.raters import Floats, Raters, sample_annotations
from sinai_spans.errors import InputError
from sinai_spans.families.loading import load_model, read_config
from sinai_spans.families.raters.model import RaterModel
from sinai_spans.io.files import naming, read_json, sha256, write_text
from sinai_spans.io.terminal import progress
from sinai_spans.models.choice import ModelChoice
from sinai_spans.models.config import CONFIG_FILE, Origin, check_version
from sinai_spans.moderator.model import Moderator
from sinai_spans.moderator.scoring import BUCKETS, NgramRegression, ngram_buckets
from sinai_spans.moderator.settings import ModeratorSettings
from sinai_spans.moderator.train.calibrate import calibrate
from sinai_spans.moderator.train.examples import SHORT_SPAN_WORDS
from sinai_spans.moderator.train.heads import fit_heads
from sinai_spans.moderator.train.network import ModeratorNetwork
from sinai_spans.moderator.train.shrink import prune_feed_forward, shrink_vocabulary
from sinai_spans.moderator.train.sources import BUILT_IN
from sinai_spans.policy.word_lists import packaged_entries
from sinai_spans.spans import JudgedPost, LabelledSpan, Post
from sinai_spans.text.decoration import without_decoration
from sinai_spans.text.finder import WordFinder
from sinai_spans.text.tags import annotation_to_word_ranges
from sinai_spans.text.words import Word
from sinai_spans.training.fit import Training, create_network, run_loop

log = logging.getLogger(__name__)

# A word's disguises are undone if it is marked this many times, and in this share of its uses.
LISTED_MARKS = 3
LISTED_SHARE = 0.25
PRUNING_TEXTS = 1500

PENALTY = 1 / 3  # on half the squared weights, against the sum of the posts' losses
SOURCE_POSTS = 6000  # a larger source weighs as much as one of this size
ITERATIONS = 60
FORMAT_VERSION = 1
ANNOTATIONS = 6
SAVE_EVERY = 500
PseudoLabels = dict[str, list[list[int]]]  # by a post's key, each annotation's starts and ends in turn


def fit_moderator(training: Training) -> None:
    settings = training.config.settings
    posts = training.data.posts
    network = create_network(training)
    if settings.teacher:
        posts, training.config.origins["teacher"] = pseudo_label(posts, settings, training.cache)
    shrink_encoder(network, [post.text for post in training.data.pool])
    if settings.ngram_weight:
        network.ngrams = fit_ngram_regression(training.data.pool, settings)
    network.calibration.disguised_words = often_marked_words(training.data.pool, settings)

    run_loop(training, network, posts)
    if settings.distillation_subwords:
        others = [post for post in posts if isinstance(post, JudgedPost) and not settings.sources[post.source].lift]
        fit_heads(network, others, training.data.certain)
    network.calibration = calibrate(network, training.data.calibration)
    with naming(training.output):
        network.save(training.output)


def shrink_encoder(network: ModeratorNetwork, texts: Sequence[str]) -> None:
    """Cut the pretrained encoder down to the vocabulary and the feed-forward width that the settings give."""
    settings = network.settings
    analyzer = settings.analyzer()
    if settings.vocabulary:
        words = (word for text in texts for word in analyzer.word_texts(Post(text)))
        shrink_vocabulary(
            network.encoder, settings.vocabulary, words, settings.whole_scripts, lowercase=settings.lowercase
        )
    if settings.feed_forward:
        sample = random.Random(settings.seed).sample(texts, min(PRUNING_TEXTS, len(texts)))
        windows = [network.subwords.head(analyzer.word_texts(Post(text))) for text in sample]
        prune_feed_forward(network.encoder, settings.feed_forward, windows)


def often_marked_words(posts: Sequence[Post], settings: ModeratorSettings) -> list[str]:
    """The words that raters mark often, commonest first, and then the swear words that the posts hold.

    Pseudo-labels do not count, and harmless twins do.
    """
    analyzer = settings.analyzer()
    seen = Counter[str]()
    marked = Counter[str]()
    for post in posts:
        if not isinstance(post, JudgedPost) or settings.sources[post.source].pseudo_label:
            continue
        if not post.raters and settings.sources[post.source].path not in BUILT_IN:
            continue
        words = analyzer.words(post)
        for annotation in post.raters or [()]:
            seen.update(word.text.lower() for word in words)
            # A word of a threat or a hateful statement is seldom abusive by itself.
            ranges = [
                (first, stop)
                for first, stop in annotation_to_word_ranges(annotation, words)
                if stop - first <= SHORT_SPAN_WORDS
            ]
            marked.update(word.text.lower() for first, stop in ranges for word in words[first:stop])
    often = [word for word, count in marked.most_common() if count >= max(LISTED_MARKS, LISTED_SHARE * seen[word])]
    uses = Counter(word.lower() for post in posts for word in analyzer.word_texts(post))
    swear_words = WordFinder(packaged_entries("swear_words")["always"], disguises=False)
    swearing = [word for word, count in uses.most_common() if count >= LISTED_MARKS and swear_words.spells(word)]
    return [word for word in dict.fromkeys([*often, *swearing]) if regex.fullmatch(r"[\p{L}\p{M}]{3,}", word)]


def fit_ngram_regression(posts: Sequence[JudgedPost], settings: ModeratorSettings) -> NgramRegression:
    """Each source and language has a bias, which is dropped, so that its toxic share is not learnt as a prior."""
    analyzer = settings.analyzer()
    word_ids: dict[str, int] = {}
    texts = (without_decoration(post.text) if settings.skip_decoration else post.text for post in posts)
    words = _binary_matrix(
        [word_ids.setdefault(word, len(word_ids)) for word in dict.fromkeys(analyzer.word_texts(Post(text)))]
        for text in texts
    )
    ngrams = _binary_matrix(map(ngram_buckets, word_ids), BUCKETS)

    # The features are the product of the two matrices, which is many times their size and so is never formed.
    used = np.unique(ngrams.indices)
    ngrams = ngrams[:, used]
    uses = ngrams.T @ words.sum(axis=0)
    rarity = 1 + np.log((1 + len(posts)) / (1 + np.minimum(uses, len(posts))))
    rarity /= np.sqrt(np.average(rarity**2, weights=uses))
    lengths = np.sqrt(np.maximum(words @ ngrams.sum(axis=1), 1))

    toxic = np.array([post.toxic for post in posts])
    _, groups = np.unique([f"{post.source} {post.language}" for post in posts], return_inverse=True)
    sizes = np.bincount(groups)
    post_weights = np.minimum(SOURCE_POSTS / sizes, 1)[groups]
    # Unscaled, the biases would have far steeper gradients than the weights, and the fit would take much longer.
    bias_scales = 3 / np.sqrt(np.minimum(sizes, SOURCE_POSTS))

    def loss_and_gradient(values: Floats) -> tuple[float, Floats]:
        weights, biases = np.split(values, [len(used)])
        logits = words @ (ngrams @ (rarity * weights)) / lengths + (bias_scales * biases)[groups]
        loss = post_weights @ np.logaddexp(0, np.where(toxic, -logits, logits)) + PENALTY * (weights @ weights) / 2
        errors = post_weights * (expit(logits) - toxic)
        by_weight = rarity * (ngrams.T @ (words.T @ (errors / lengths))) + PENALTY * weights
        return loss, np.concatenate([by_weight, bias_scales * np.bincount(groups, errors)])

    start = np.zeros(len(used) + len(sizes))
    fitted = minimize(loss_and_gradient, start, jac=True, method="L-BFGS-B", options={"maxiter": ITERATIONS})
    weights = np.zeros(BUCKETS)
    weights[used] = rarity * fitted.x[: len(used)]
    return NgramRegression.rounded(weights)


def _binary_matrix(rows: Iterable[list[int]], width: int | None = None) -> csr_array:
    """A matrix with a one in each of the columns that a row lists."""
    columns: list[int] = []
    ends = [0]
    for row in rows:
        columns += row
        ends.append(len(columns))
    shape = len(ends) - 1, width or max(columns) + 1
    return csr_array((np.ones(len(columns)), np.array(columns, np.int32), np.array(ends, np.int32)), shape)


def pseudo_label(posts: Sequence[Post], settings: ModeratorSettings, cache: Path) -> tuple[list[Post], Origin]:
    """The teacher is a model folder, whose pseudo-labels are then kept in `cache`, or such a file of them."""
    keys = [_key(post.text) if _needs_spans(post, settings) else "" for post in posts]
    texts = {key: post.text for key, post in zip(keys, posts, strict=True) if key}
    teacher = Path(settings.teacher).expanduser()
    if not teacher.exists():
        raise InputError(f"There is no teacher {teacher}. Train it first, or name another with --set teacher=FOLDER.")
    if teacher.is_dir():
        origin = Origin(name=read_config(teacher).recipe, revision=sha256(teacher / CONFIG_FILE), stored=False)
        sampled = _ask(teacher, origin, texts, cache / f"lessons-{origin.revision[:16]}.json")
    else:
        origin, sampled = _read(teacher)
    log.info(
        "%s marked %d of the %d posts that need pseudo-labels.", origin.name, len(texts.keys() & sampled), len(texts)
    )

    def with_spans(post: Post, key: str) -> Post:
        raters = tuple(tuple(map(LabelledSpan, bounds[::2], bounds[1::2])) for bounds in sampled.get(key, []))
        return replace(post, raters=raters) if raters else post

    return list(map(with_spans, posts, keys)), origin


def _needs_spans(post: Post, settings: ModeratorSettings) -> bool:
    wanted = isinstance(post, JudgedPost) and post.toxic and settings.sources[post.source].pseudo_label
    return wanted and not post.raters and 0 < len(post.text.split()) <= settings.pseudo_label_words


def _key(text: str) -> str:
    """Offsets hold for one exact text, so case and spacing count here."""
    return fingerprint(text.encode("utf-8", "replace").hex())[:12]


def _ask(teacher: Path, origin: Origin, texts: dict[str, str], path: Path) -> PseudoLabels:
    sampled = _read(path)[1] if path.exists() else {}
    missing = [key for key in texts if key not in sampled]
    if missing:
        model = load_model(ModelChoice.of(teacher))
        if not isinstance(model, RaterModel | Moderator):
            raise InputError(f"A teacher is a rater model or an ensemble of them, which {teacher} is not.")
        with progress("Asking the teacher", len(missing)) as advance:
            for count, key in enumerate(missing, 1):
                sampled[key] = _sample(model, texts[key], np.random.default_rng(int(key, 16)))
                if count % SAVE_EVERY == 0 or count == len(missing):
                    stored = {"format_version": FORMAT_VERSION, "teacher": origin.model_dump(), "lessons": sampled}
                    write_text(path, json.dumps(stored, separators=(",", ":")) + "\n")
                advance(1)
    return sampled


def _sample(model: RaterModel | Moderator, text: str, random: np.random.Generator) -> list[list[int]]:
    found = _words_and_raters(model, text)
    if found is None:
        return []
    words, raters = found
    weights = random.choice(raters.rater_weights, p=raters.post_weights)
    components = random.choice(len(weights), ANNOTATIONS, p=weights)
    annotations: list[list[int]] = [[] for _ in components]
    for draw, first, stop in zip(*sample_annotations(raters.crfs, components, random), strict=True):
        annotations[draw] += [words[first].start, words[stop - 1].end]
    return annotations


def _words_and_raters(model: RaterModel | Moderator, text: str) -> tuple[list[Word], Raters] | None:
    if isinstance(model, RaterModel):
        words = model.analyzer.words(Post(text))
        return (words, model.raters(words)) if words else None
    passages = model.splitter.split(text)
    return model.marker.raters(passages, model.passage_scorer.score([passages])[0]) if passages else None


def _read(path: Path) -> tuple[Origin, PseudoLabels]:
    stored = read_json(path)
    check_version(stored, FORMAT_VERSION, path)
    if not isinstance(stored.get("lessons"), dict) or "teacher" not in stored:
        raise InputError(
            f"{path} does not hold a teacher's pseudo-labels. Name a model folder with --set teacher=FOLDER."
        )
    return Origin.model_validate(stored["teacher"]), stored["lessons"]
