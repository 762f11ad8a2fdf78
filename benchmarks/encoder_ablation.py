"""Encoders and their ensembles, compared on the fixed dev set. It trains what `--runs` lacks, and never reads test."""

from pathlib import Path
from typing import Annotated

import typer
from rater_comparison import Row, compare, run_names
from rater_runs import L12, MINILM, MODERNBERT, MPNET, ONE_CRF, ROBERTA, train_runs

from sinai_spans.cli import shell
from sinai_spans.io.files import write_json

RECORD = Path(__file__).with_name("encoder_ablation.json")
BEST = [[MINILM], [L12], [MODERNBERT]]
ROWS: list[Row] = [
    ("`raters-best`: both MiniLMs and ModernBERT", BEST),
    ("MiniLM-L6", [[MINILM]]),
    ("MiniLM-L6 with one CRF", [[ONE_CRF]]),
    ("MiniLM-L12", [[L12]]),
    ("RoBERTa", [[ROBERTA]]),
    ("MPNet", [[MPNET]]),
    ("ModernBERT", [[MODERNBERT]]),
    ("Both MiniLMs", [[MINILM], [L12]]),
    ("RoBERTa and ModernBERT", [[ROBERTA], [MODERNBERT]]),
    ("`raters-best` and RoBERTa", [*BEST, [ROBERTA]]),
    ("`raters-best` and MPNet", [*BEST, [MPNET]]),
    ("All five encoders", [*BEST, [ROBERTA], [MPNET]]),
]
app = shell.new_app("")


@app.command()
def encoder_ablation(
    raters: Annotated[Path, typer.Argument(help="The folder of rater files.")] = Path("corpus/raters"),
    runs: Path = Path("runs"),
    output: Path = RECORD,
) -> None:
    train_runs(run_names(ROWS), raters, runs)
    records = compare(ROWS, raters, runs)
    write_json(output, records)
    shell.print_json(records)


if __name__ == "__main__":
    shell.run(app)
