"""Results as people read them: a few headline figures, and then tables."""

from collections.abc import Mapping, Sequence

from sinai_spans.evaluation.span_results import Results
from sinai_spans.evaluation.tables import Cell, Table

RATES = ("precision", "recall", "false_alarms")
JUDGED = ("posts", "toxic_posts", "auc", "auc_interval", *RATES)
SPANS = ("gold_spans", "predicted_spans", "span_precision", "span_recall", "span_f1", "token_f1")


def headlines(results: Results) -> list[tuple[str, str]]:
    """Each figure's name, and its value with what explains it."""
    if "auc" in results:
        return _post_headlines(results)
    return [
        ("F1", _with_interval(results, "f1")),
        ("Precision", _figure(results["precision"])),
        ("Recall", _figure(results["recall"])),
        ("Posts", str(results["posts"])),
        ("Span F1", _with_interval(results, "span_f1")),
        ("Token F1", _figure(results["token_f1"])),
    ]


def _post_headlines(results: Results) -> list[tuple[str, str]]:
    lines = [
        ("AUC", _with_interval(results, "auc")),
        ("Precision", f"{_figure(results['precision'])}  (the share of flagged posts that are toxic)"),
        ("Recall", f"{_figure(results['recall'])}  (the share of toxic posts that are flagged)"),
        ("False alarms", f"{_figure(results['false_alarms'])}  (the share of clean posts that are flagged)"),
        ("Threshold", f"{_figure(results['threshold'])}  ({results['mode']} mode)"),
        ("Posts", f"{results['posts']}  ({results['toxic_posts']} toxic)"),
    ]
    if spans := results["spans"]:
        lines.append(("Spans", f"{_figure(spans['f1'])}  (F1 of characters in {spans['posts']} marked post(s))"))
    if best := results["recommended"]:
        effects = ", ".join(f"{name.replace('_', ' ')} {_figure(best[name])}" for name in RATES)
        lines.append(("Recommended", f"--threshold {best['threshold']:g}  ({effects})"))
    return lines


def _figure(value: float | None) -> str:
    return "none  " if value is None else f"{value:.4f}"


def _with_interval(results: Results, name: str) -> str:
    ends = results[f"{name}_interval"]
    return _figure(results[name]) + (f"  (95% interval {ends[0]:.4f} to {ends[1]:.4f})" if ends else "")


def result_tables(results: Results) -> dict[str, Table]:
    is_judged, labels, tables = "auc" in results, results["labels"], {}
    if is_judged:
        columns = ("threshold", "flagged", *RATES)
        rows = [[row[name] for name in columns] for row in results["thresholds"]]
        tables["thresholds"] = Table("What each threshold would do", columns, rows)
        advice = ["recommended_threshold"] * any(each["recommended_threshold"] is not None for each in labels.values())
        if labels:
            tables["labels"] = _table(
                "By each label's own score", "label", labels, ["against", *JUDGED, "threshold", *advice]
            )
    elif labels.keys() - {"toxic"}:
        tables["labels"] = _table("By label", "label", labels, SPANS)
    for column, groups in results["by"].items():
        shown = JUDGED if is_judged else ("posts", "f1", "span_f1", "token_f1")
        tables[f"by {column}"] = _table(f"By {column}", column, groups, shown)
    return tables


def _table(title: str, heading: str, rows: Mapping[str, Results], columns: Sequence[str]) -> Table:
    cells = [[name or "(blank)", *(_cell(row[column]) for column in columns)] for name, row in rows.items()]
    return Table(title, (heading, *columns), cells)


def _cell(value: Cell | list[float]) -> Cell:
    return f"{value[0]:.3f}-{value[1]:.3f}" if isinstance(value, list) else value
