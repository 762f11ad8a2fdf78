"""The bundled model's speed, from strings to detections, beside a transformers pipeline and stock Flair."""

import json
import logging
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from statistics import median
from typing import Any, get_args

import held_out

import sinai_spans
from sinai_spans.cli import shell
from sinai_spans.models.choice import EarlyExit
from sinai_spans.runtime.bundled import BUNDLED
from sinai_spans.runtime.onnx_scorer import open_stage, stage_file

app = shell.new_app("")
BATCH_SIZES = 4, 16, 32
Tagger = Callable[[Sequence[str]], object]


@app.command()
def main(data: Path) -> None:
    """The rivals' heads are untrained, which does not change their speed."""
    figures: dict[str, Any] = {  # first, because a child's peak memory starts from its parent's
        "cold": cold([sys.executable, "-m", "sinai_spans", "detect", "You idiot."]),
        "import_flair": cold([sys.executable, "-c", "import flair"]),
    }
    texts = [post.text for post in held_out.stream(data)]
    figures["ours"] = {
        name: {"per_second": median(rate(ours(name), texts) for _ in range(3))} | latency(ours(name), texts)
        for name in get_args(EarlyExit)
    }
    figures["matrix_share"] = matrix_share(texts)
    figures |= {"pipeline": pipeline(texts), "flair": flair(texts), "posts": len(texts)}
    figures["words_in_a_post"] = sum(len(text.split()) for text in texts) / len(texts)
    shell.print_json(figures | {"hardware": held_out.machine()})


def cold(command: list[str]) -> dict[str, float]:
    runs = []
    for _ in range(5):
        began = time.perf_counter()
        _, status, usage = os.wait4(subprocess.Popen(command, stdout=subprocess.DEVNULL).pid, 0)
        assert status == 0
        runs.append((time.perf_counter() - began, usage.ru_maxrss / 1024))
    return {"seconds": median(seconds for seconds, _ in runs), "mb": max(size for _, size in runs)}


def rate(tag: Tagger, texts: Sequence[str]) -> float:
    began = time.perf_counter()
    tag(texts)
    return len(texts) / (time.perf_counter() - began)


def latency(tag: Tagger, texts: Sequence[str]) -> dict[str, float]:
    times = sorted(1000 / rate(tag, [text]) for text in texts)
    return {"median_ms": median(times), "95th_ms": times[len(times) * 95 // 100]}


def ours(early_exit: EarlyExit) -> Tagger:
    """A new detector, which has met no word yet."""
    detector = sinai_spans.load(early_exit=early_exit)
    return lambda texts: list(detector.detect_many(texts))


def matrix_share(texts: Sequence[str]) -> float:
    """The time in the encoder's weight products, by onnxruntime's profiler, over that of a one-thread run."""
    detector: Any = sinai_spans.load(threads=1)
    with tempfile.TemporaryDirectory() as folder:
        stages = detector._model.scorer.graphs
        stages[:] = [open_stage(BUNDLED / stage_file(index), f"{folder}/{index}") for index in range(len(stages))]
        seconds = len(texts) / rate(lambda batch: list(detector.detect_many(batch)), texts)
        events = [event for stage in stages for event in json.loads(Path(stage.end_profiling()).read_text())]
    products = sum(event["dur"] for event in events if event["args"].get("op_name") == "DynamicQuantizeMatMul")
    return float(products / 1e6 / seconds)


def pipeline(texts: Sequence[str]) -> dict[str, float]:
    import transformers

    tagger = transformers.pipeline("token-classification", "FacebookAI/roberta-base", aggregation_strategy="simple")

    def with_batch(size: int) -> Tagger:
        return lambda batch: tagger(sorted(batch, key=len), batch_size=size)

    tagger("The first call is the slowest.")
    best = max(BATCH_SIZES, key=lambda size: rate(with_batch(size), _like_lengths(texts)))
    return {"batch_size": best, "per_second": rate(with_batch(best), texts)} | latency(with_batch(1), texts[:30])


def _like_lengths(texts: Sequence[str]) -> list[str]:
    """Three runs of neighbours by length, which pad as little as the whole sorted stream does."""
    ordered = sorted(texts, key=len)
    return [text for sixth in (1, 3, 5) for text in ordered[len(texts) * sixth // 6 :][: BATCH_SIZES[-1]]]


def flair(texts: Sequence[str]) -> dict[str, float]:
    from flair.data import Dictionary, Sentence
    from flair.embeddings import TransformerWordEmbeddings
    from flair.models import SequenceTagger

    logging.getLogger("flair").setLevel(logging.WARNING)  # it writes to stdout
    tags = Dictionary(add_unk=False)
    for tag in ("O", "B-Toxic", "I-Toxic"):
        tags.add_item(tag)
    embeddings = TransformerWordEmbeddings(
        "google-bert/bert-base-cased", layers="all", layer_mean=True, fine_tune=False
    )
    tagger = SequenceTagger(embeddings, tags, "toxic", hidden_size=256, reproject_embeddings=False).eval()

    def tag_all(batch: Sequence[str]) -> None:
        tagger.predict([Sentence(text) for text in batch])

    return {"per_second": rate(tag_all, sorted(texts, key=len)[2::5])} | latency(tag_all, texts[:30])


if __name__ == "__main__":
    shell.run(app)
