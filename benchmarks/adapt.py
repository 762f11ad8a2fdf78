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
from sinai_spans.families.loading import read_config
from sinai_spans.io.files import write_json
from sinai_spans.metrics import Flags, Floats, auc_with_interval, rates
from sinai_spans.models.choice import ModelChoice

app = shell.new_app("")
# The file that each site's judged posts come from, and the one that its unseen posts come from.
SITES = {
    "English misogyny": ("moderation/en_misogyny.csv", "moderation/en_misogyny.csv"),
    "Italian tweets": ("moderation/it_tweets.csv", "moderation/it_tweets.csv"),
    "ViHOS": ("vihos/dev.csv", "vihos/test.csv"),
}
SIZES = 200, 1000
UNSEEN_POSTS = 600
CLEAN_COMMENTS = 300
HARMFUL_COMMENTS = 120
HARMFUL_WORDS = 40
BATCH = 100

Judged = tuple[str, bool]


class Pass(NamedTuple):
    scores: Floats
    flagged: Flags
    seconds: float


@app.command()
def main(data: Path, model: Path | None = None) -> None:
    """DATA holds civil_comments/, moderation/ and vihos/."""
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


def judged_posts(path: Path) -> list[Judged]:
    """Only the verdicts are learnt from, and not the spans. An empty label is clean."""
    return [(row["text"], row.get("label") == "1" or row.get("spans", "[]") != "[]") for row in shuffled(path)]


def measure_site(name: str, data: Path, model: Path | None, clean: list[str], harmful: list[str]) -> list[Any]:
    """A record for each size. A pair of values in it is before and after adapting."""
    judged_file, unseen_file = SITES[name]
    judged = judged_posts(data / judged_file)[: max(SIZES)]
    known = {text for text, _ in judged}
    unseen = [post for post in judged_posts(data / unseen_file) if post[0] not in known][:UNSEEN_POSTS]
    toxic = np.array([label for _, label in unseen])

    detectors = [sinai_spans.load(model, threads=1)]
    earlier = detectors[0].detect_many(text for text, _ in judged)
    is_corrected = [found.toxic != label for found, (_, label) in zip(earlier, judged, strict=True)]
    runs = []
    with tempfile.TemporaryDirectory() as scratch:
        for size in SIZES:
            folder = Path(scratch, str(size))
            began = time.process_time()
            detectors.append(sinai_spans.adapt(judged[:size], folder, model=model, threads=1))
            seconds = time.process_time() - began
            adaptation = read_config(folder).adaptations[-1]
            corrected = [judged[index] for index in range(size) if is_corrected[index]]
            runs.append(
                {
                    "site": name,
                    "posts": size,
                    "seconds": seconds,
                    "result": adaptation.result,
                    "cross_validated_auc": adaptation.after.auc,
                    "corrected_false_alarms": standing(detectors[-1], corrected, toxic=False),
                    "corrected_misses": standing(detectors[-1], corrected, toxic=True),
                }
            )

    on_site = passes(detectors, [text for text, _ in unseen])
    on_clean = passes(detectors, clean)
    on_harmful = passes(detectors, harmful)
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


def standing(detector: Detector, corrected: Sequence[Judged], *, toxic: bool) -> dict[str, int]:
    """How many posts were corrected to this verdict, and how many of them the adapted model gives it."""
    texts = [text for text, label in corrected if label == toxic]
    return {"posts": len(texts), "standing": sum(found.toxic == toxic for found in detector.detect_many(texts))}


def passes(detectors: Sequence[Detector], texts: Sequence[str]) -> list[Pass]:
    """The detectors take turns, so that a busy moment of the machine falls on all alike."""
    found: list[list[Any]] = [[] for _ in detectors]
    seconds = [0.0] * len(detectors)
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
