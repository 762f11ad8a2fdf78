"""One evaluation from start to end: read the gold, get the run's answers, and score them."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple, cast

from sinai_spans.corpus.formats.labelled import Corpus, ReadOptions
from sinai_spans.errors import InputError
from sinai_spans.evaluation.gold import GoldSource, Level, read_gold
from sinai_spans.evaluation.label_map import LabelMap, in_gold_labels
from sinai_spans.evaluation.post_metric import ThresholdLimits
from sinai_spans.evaluation.post_results import post_results
from sinai_spans.evaluation.runs import Run, file_run, model_run
from sinai_spans.evaluation.seeds import seed_folders
from sinai_spans.evaluation.span_results import Groups, Results, span_results, warn_of_wrong_mode
from sinai_spans.models.base import Model
from sinai_spans.models.choice import ModelChoice
from sinai_spans.policy import BENCHMARK, Mode, Policy
from sinai_spans.spans import JudgedPost, Post


@dataclass(frozen=True)
class Candidate:
    """What is evaluated: a model under a policy, or a predictions file."""

    choice: ModelChoice
    predictions: Path | None = None
    policy: Policy = BENCHMARK
    model: Model | None = None  # the chosen one, where it is open already

    def seeds(self) -> dict[str, "Candidate"]:
        """A candidate for each seed, if the chosen folder is one that `train --seeds` wrote."""
        candidates = {}
        for seed, folder in seed_folders(self.choice.path).items():
            choice = replace(self.choice, location=folder, name=str(Path(self.choice.name, folder.name)))
            candidates[seed] = replace(self, choice=choice)
        return candidates

    def run(self, gold: Corpus[Post], mode: Mode, reading: ReadOptions) -> Run:
        """Get the candidate's answers on the posts of `gold`, which was read with the options in `reading`."""
        if not self.predictions:
            return model_run(self.choice, gold.posts, self.policy.overridden(mode, None), self.model)
        if self.choice.location or self.model:
            raise InputError("Give --model or --predictions, not both. `compare` takes several runs.")
        if self.policy.overrules_model or self.policy.markup != "plain":
            raise InputError("--policy and --markup need a model: a predictions file holds finished answers.")
        if self.policy.threshold is not None or self.choice.panel_size is not None:
            option = "--panel-size" if self.policy.threshold is None else "--threshold"
            raise InputError(f"{option} needs --model: a predictions file holds no probabilities.")
        return file_run(self.predictions, gold, reading)


class Gold(NamedTuple):
    """The gold posts, whether their spans or their verdicts are scored, and the groups of `--by`."""

    corpus: Corpus[Post]
    level: Level
    groups: Groups


class Scored(NamedTuple):
    run: Run
    results: Results


@dataclass(frozen=True, kw_only=True)
class Evaluation:
    """How to score a candidate. The gold decides the level and the mode, unless they are given."""

    reading: ReadOptions = field(default_factory=ReadOptions)
    level: Level | None = None
    mode: Mode | None = None
    by: Sequence[str] = ()
    limits: ThresholdLimits = field(default_factory=ThresholdLimits)
    label_map: LabelMap | None = None
    training: Sequence[Path] = ()  # the corpora that the model learnt from, for the report

    def read_gold(self, source: GoldSource, candidate: Candidate) -> Gold:
        """Read the gold that `candidate` will be scored against."""
        if self.limits and self.level == "spans":
            raise InputError("--min-precision and --max-false-alarms are about whole posts. Leave out --level spans.")
        wanted: Level | None = "posts" if self.limits else self.level
        predictions = [candidate.predictions] if candidate.predictions else []
        corpus, level = read_gold(source, self.reading, wanted, predictions)
        return Gold(corpus, level, {column: _members(corpus.column(column)) for column in self.by})

    def score(self, gold: Gold, candidate: Candidate) -> Scored:
        """Get the candidate's answers, and the results that `evaluate --json` prints."""
        posts = gold.corpus.posts
        if gold.level == "posts" and candidate.predictions:
            raise InputError("Posts that are judged as a whole need a model: a predictions file holds no scores.")
        natural_mode = "benchmark" if gold.level == "spans" else candidate.policy.mode
        run = candidate.run(gold.corpus, self.mode or natural_mode, self.reading)
        (run,) = in_gold_labels([run], posts, self.label_map)
        if gold.level == "posts":
            return Scored(run, post_results(cast(list[JudgedPost], posts), run, gold.groups, self.limits))
        warn_of_wrong_mode(posts, run)
        return Scored(run, span_results(posts, run, gold.groups))


def _members(values: Sequence[str]) -> dict[str, list[int]]:
    """The posts that have each value, with the commonest value first."""
    members: dict[str, list[int]] = {}
    for index, value in enumerate(values):
        members.setdefault(value, []).append(index)
    return dict(sorted(members.items(), key=lambda item: (-len(item[1]), item[0])))
