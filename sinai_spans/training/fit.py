"""Fitting one model to a run's data: making its network, running the loop, and scoring it on dev."""

import logging
import shutil
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from sinai_spans.families.lexicon import Lexicon
from sinai_spans.families.loading import network_class, open_scorer, read_config
from sinai_spans.io.files import naming
from sinai_spans.metrics import f1_by_post, span_f1, token_f1
from sinai_spans.models.base import Model, tag_in_batches
from sinai_spans.models.choice import ModelChoice
from sinai_spans.models.config import CHECKPOINT_FOLDER, CONFIG_FILE, Config, Outcome
from sinai_spans.models.folder import finish_folder
from sinai_spans.models.settings import METRIC_NAMES, Metric
from sinai_spans.policy import BENCHMARK
from sinai_spans.spans import Annotation, Post, offsets_of
from sinai_spans.text.tags import word_spans_to_annotation
from sinai_spans.training.data import TrainingData
from sinai_spans.training.resume import Start, State, read_state, require_same_run

if TYPE_CHECKING:
    from sinai_spans.networks.base import Trainable

log = logging.getLogger(__name__)

LEAST_F1 = 0.05  # under it, a run has learnt nothing
CHECKED_POSTS = 20


@dataclass(frozen=True)
class Training:
    """One run. Its trainer saves the weights in `output`, and completes `config` with the origins and the outcome."""

    config: Config
    data: TrainingData
    dev: Sequence[Post]
    output: Path
    cache: Path
    start: Start | None = None
    embeddings: Sequence[Any] = ()  # the parts of a BiLSTM-CRF's stack that came as Flair objects
    trust_pickle: bool = False

    def dev_f1(self, model: Model) -> float | None:
        if not self.dev:
            return None
        return measure(self.config.settings.dev_metric, model, self.dev)

    def warn_if_nothing_learnt(self, model: Model) -> None:
        """Without dev spans, the training posts tell. They do for the task's F1 too, which rewards marking nothing."""
        metric = self.config.settings.dev_metric
        figure = self.config.outcome.dev_f1
        posts = "dev"
        if figure is None or metric == "f1" or not any(post.offsets for post in self.dev):
            marked = [post for post in self.data.posts if post.offsets]
            marked = marked[:: 1 + len(marked) // CHECKED_POSTS]
            figure = score(metric, marked, _tagged(model, marked)) if marked else 0.0
            posts = "its own training spans"
        if figure < LEAST_F1:
            log.warning(
                "This run learnt nothing: its %s on %s is %.2f. Check the spans with `sinai-spans corpus check`. "
                "A small corpus needs more steps or a higher rate, which the recipe ner chooses by default.",
                METRIC_NAMES[metric],
                posts,
                figure,
            )


def _tagged(model: Model, posts: Sequence[Post]) -> list[Annotation]:
    return [word_spans_to_annotation(one.spans, one.words) for one in tag_in_batches(model, posts, BENCHMARK)]


def measure(metric: Metric, model: Model, posts: Sequence[Post]) -> float:
    return score(metric, posts, _tagged(model, posts))


def score(metric: Metric, posts: Sequence[Post], found: Sequence[Annotation]) -> float:
    if metric == "f1":
        return float(f1_by_post(posts, list(map(offsets_of, found))).mean())
    return span_f1(posts, found) if metric == "span_f1" else token_f1(posts, found)


def fit_lexicon(training: Training) -> None:
    began = time.monotonic()
    lexicon = Lexicon.mine(training.config.settings, training.data.posts)
    training.config.outcome = Outcome(dev_f1=training.dev_f1(lexicon), seconds=time.monotonic() - began)
    lexicon.save(training.output)
    training.warn_if_nothing_learnt(lexicon)


def fit_network(training: Training) -> None:
    network = create_network(training)

    def save_epoch(outcome: Outcome) -> None:
        """The best epoch so far is kept as a whole model, which is what a stopped run's folder opens as."""
        folder = training.output / CHECKPOINT_FOLDER / f"epoch-{outcome.best_epoch}"
        folder.mkdir(exist_ok=True)
        with naming(folder):
            network.save(folder)
        finish_folder(folder, training.config.model_copy(update={"outcome": outcome}))
        forget_epochs(folder.parent, kept=folder)

    run_loop(training, network, training.data.posts, save_epoch)
    with naming(training.output):
        network.save(training.output)
    training.warn_if_nothing_learnt(network.as_model())


def forget_epochs(checkpoints: Path, kept: Path | None = None) -> None:
    """Remove the whole models among a run's checkpoints. Each loses its `config.json` first, so none is half there."""
    for folder in set(checkpoints.glob("epoch-*")) - {kept}:
        (folder / CONFIG_FILE).unlink(missing_ok=True)
        shutil.rmtree(folder)


def create_network(training: Training) -> Any:
    """The family's network, new or with the weights of the model that the run starts from."""
    config = training.config
    start = training.start
    kind = network_class(config.settings)
    if start:
        network = kind.start_from(config.settings, start.choice, start.config)
    elif training.embeddings:
        network = kind.create(config.settings, training.cache, training.embeddings)
    else:
        network = kind.create(config.settings, training.cache)
    config.origins = dict(network.origins)
    return network


def run_loop(
    training: Training,
    network: "Trainable[Any]",
    posts: Sequence[Post],
    on_best: Callable[[Outcome], None] | None = None,
) -> None:
    """Train from the last checkpoint, if there is one and it is of this run."""
    from sinai_spans.training.loop import Loop

    config = training.config
    output = training.output
    finished = read_config(output) if (output / CONFIG_FILE).exists() else None  # whose cap on epochs is being raised
    checkpoint = read_state(output / CHECKPOINT_FOLDER)
    first = finished or config
    state = checkpoint or State(config=first, history=first.outcome.history, best_epoch=first.outcome.best_epoch)
    require_same_run(state.config, config, output, finished=False)
    state.config = config
    loop = Loop(network, config.settings, posts, output / CHECKPOINT_FOLDER)
    if finished and not checkpoint:
        log.info("%s has no checkpoint, so training goes on from its saved weights.", output)
        saved = open_scorer(ModelChoice.of(output, trust_pickle=training.trust_pickle), finished)
        loop.checkpoint_saved_weights(state, saved.module.state_dict())
    config.outcome = loop.run(state, lambda: training.dev_f1(network.as_model()), on_best)
    (output / CONFIG_FILE).unlink(missing_ok=True)  # the folder is not whole again until its new weights are saved
