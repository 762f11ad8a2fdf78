"""Results as people read them: a few headline figures, and then tables."""

from collections.abc import Mapping, Sequence

from sinai_spans.evaluation.span_results import Results
from sinai_spans.evaluation.tables import Cell, Table, heading
from sinai_spans.spans import DEFAULT_LABEL

RATES = ("precision", "recall", "false_alarms")
JUDGED_COLUMNS = ("posts", "toxic_posts", "auc", "auc_interval", *RATES)
LABEL_COLUMNS = ("gold_spans", "predicted_spans", "span_precision", "span_recall", "span_f1", "token_f1")
RATE_MEANINGS = {
    "precision": "the share of flagged posts that are toxic",
    "recall": "the share of toxic posts that are flagged",
    "false_alarms": "the share of clean posts that are flagged",
}


def headlines(results: Results) -> list[tuple[str, str]]:
    """Give each figure's name, and its value with what explains it. The first is the one to report."""
    lines = []
    for key in _main_figures(results):
        name = heading(key)
        remark = _remark(results, key)
        lines.append((name[0].upper() + name[1:], _figure(results[key]) + (f"  ({remark})" if remark else "")))
    if "thresholds" not in results:
        return [*lines, ("Posts", str(results["posts"]))]
    lines.append(("Threshold", f"{_figure(results['threshold'])}  ({results['mode']} mode)"))
    lines.append(("Posts", f"{results['posts']}  ({results['toxic_posts']} toxic)"))
    spans = results["spans"]
    if spans:
        lines.append(("Spans", f"{_figure(spans['f1'])}  (F1 of characters in {spans['posts']} marked post(s))"))
    best = results["recommended"]
    if best:
        effects = ", ".join(f"{heading(rate)} {_figure(best[rate])}" for rate in RATES)
        lines.append(("Recommended", f"--threshold {best['threshold']:g}  ({effects})"))
    return lines


def _main_figures(results: Results) -> Sequence[str]:
    """The task's F1 ignores labels and gives 1 for each post without spans, so labelled gold does without it."""
    if "seeds" in results:
        return _main_figures(next(iter(results["seeds"].values())))
    if "auc" in results:
        return ("auc", *RATES)
    if any(label != DEFAULT_LABEL and figures["gold_spans"] for label, figures in results["labels"].items()):
        return ("span_f1", "span_precision", "span_recall", "token_f1")
    return ("f1", "precision", "recall", "span_f1", "token_f1")


def _remark(results: Results, key: str) -> str | None:
    if "seeds" in results:
        deviation = _figure(results["standard_deviation"][key]).strip()
        return f"mean of {len(results['seeds'])} seeds, standard deviation {deviation}"
    ends = results.get(f"{key}_interval")
    if ends:
        return f"95% interval {ends[0]:.4f} to {ends[1]:.4f}"
    return RATE_MEANINGS.get(key) if "auc" in results else None


def _figure(value: float | None) -> str:
    return "none  " if value is None else f"{value:.4f}"


def result_tables(results: Results) -> dict[str, Table]:
    """Give the tables that follow the headlines, by name."""
    if "seeds" in results:
        return {"seeds": _table("By seed", "seed", results["seeds"], _main_figures(results))}
    tables = {}
    group_columns: Sequence[str] = JUDGED_COLUMNS
    if "auc" in results:
        tables = _judged_tables(results)
    else:
        group_columns = ["posts", *(key for key in _main_figures(results) if key.endswith("f1"))]
        if results["labels"].keys() - {DEFAULT_LABEL}:
            tables["labels"] = _table("By label", "label", results["labels"], LABEL_COLUMNS)
    for column, groups in results["by"].items():
        tables[f"by {column}"] = _table(f"By {column}", column, groups, group_columns)
    return tables


def _judged_tables(results: Results) -> dict[str, Table]:
    columns = ("threshold", "flagged", *RATES)
    rows = [[row[name] for name in columns] for row in results["thresholds"]]
    tables = {"thresholds": Table("What each threshold would do", columns, rows)}
    labels = results["labels"]
    label_columns = ["against", *JUDGED_COLUMNS, "threshold"]
    if any(figures["recommended_threshold"] is not None for figures in labels.values()):
        label_columns.append("recommended_threshold")
    if labels:
        tables["labels"] = _table("By each label's own score", "label", labels, label_columns)
    return tables


def _table(title: str, first_column: str, rows: Mapping[str, Results], columns: Sequence[str]) -> Table:
    cells = [[name or "(blank)", *(_cell(row[column]) for column in columns)] for name, row in rows.items()]
    return Table(title, (first_column, *columns), cells)


def _cell(value: Cell | list[float]) -> Cell:
    return f"{value[0]:.3f}-{value[1]:.3f}" if isinstance(value, list) else value
