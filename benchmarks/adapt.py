"""Adapt the bundled model to sites that it never learnt from, and measure what it gains, forgets and costs.

Every time is that of the processor, on one thread. The record is benchmarks/adapt.json.
"""

import csv
import random
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import held_out
import numpy as np

import sinai_spans
from sinai_spans import Detector
from sinai_spans.cli import shell
from sinai_spans.evaluation.post_metric import Flags, Floats, auc_with_interval, rates
from sinai_spans.io.files import write_json
from sinai_spans.models.choice import ModelChoice
from sinai_spans.models.config import read_config

app = shell.new_app("")
SITES = {"HateXplain": "hatexplain/train.csv", "ViHOS": "vihos/train.csv"}
SIZES = 200, 1000
NEW_POSTS, CLEAN_COMMENTS, HARMFUL_COMMENTS, HARMFUL_WORDS = 800, 500, 150, 40
BATCH = 25


class Pass(NamedTuple):
    scores: Floats
    flagged: Flags
    seconds: float


@app.command()
def main(data: Path, model: Path | None = None) -> None:
    """DATA holds the sites' files, civil_comments/ and moderation/."""
    clean = [
        row["text"]
        for row in shuffled(data / "civil_comments/posts.csv")
        if row["label"] == "0" and row["source"] != "llm_moderation"  # whose clean comments are borderline
    ][:CLEAN_COMMENTS]
    harmful = [
        row["text"]
        for row in shuffled(data / "moderation/en_wikipedia.csv")
        if "1" in (row["threat"], row["identity_attack"]) and len(row["text"].split()) <= HARMFUL_WORDS
    ][:HARMFUL_COMMENTS]
    record = {
        "machine": held_out.machine(),
        "model": ModelChoice.of(model).fingerprint()[:8],
        "runs": [run for name in SITES for run in measure_site(name, data, model, clean, harmful)],
    }
    write_json(Path(__file__).with_suffix(".json"), record)
    shell.print_json(record)


def shuffled(path: Path) -> list[dict[str, str]]:
    with path.open(encoding="utf-8", newline="") as file:
        rows = list(csv.DictReader(file))
    return random.Random(0).sample(rows, len(rows))


def measure_site(name: str, data: Path, model: Path | None, clean: list[str], harmful: list[str]) -> list[Any]:
    """Only the verdicts are learnt from, and not the spans."""
    rows = shuffled(data / SITES[name])
    posts = [(row["text"], row.get("label") == "1" or row["spans"] != "[]") for row in rows]
    texts, toxic = [text for text, _ in posts[-NEW_POSTS:]], np.array([label for _, label in posts[-NEW_POSTS:]])
    detectors, runs = [sinai_spans.load(model, threads=1)], []
    with tempfile.TemporaryDirectory() as scratch:
        for size in SIZES:
            folder, began = Path(scratch, str(size)), time.process_time()
            detectors.append(sinai_spans.adapt(posts[:size], folder, model=model, threads=1))
            seconds, foreseen = time.process_time() - began, read_config(folder).adaptations[-1].after.auc
            runs.append({"site": name, "posts": size, "seconds": seconds, "cross_validated_auc": foreseen})
    on_site, on_clean, on_harmful = (passes(detectors, some) for some in (texts, clean, harmful))
    for index, run in enumerate(runs, 1):
        pair = 0, index
        run |= {
            "auc": [auc_with_interval(toxic, on_site[at].scores)[0] for at in pair],
            "rates": [rates(toxic, on_site[at].flagged)._asdict() for at in pair],
            "ordinary_false_alarms": [on_clean[at].flagged.mean() for at in pair],
            "harmful_flagged": int(on_harmful[0].flagged.sum()),
            "harmful_still_flagged": int((on_harmful[0].flagged & on_harmful[index].flagged).sum()),
            "speed_on_site": on_site[0].seconds / on_site[index].seconds,
            "speed_on_ordinary": on_clean[0].seconds / on_clean[index].seconds,
        }
    return runs


def passes(detectors: Sequence[Detector], texts: Sequence[str]) -> list[Pass]:
    """The detectors take turns, so that a busy moment of the machine falls on all alike."""
    found, seconds = [list[Any]() for _ in detectors], [0.0] * len(detectors)
    for start in range(0, len(texts), BATCH):
        for index, detector in enumerate(detectors):
            began = time.process_time()
            found[index] += detector.detect_many(texts[start : start + BATCH])
            seconds[index] += time.process_time() - began
    return [
        Pass(np.array([one.score for one in own]), np.array([one.toxic for one in own]), taken)
        for own, taken in zip(found, seconds, strict=True)
    ]


if __name__ == "__main__":
    shell.run(app)
