"""An evaluation together with its report, as the command and `sinai_spans.evaluate` run it."""

import os
from pathlib import Path
from typing import cast

from sinai_spans.corpus.formats.labelled import Corpus
from sinai_spans.corpus.formats.posts import corpus_files
from sinai_spans.errors import InputError
from sinai_spans.evaluation.gold import GoldSource, read_training
from sinai_spans.evaluation.scoring import Candidate, Evaluation
from sinai_spans.evaluation.seeds import over_seeds
from sinai_spans.evaluation.span_results import Results
from sinai_spans.io.files import as_paths, writable, write_text
from sinai_spans.io.overwriting import protect
from sinai_spans.spans import JudgedPost


def evaluate_and_report(
    evaluation: Evaluation, source: GoldSource, candidate: Candidate, report: Path | None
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
        corpora = [*evaluation.training, *as_paths(candidate.predictions or ())]
        if isinstance(source, str | os.PathLike):
            corpora += as_paths(source)
        protect(report, candidate.choice.path, *(file for path in corpora for file in corpus_files(path)))
        writable(report)
    elif evaluation.training:
        raise InputError("--train adds a table to the report. Add --report FILE.html, or use `analyze`.")
    training = read_training(evaluation.training, evaluation.reading)
    gold = evaluation.read_gold(source, candidate)
    if training and gold.level == "posts":
        raise InputError("--train is about entities, and this gold judges whole posts. Leave it out.")
    if seeds:
        return over_seeds({seed: evaluation.score(gold, model).results for seed, model in seeds.items()})
    run, results = evaluation.score(gold, candidate)
    if report:
        from sinai_spans.reports import post_report, span_report

        if gold.level == "spans":
            page = span_report.render(gold.corpus, run, results, training)
        else:
            page = post_report.render(cast(Corpus[JudgedPost], gold.corpus), run, results)
        write_text(report, page)
    return results
