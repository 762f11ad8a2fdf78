"""Results as people read them: a few headline figures, and then tables."""

from collections.abc import Mapping, Sequence

from sinai_spans.evaluation.span_results import Results
from sinai_spans.evaluation.tables import Cell, Table
from sinai_spans.spans import DEFAULT_LABEL

RATES = ("precision", "recall", "false_alarms")
JUDGED = ("posts", "toxic_posts", "auc", "auc_interval", *RATES)
SPANS = ("gold_spans", "predicted_spans", "span_precision", "span_recall", "span_f1", "token_f1")


def headlines(results: Results) -> list[tuple[str, str]]:
    """Give each figure's name, and its value with what explains it. The first is the one to report."""
    if "seeds" in results:
        return _seed_headlines(results)
    if "auc" in results:
        return _post_headlines(results)
    if _gold_has_labels(results):
        return [
            ("Span F1", _with_interval(results, "span_f1")),
            ("Span precision", _figure(results["span_precision"])),
            ("Span recall", _figure(results["span_recall"])),
            ("Token F1", _figure(results["token_f1"])),
            ("Posts", str(results["posts"])),
        ]
    return [
        ("F1", _with_interval(results, "f1")),
        ("Precision", _figure(results["precision"])),
        ("Recall", _figure(results["recall"])),
        ("Posts", str(results["posts"])),
        ("Span F1", _with_interval(results, "span_f1")),
        ("Token F1", _figure(results["token_f1"])),
    ]


def _gold_has_labels(results: Results) -> bool:
    """The task's F1 ignores labels and gives 1 for each post without spans, so it flatters a tagger of entities."""
    return any(label != DEFAULT_LABEL and figures["gold_spans"] for label, figures in results["labels"].items())


def _seed_figures(results: Results) -> dict[str, str]:
    """The key and the name of each figure that is shown for seeds."""
    first = next(iter(results["seeds"].values()))
    if "auc" in first:
        return {"auc": "AUC", "precision": "Precision", "recall": "Recall", "false_alarms": "False alarms"}
    if _gold_has_labels(first):
        return {
            "span_f1": "Span F1",
            "span_precision": "Span precision",
            "span_recall": "Span recall",
            "token_f1": "Token F1",
        }
    return {"f1": "F1", "precision": "Precision", "recall": "Recall", "span_f1": "Span F1", "token_f1": "Token F1"}


def _seed_headlines(results: Results) -> list[tuple[str, str]]:
    lines = []
    for key, name in _seed_figures(results).items():
        deviation = _figure(results["standard_deviation"][key]).strip()
        spread = f"mean of {len(results['seeds'])} seeds, standard deviation {deviation}"
        lines.append((name, f"{_figure(results[key])}  ({spread})"))
    return [*lines, ("Posts", str(results["posts"]))]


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
    """Give the tables that follow the headlines, by name."""
    if "seeds" in results:
        return {"seeds": _table("By seed", "seed", results["seeds"], list(_seed_figures(results)))}
    is_judged = "auc" in results
    labels = results["labels"]
    tables = {}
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
        shown: Sequence[str] = JUDGED
        if not is_judged:
            shown = (
                ("posts", "span_f1", "token_f1")
                if _gold_has_labels(results)
                else ("posts", "f1", "span_f1", "token_f1")
            )
        tables[f"by {column}"] = _table(f"By {column}", column, groups, shown)
    return tables


def _table(title: str, heading: str, rows: Mapping[str, Results], columns: Sequence[str]) -> Table:
    cells = [[name or "(blank)", *(_cell(row[column]) for column in columns)] for name, row in rows.items()]
    return Table(title, (heading, *columns), cells)


def _cell(value: Cell | list[float]) -> Cell:
    return f"{value[0]:.3f}-{value[1]:.3f}" if isinstance(value, list) else value
