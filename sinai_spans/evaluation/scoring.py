"""One evaluation from start to end: read the gold, get the run's answers, score them, and write the report."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import cast

from sinai_spans.corpus.formats.labelled import Corpus, ReadOptions
from sinai_spans.errors import InputError
from sinai_spans.evaluation.gold import GoldSource, Level, read_gold
from sinai_spans.evaluation.post_results import Wish, post_results
from sinai_spans.evaluation.runs import Run, file_run, model_run
from sinai_spans.evaluation.span_results import Results, span_results, warn_of_wrong_mode
from sinai_spans.io.files import writable, write_text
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

    def run(self, posts: Sequence[Post], mode: Mode) -> Run:
        if not self.predictions:
            return model_run(self.choice, posts, self.policy.overridden(mode, None), self.model)
        if self.choice.location or self.model:
            raise InputError("Give --model or --predictions, not both. `compare` takes several runs.")
        if self.policy.overrules_model or self.policy.markup != "plain":
            raise InputError("--policy and --markup need a model: a predictions file holds finished answers.")
        if self.policy.threshold is not None or self.choice.panel_size is not None:
            option = "--panel-size" if self.policy.threshold is None else "--threshold"
            raise InputError(f"{option} needs --model: a predictions file holds no probabilities.")
        return file_run(self.predictions, posts)


@dataclass(frozen=True, kw_only=True)
class Evaluation:
    """How to score a candidate. The gold decides the level and the mode, unless they are given."""

    reading: ReadOptions = field(default_factory=ReadOptions)
    level: Level | None = None
    mode: Mode | None = None
    by: Sequence[str] = ()
    wish: Wish = field(default_factory=Wish)
    report: Path | None = None

    def results(self, gold: GoldSource, candidate: Candidate) -> Results:
        if self.wish and self.level == "spans":
            raise InputError("--min-precision and --max-false-alarms are about whole posts. Leave out --level spans.")
        if self.report:
            writable(self.report)
        corpus, level = read_gold(gold, self.reading, "posts" if self.wish else self.level)
        groups = {column: _members(corpus.column(column)) for column in self.by}
        if level == "spans":
            run = candidate.run(corpus.posts, self.mode or "benchmark")
            warn_of_wrong_mode(corpus.posts, run)
            results = span_results(corpus.posts, run, groups)
        elif candidate.predictions:
            raise InputError("Posts that are judged as a whole need a model: a predictions file holds no scores.")
        else:
            run = candidate.run(corpus.posts, self.mode or candidate.policy.mode)
            results = post_results(cast(list[JudgedPost], corpus.posts), run, groups, self.wish)
        if self.report:
            write_text(self.report, _report(corpus, level, run, results))
        return results


def _members(values: Sequence[str]) -> dict[str, list[int]]:
    """The posts that have each value, with the commonest value first."""
    members: dict[str, list[int]] = {}
    for index, value in enumerate(values):
        members.setdefault(value, []).append(index)
    return dict(sorted(members.items(), key=lambda item: (-len(item[1]), item[0])))


def _report(corpus: Corpus[Post], level: Level, run: Run, results: Results) -> str:
    from sinai_spans.reports import post_report, span_report

    if level == "spans":
        return span_report.render(corpus, run, results)
    return post_report.render(cast(Corpus[JudgedPost], corpus), run, results)
