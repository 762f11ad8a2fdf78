"""The tables of the rater models' ablations. Each row is compared with the first."""

from collections.abc import Sequence
from pathlib import Path

from sinai_spans.evaluation.tables import Table
from sinai_spans.io.files import read_json

FOLDER = Path(__file__).parent
COLUMNS = "variant", "dev_f1", "95%_interval_of_the_gain"


def ablation_tables() -> dict[str, Table]:
    decoding = [
        (row["name"], row["f1"], _gain(row["gain_interval"]), f"{row['empty_right']:.0%}")
        for row in read_json(FOLDER / "ablation.json")
    ]
    return {
        "ablation": Table("", (*COLUMNS, "empty_posts_right"), decoding),
        **{name: _with_likelihood(FOLDER / f"{name}.json") for name in ("training_ablation", "encoder_ablation")},
    }


def _with_likelihood(record: Path) -> Table:
    rows = [
        (
            *(row["name"], row["f1"], _gain(row["gain_interval"])),
            *(f"{row['log_likelihood']:.3f}", _gain(row["likelihood_gain_interval"])),
        )
        for row in read_json(record)
    ]
    return Table("", (*COLUMNS, "log_likelihood", "95%_interval_of_its_gain"), rows)


def _gain(interval: Sequence[float]) -> str:
    """The first row has none."""
    return "{:+.3f} to {:+.3f}".format(*interval) if any(interval) else ""
