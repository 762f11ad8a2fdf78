"""Time and memory of `detect` from one CSV to another, as the number of posts grows."""

import csv
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Annotated

import held_out
import psutil
import typer

import sinai_spans
from sinai_spans.cli import shell
from sinai_spans.tables.reading import read_texts

app = shell.new_app("")


@app.command()
def main(
    data: Path,
    sizes: list[int],
    compare: Annotated[bool, typer.Option(help="Also time detect_many on the last size.")] = True,
    longest: Annotated[int | None, typer.Option(help="Use only posts of up to this many words.")] = None,
) -> None:
    runs = []
    with tempfile.TemporaryDirectory() as folder:
        source, output = Path(folder, "in.csv"), Path(folder, "out.csv")
        for size in sizes:
            with source.open("w", newline="", encoding="utf-8") as file:
                csv.writer(file).writerow(["id", "text"])
                csv.writer(file).writerows(enumerate(held_out.long_stream(data, size, longest)))
            runs.append({"posts": size, "longest": longest} | measure(source, output))
            with output.open(newline="", encoding="utf-8") as file:
                assert [int(row["id"]) for row in csv.DictReader(file)] == list(range(size))
        if compare:
            texts, detector, began = read_texts(source, None), sinai_spans.load(), time.perf_counter()
            for _ in detector.detect_many(texts):
                pass
            runs[-1]["detect_many_seconds"] = time.perf_counter() - began
    shell.print_json({"runs": runs, "hardware": held_out.machine()})


def measure(source: Path, output: Path) -> dict[str, float]:
    """The time includes starting. Memory is the peak resident size over the process and any children."""
    command = [sys.executable, "-m", "sinai_spans", "detect", "--input", str(source), "--output", str(output)]
    began, peak = time.perf_counter(), 0
    with subprocess.Popen(command) as job:
        watched = psutil.Process(job.pid)
        while True:
            peak = max(peak, sum(each.memory_info().rss for each in [watched, *watched.children(recursive=True)]))
            try:
                assert job.wait(0.25) == 0
            except subprocess.TimeoutExpired:
                continue
            return {"seconds": time.perf_counter() - began, "mb": peak / 2**20}


if __name__ == "__main__":
    shell.run(app)
