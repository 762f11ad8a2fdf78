"""One evaluation from start to end: read the gold, get the run's answers, score them, and write the report.

The folder that `train --seeds` writes is scored as the mean and spread of its models.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from statistics import fmean, stdev
from typing import NamedTuple, cast

from sinai_spans.corpus.corpus import Corpus, CorpusSource, LabelMap, Level, open_corpus
from sinai_spans.corpus.labelled import ReadOptions
from sinai_spans.corpus.reading import corpus_files
from sinai_spans.errors import InputError
from sinai_spans.evaluation.results import Groups, Results, post_results, span_results, warn_of_wrong_mode
from sinai_spans.evaluation.runs import Run, files_of, in_gold_labels, model_run, predictions_run, read_gold
from sinai_spans.io.files import protect, read_json, writable, write_text
from sinai_spans.metrics import ThresholdLimits
from sinai_spans.models.base import Model
from sinai_spans.models.choice import ModelChoice
from sinai_spans.models.config import CONFIG_FILE, SEED_FOLDERS
from sinai_spans.policy import BENCHMARK, Mode, Policy
from sinai_spans.spans import JudgedPost, Post

SEEDS_FILE = "seeds.json"


@dataclass(frozen=True)
class RunSource:
    """What is evaluated: a model under a policy, or predictions."""

    choice: ModelChoice
    predictions: object = None  # a path, or answers in memory
    policy: Policy = BENCHMARK
    model: Model | None = None  # the chosen one, where it is open already

    def seeds(self) -> dict[str, "RunSource"]:
        """A candidate for each seed, if the chosen folder is one that `train --seeds` wrote."""
        candidates = {}
        for seed, folder in seed_folders(self.choice.path).items():
            choice = replace(self.choice, location=folder, name=str(Path(self.choice.name, folder.name)))
            candidates[seed] = replace(self, choice=choice)
        return candidates

    def run(self, gold: Corpus[Post], mode: Mode) -> Run:
        """Get the candidate's answers on the posts of `gold`."""
        if self.predictions is None:
            return model_run(self.choice, gold.posts, self.policy.overridden(mode, None), self.model)
        if self.choice.location or self.choice.is_flair or self.model:
            raise InputError("Give --model or --predictions, not both. `compare` takes several runs.")
        if self.policy.overrules_model or self.policy.markup != "plain":
            raise InputError("--policy and --markup need a model: a predictions file holds finished answers.")
        if self.policy.threshold is not None or self.choice.panel_size is not None:
            option = "--panel-size" if self.policy.threshold is None else "--threshold"
            raise InputError(f"{option} needs --model: a predictions file holds no probabilities.")
        return predictions_run(self.predictions, gold)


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
    training: Sequence[CorpusSource] = ()  # the corpora that the model learnt from, for the report

    def read_gold(self, source: CorpusSource, candidate: RunSource) -> Gold:
        """Read the gold that `candidate` will be scored against."""
        if self.limits and self.level == "spans":
            raise InputError("--min-precision and --max-false-alarms are about whole posts. Leave out --level spans.")
        wanted: Level | None = "posts" if self.limits else self.level
        run = candidate.choice if candidate.predictions is None else candidate.predictions
        corpus = read_gold(source, self.reading, wanted, [run])
        level = wanted or ("posts" if corpus.is_judged else "spans")
        return Gold(corpus, level, {column: _members(corpus.column(column)) for column in self.by})

    def score(self, gold: Gold, candidate: RunSource) -> Scored:
        """Get the candidate's answers, and the results that `evaluate --json` prints."""
        posts = gold.corpus.posts
        if gold.level == "posts" and candidate.predictions is not None:
            raise InputError("Posts that are judged as a whole need a model: a predictions file holds no scores.")
        natural_mode = "benchmark" if gold.level == "spans" else candidate.policy.mode
        run = candidate.run(gold.corpus, self.mode or natural_mode)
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


def evaluate_and_report(
    evaluation: Evaluation, source: CorpusSource, candidate: RunSource, report: Path | None
) -> Results:
    """Score a `candidate` against the gold in `source`, and write a page about it to `report`, if that is given.

    Raises:
        InputError: The gold, the candidate or the report's path is wrong.
    """
    seeds = candidate.seeds()
    if seeds and (report or evaluation.limits or evaluation.by):
        first = next(iter(seeds.values()))
        raise InputError(
            f"--report, --by and recommendations are about one model. Name one seed, such as {first.choice.name}."
        )
    if report:
        corpora = files_of([*evaluation.training, candidate.predictions, source])
        protect(report, candidate.choice.path, *(file for path in corpora for file in corpus_files(path)))
        writable(report)
    elif evaluation.training:
        raise InputError("--train adds a table to the report. Add --report FILE.html, or use `analyze`.")
    training = [post for corpus in evaluation.training for post in open_corpus(corpus, evaluation.reading)]
    gold = evaluation.read_gold(source, candidate)
    if training and gold.level == "posts":
        raise InputError("--train is about entities, and this gold judges whole posts. Leave it out.")
    if seeds:
        return over_seeds({seed: evaluation.score(gold, model).results for seed, model in seeds.items()})
    run, results = evaluation.score(gold, candidate)
    if report:
        from sinai_spans.evaluation.report import post_report, span_report

        if gold.level == "spans":
            page = span_report(gold.corpus, run, results, training)
        else:
            page = post_report(cast(Corpus[JudgedPost], gold.corpus), run, results)
        write_text(report, page)
    return results


def seed_folders(folder: Path) -> dict[str, Path]:
    """Find each seed's model in a folder of `train --seeds`. Any other path has none.

    Raises:
        InputError: A seed's model is missing, or there is only one. A mean over the others could flatter.
    """
    if (folder / CONFIG_FILE).exists():
        return {}
    seeds = {path.name.removeprefix("seed-") for path in folder.glob(SEED_FOLDERS) if path.is_dir()}
    if (folder / SEEDS_FILE).is_file():
        record = read_json(folder / SEEDS_FILE)
        seeds.update(record.get("dev_f1", ()) if isinstance(record, dict) else ())
    folders = {seed: folder / f"seed-{seed}" for seed in sorted(filter(str.isdecimal, seeds), key=int)}
    for seed, path in folders.items():
        if not path.is_dir():
            raise InputError(f"{folder} was trained with the seed {seed}, but {path.name} is missing. Restore it.")
        if len(folders) == 1:
            raise InputError(f"{folder} holds only one seed. Finish the training with --resume, or name {path}.")
    return folders


def over_seeds(results_by_seed: Mapping[str, Results]) -> Results:
    """Give each figure's mean under its usual key, with its sample `standard_deviation` and the `seeds`' own results.

    A figure that any seed lacks, such as the precision of one that flags nothing, is None.
    """
    runs = list(results_by_seed.values())
    means = {}
    deviations = {}
    for name in runs[0]:
        if name.endswith(("f1", "precision", "recall", "auc", "false_alarms")):
            figures = [results[name] for results in runs]
            means[name] = None if None in figures else fmean(figures)
            deviations[name] = None if None in figures else stdev(figures)
    return {**means, "posts": runs[0]["posts"], "standard_deviation": deviations, "seeds": dict(results_by_seed)}
