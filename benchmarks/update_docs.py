"""Rewrite the generated tables of the README and the docs from the records in benchmarks/."""

import re
from collections.abc import Sequence
from functools import cache
from pathlib import Path

from adapt_tables import adapt_tables
from model_tables import accuracy_tables, speed_tables

from sinai_spans.evaluation.tables import Table
from sinai_spans.experiments.plan import FULL, make_plan
from sinai_spans.experiments.results import Result, read_result
from sinai_spans.experiments.tables import departures, interval_of, results_table, used_rater_files
from sinai_spans.io.files import read_json, write_text
from sinai_spans.io.streams import read_text

ROOT = Path(__file__).resolve().parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")), ROOT / "sinai_spans/runtime/default/README.md"]
HEADLINE = (
    "lexicon",
    "sinai-glove",
    "sinai-stacked-full",
    "youngsheldon-bert",
    "youngsheldon-roberta",
    "contest-best",
    "raters-best",
)
_BLOCK = re.compile(r"(<!-- generated: (\w+) -->\n).*?(<!-- end -->)", re.DOTALL)


def markdown(table: Table) -> str:
    headings = [heading[0].upper() + heading[1:] for heading in table.headings()]
    return "".join(f"| {' | '.join(row)} |\n" for row in [headings, ["---"] * len(headings), *table.text_rows()])


def committed_results(*groups: str) -> list[Result]:
    names = [item.name + suffix for item in make_plan(groups, []) for suffix in ("", FULL)]
    return [read_result(folder) for name in names if (folder := ROOT / "benchmarks/results" / name).exists()]


def scores_table(results: Sequence[Result]) -> Table:
    """Our scores, and then the papers' for each recipe that has no run."""
    table, measured = results_table(results), {result.recipe for result in results}
    others = [
        (item.name, None, item.recipe.about.paper_dev_f1, None, None, item.recipe.about.paper_test_f1, "not run")
        for item in make_plan(["sinai", "youngsheldon"], [])
        if item.name not in measured
    ]
    return Table("", table.columns, [*table.rows, *others])


def ablation_table() -> Table:
    rows: list[tuple[str, float, str, str]] = []
    for row in read_json(ROOT / "benchmarks/ablation.json"):
        gain = "{:+.3f} to {:+.3f}".format(*row["gain_interval"]) if rows else ""
        rows.append((row["name"], row["f1"], gain, f"{row['empty_right']:.0%}"))
    return Table("", ("variant", "dev_f1", "95%_interval_of_the_gain", "empty_posts_right"), rows)


def swear_words_table() -> Table:
    record = read_json(ROOT / "benchmarks/swear_words.json")
    headings = {
        "listed": "leaks_of_listed_words",
        "marked": "leaks_of_marked_words",
        "civil": "false_alarms,_Civil_Comments",
        "everyday": "false_alarms,_Reddit",
    }
    rows = [
        (tool, *(f"{counts[name]} of {record['posts'][name]}" for name in headings))
        for tool, counts in record["tools"].items()
    ]
    return Table("", ("masked_by", *headings.values()), rows)


@cache
def tables() -> dict[str, Table]:
    results = committed_results()
    speeds = [read_json(path) for path in sorted(ROOT.glob("benchmarks/speed/epoch-*.json"))]
    steps = [read_json(path) for path in sorted(ROOT.glob("benchmarks/speed/step-*.json"))]
    return {
        **accuracy_tables(),
        **speed_tables(),
        **adapt_tables(),
        "swear_words": swear_words_table(),
        "headline": Table(
            "",
            ("recipe", "test_f1", "95%_interval", "paper's", "unlike_the_recipe"),
            [
                (run.recipe, run.test_f1, interval_of(run), run.paper_test_f1, departures(run))
                for run in results
                if run.recipe in HEADLINE
            ],
        ),
        "scores": scores_table([run for run in results if not used_rater_files(run)]),
        "raters": Table(
            "",
            ("recipe", "dev_f1", "test_f1", "95%_interval"),
            [(run.recipe, run.dev_f1, run.test_f1, interval_of(run)) for run in results if used_rater_files(run)],
        ),
        "wnut17": Table(
            "",
            (
                "recipe",
                "dev_f1",
                "test_f1",
                "95%_interval",
                "test_precision",
                "test_recall",
                "to_compare",
                "unlike_the_recipe",
            ),
            [
                (
                    *(run.recipe, run.dev_f1, run.test_f1, interval_of(run), run.test_precision, run.test_recall),
                    *(run.paper_test_f1, departures(run)),
                )
                for run in committed_results("wnut17")
            ],
        ),
        "ablation": ablation_table(),
        "runs": Table(
            "",
            ("recipe", "epochs", "chosen_epoch", "minutes", "arithmetic", "test_precision", "test_recall"),
            [
                (
                    *(run.recipe, run.epochs, run.best_epoch, round(run.seconds / 60)),
                    *(run.precision, run.test_precision, run.test_recall),
                )
                for run in results
                if run.epochs
            ],
        ),
        "epoch": Table(
            "",
            ("recipe", "posts", "tags", "Flair", "ours,_fp32", "ours,_bf16"),
            [
                (
                    *(run["recipe"], run["posts"], run.get("tags", 3), f"{(flair := run['seconds']['flair']):.1f} s"),
                    *(
                        f"{ours:.1f} s ({flair / ours:.1f} times as fast)" if (ours := run["seconds"].get(kind)) else ""
                        for kind in ("fp32", "bf16")
                    ),
                )
                for run in speeds
            ],
        ),
        "step": Table(
            "",
            ("recipe", "sub-words_in_each_step", "seconds_for_each", "sub-words_in_a_mean_step", "peak_memory"),
            [
                (
                    run["recipe"],
                    ", ".join(str(step["length"]) for step in run["steps"]),
                    ", ".join(f"{step['seconds']:.0f}" for step in run["steps"]),
                    run["mean_length"],
                    f"{run['peak_gb']} GB",
                )
                for run in steps
            ],
        ),
    }


def updated(page: Path) -> str:
    generated = tables()
    return _BLOCK.sub(lambda block: block[1] + markdown(generated[block[2]]) + block[3], read_text(page))


if __name__ == "__main__":
    for path in PAGES:
        write_text(path, updated(path))
