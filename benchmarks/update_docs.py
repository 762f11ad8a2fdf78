"""Rewrite the generated tables of the README and the docs from the records in benchmarks/, and their defaults."""

import re
from collections.abc import Sequence
from functools import cache
from pathlib import Path

from adapt_tables import adapt_tables
from model_tables import accuracy_tables, speed_tables, table

from sinai_spans.evaluation.results import Cell, ResultTable
from sinai_spans.experiments.run import (
    FULL,
    ExperimentResult,
    departures,
    interval_of,
    make_plan,
    read_result,
    used_rater_files,
)
from sinai_spans.families.loading import FAMILIES
from sinai_spans.io.files import read_json, write_text
from sinai_spans.io.text import read_text

ROOT = Path(__file__).resolve().parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")), ROOT / "sinai_spans/runtime/default/README.md"]
HEADLINE = ("sinai-glove", "sinai-bert", "sinai-xlm", "sinai-stacked")
_BLOCK = re.compile(r"(<!-- generated: (\w+) -->\n).*?(<!-- end -->)", re.DOTALL)
_SETTINGS_TABLE = re.compile(r"(<!-- defaults: ([a-z -]+) -->\n.*\n.*\n)((?:\|.*\n)+)")


def markdown(figures: ResultTable) -> str:
    headings = [heading[0].upper() + heading[1:] for heading in figures.headings()]
    heading, *rows = [f"| {' | '.join(row)} |\n" for row in [headings, *figures.text_rows()]]
    return "".join([heading, "|---" * len(headings) + "|\n", *rows])


def committed_results(*groups: str) -> list[ExperimentResult]:
    names = [item.name + suffix for item in make_plan(groups, []) for suffix in ("", FULL)]
    folders = [ROOT / "benchmarks/results" / name for name in names]
    return [read_result(folder) for folder in folders if folder.exists()]


def minutes(run: ExperimentResult) -> int:
    return round(run.seconds / 60)


def own_scores(run: ExperimentResult) -> tuple[Cell, ...]:
    return run.recipe, run.dev_f1, run.test_f1, interval_of(run)


def scores_table(results: Sequence[ExperimentResult]) -> ResultTable:
    """Our scores, and then the papers' for each recipe that has no run."""
    rows: list[tuple[Cell, ...]] = []
    for run in results:
        test = (run.test_f1, interval_of(run), run.paper_test_f1)
        rows.append((run.recipe, run.dev_f1, run.paper_dev_f1, *test, minutes(run), departures(run)))
    measured = {result.recipe for result in results}
    for item in make_plan(["sinai", "youngsheldon"], []):
        about = item.recipe.about
        if item.name not in measured:
            rows.append((item.name, None, about.paper_dev_f1, None, None, about.paper_test_f1, None, "not run"))
    return table("Recipe | Dev F1 | Paper's | Test F1 | 95% interval | Paper's | Minutes | Unlike the recipe", rows)


def flair_tables() -> dict[str, ResultTable]:
    names = {"minilm": "MiniLM", "glove": "BiLSTM-CRF on GloVe", "stack": "BiLSTM-CRF on GloVe and MiniLM"}
    tasks = {
        "sentences": "Tagging sentences",
        "paragraphs": "Tagging paragraphs",
        "lone_sentences": "Tagging one sentence in each call",
        "training_sentences": "Training on sentences",
        "training_paragraphs": "Training on paragraphs",
    }
    speeds = []
    scores = []
    for name, figures in read_json(ROOT / "benchmarks/speed/against_flair.json")["taggers"].items():
        for task, heading in tasks.items():
            run = figures[task]
            ratios = [f"{run['flair'] / run[kind]:.1f}" if kind in run else "" for kind in ("torch", "int8")]
            speeds.append((names[name], heading, f"{round(run['words'] / run['flair'], -1):,.0f}", *ratios))
        scores.append((names[name], figures["f1"]["torch"], figures["f1"]["int8"]))
    return {
        "against_flair": table(
            "Tagger | Task | Flair's words a second | Ours in torch, times as fast | In int8", speeds
        ),
        "int8_f1": table("Tagger | F1 in torch | F1 in int8", scores),
    }


def ablation_table() -> ResultTable:
    rows: list[tuple[str, float, str, str]] = []
    for row in read_json(ROOT / "benchmarks/ablation.json"):
        gain = "{:+.3f} to {:+.3f}".format(*row["gain_interval"]) if rows else ""
        rows.append((row["name"], row["f1"], gain, f"{row['empty_right']:.0%}"))
    return ResultTable("", ("variant", "dev_f1", "95%_interval_of_the_gain", "empty_posts_right"), rows)


def audit_table() -> ResultTable:
    rows = [(tool, *counts.values()) for tool, counts in read_json(ROOT / "benchmarks/audit.json")["found"].items()]
    return table("Ranked by | In the first 50 | In the first 132 | Unmarked | Not an entity | Label | Boundary", rows)


def swear_words_table() -> ResultTable:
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
    return ResultTable("", ("masked_by", *headings.values()), rows)


@cache
def tables() -> dict[str, ResultTable]:
    results = committed_results()
    headline = [run for run in results if run.recipe in HEADLINE]
    raters = [run for run in results if used_rater_files(run)]
    entities = committed_results("wnut17", "litbank")
    return {
        **accuracy_tables(),
        **speed_tables(),
        **adapt_tables(),
        "swear_words": swear_words_table(),
        "headline": table(
            "Recipe | Test F1 | Paper's | Unlike the recipe",
            [(run.recipe, run.test_f1, run.paper_test_f1, departures(run)) for run in headline],
        ),
        "scores": scores_table([run for run in results if not used_rater_files(run)]),
        "raters": table("Recipe | Dev F1 | Test F1 | 95% interval", [own_scores(run) for run in raters]),
        "entities": table(
            "Recipe | Dev F1 | Test F1 | 95% interval | To compare | Minutes | Unlike the recipe",
            [(*own_scores(run), run.paper_test_f1, minutes(run), departures(run)) for run in entities],
        ),
        "ablation": ablation_table(),
        "audit": audit_table(),
        **flair_tables(),
    }


def with_defaults(settings_table: re.Match[str]) -> str:
    """A table of settings, with the code's defaults in the column of each family that its comment names.

    A cell that is empty or holds words, such as "None", stays as it is.
    """
    rows = []
    for row in settings_table[3].splitlines():
        cells = row.split("|")
        names = re.findall(r"`(\w+)[`.]", cells[1])
        for column, family in enumerate(settings_table[2].split(), 2):
            if re.match(r" [`\dtf]", cells[column]) and names != ["family"]:
                fields = FAMILIES[family].model_fields
                cells[column] = f" {', '.join(shown(fields[name].default) for name in names)} "
        rows.append("|".join(cells) + "\n")
    return settings_table[1] + "".join(rows)


def shown(default: object) -> str:
    if isinstance(default, tuple):
        return ",".join(map(shown, default)) or "none"
    if isinstance(default, float):
        return f"{default:.0e}".replace("e-0", "e-") if 0 < default < 0.001 else f"{default:g}"
    return f"`{default}`" if isinstance(default, str) else str(default).lower()


def updated(page: Path) -> str:
    generated = tables()
    text = _BLOCK.sub(lambda block: block[1] + markdown(generated[block[2]]) + block[3], read_text(page))
    return _SETTINGS_TABLE.sub(with_defaults, text)


if __name__ == "__main__":
    for path in PAGES:
        write_text(path, updated(path))
