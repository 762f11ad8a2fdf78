"""Training an ensemble: each member into a folder of its own."""

import logging

from sinai_spans.families.rater_ensemble.model import open_ensemble
from sinai_spans.models.choice import ModelChoice
from sinai_spans.models.config import MEMBERS_FOLDER, Outcome
from sinai_spans.training.fingerprint import adopt_same_run
from sinai_spans.training.fitting import Training
from sinai_spans.training.recipe import About, Recipe
from sinai_spans.training.run import train

log = logging.getLogger(__name__)


def fit_ensemble(training: Training) -> None:
    config = training.config
    output = training.output
    outcomes = []
    for name, member in config.settings.members.items():
        log.info("Member %s", name)
        folder = output / MEMBERS_FOLDER / name
        adopt_same_run(output.resolve().parent / name, config.model_copy(update={"settings": member}), folder)
        prefix = f"members.{name}."
        stated = frozenset(key.removeprefix(prefix) for key in config.stated if key.startswith(prefix))
        trained = train(
            Recipe(name, About(), member, stated | {"splitter", "labels"}),
            training.train_files,
            folder,
            cache=training.cache,
            dev_file=training.dev_file,
            replay=training.replay and training.replay / MEMBERS_FOLDER / name,
            resume=True,
        )
        outcomes.append(trained.outcome)
        config.settings.members[name] = trained.settings
        config.origins |= {prefix + setting: origin for setting, origin in trained.origins.items()}
    config.outcome = Outcome(
        dev_f1=training.dev_f1(open_ensemble(ModelChoice.of(output), config)),
        seconds=sum(outcome.seconds for outcome in outcomes),
        hardware=outcomes[0].hardware,
        precision=outcomes[0].precision,
    )
