"""The tables of docs/your-site.md, from the record that adapt.py writes."""

from model_tables import HERE, table

from sinai_spans.evaluation.results import ResultTable
from sinai_spans.io.files import read_json


def adapt_tables() -> dict[str, ResultTable]:
    runs = read_json(HERE / "adapt.json")["runs"]
    gains = [
        (
            run["site"],
            f"{run['posts']:,}",
            " to ".join(f"{figures['auc']:.3f}" for figures in run["unseen"]),
            f"{run['cross_validated_auc']:.3f}",
            *(" to ".join(f"{figures[key]:.0%}" for figures in run["unseen"]) for key in ("recall", "false_alarms")),
            *("{standing} of {posts}".format(**run[key]) for key in ("corrected_false_alarms", "corrected_misses")),
        )
        for run in runs
    ]
    costs = [
        (
            run["site"],
            f"{run['posts']:,}",
            "{:.1%} to {:.1%}".format(*run["ordinary_false_alarms"]),
            *("{standing} of {posts}".format(**counts) for counts in run["harmful"].values()),
        )
        for run in runs
    ]
    return {
        "adapt_gains": table(
            "Site | Judged posts | AUC | AUC that `adapt` printed | Recall | False alarms"
            " | Corrected false alarms gone | Corrected misses found",
            gains,
        ),
        "adapt_costs": table(
            "Site | Judged posts | False alarms on news comments | Threats still flagged | Hate still flagged"
            " | Suicide bait still flagged",
            costs,
        ),
    }
