"""The bundled model's speed, from strings to detections, beside two transformers pipelines and stock Flair."""

import gc
import logging
import os
import subprocess
import sys
import time
from collections import defaultdict
from collections.abc import Callable, Sequence
from pathlib import Path
from statistics import fmean, median
from typing import Any, get_args
from unittest import mock

import held_out

import sinai_spans
from sinai_spans.cli import shell
from sinai_spans.models.choice import EarlyExit
from sinai_spans.runtime.onnx import OnnxScorer

app = shell.new_app("")
BATCH_SIZES = 4, 16, 32
ROUNDS = 3
PIPELINE_POSTS = 64
Tagger = Callable[[Sequence[str]], object]


@app.command()
def main(data: Path) -> None:
    """The heads of RoBERTa and of Flair's tagger are untrained, which does not change their speed."""
    figures: dict[str, Any] = {  # first, because a child's peak memory starts from its parent's
        "cold": cold([sys.executable, "-m", "sinai_spans", "detect", "You idiot."]),
        "import_flair": cold([sys.executable, "-c", "import flair"]),
    }
    import transformers

    pipeline = transformers.pipeline("token-classification", "FacebookAI/roberta-base", aggregation_strategy="simple")
    toxic_bert = transformers.pipeline("text-classification", "unitary/toxic-bert", top_k=None, truncation=True)
    for rival in (pipeline, toxic_bert):
        rival("The first call is the slowest.")
    news = [post.text for post in held_out.stream(data)]
    chat = [post.text for post in held_out.chat(data)]
    gc.freeze()  # or else the collector would go through all of the sources' posts while a tagger is timed
    figures["news"] = compare(news, pipeline, toxic_bert)
    figures["chat"] = compare(chat, pipeline, toxic_bert)
    figures["flair"] = flair(news)
    shell.print_json(figures | {"hardware": held_out.machine()})


def compare(texts: Sequence[str], pipeline: Any, toxic_bert: Any) -> dict[str, Any]:
    """The taggers take turns in each round, so that a change in the machine's speed touches them alike."""
    batch_size = max(BATCH_SIZES, key=lambda size: pipeline_rate(pipeline, _like_lengths(texts), size))
    rates: dict[str, list[float]] = defaultdict(list)
    for _ in range(ROUNDS):
        for name in get_args(EarlyExit):
            rates[name].append(rate(ours(name), texts))
        rates["pipeline"].append(pipeline_rate(pipeline, texts, batch_size))
        rates["toxic_bert"].append(pipeline_rate(toxic_bert, texts, batch_size))

    figures = {name: {"per_second": median(found)} for name, found in rates.items()}
    for name in get_args(EarlyExit):
        figures[name] |= latency(ours(name), texts[:200]) | {"network_share": network_share(name, texts)}
    figures["pipeline"] |= latency(pipeline, texts[:30]) | {"batch_size": batch_size}
    figures["toxic_bert"] |= latency(toxic_bert, texts[:30])
    return {"posts": len(texts), "words_in_a_post": fmean(len(text.split()) for text in texts), "taggers": figures}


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
    gc.collect()  # or else the last one would be freed while this one is timed
    return lambda texts: list(detector.detect_many(texts))


def network_share(early_exit: EarlyExit, texts: Sequence[str]) -> float:
    """The share of a one-thread run that is spent inside the network."""
    detector = sinai_spans.load(early_exit=early_exit, threads=1)
    gc.collect()
    run = OnnxScorer.run_stage
    inside = []

    def timed_run(*arguments: Any) -> Any:
        began = time.perf_counter()
        outputs = run(*arguments)
        inside.append(time.perf_counter() - began)
        return outputs

    with mock.patch.object(OnnxScorer, "run_stage", timed_run):
        seconds = len(texts) / rate(lambda batch: list(detector.detect_many(batch)), texts)
    return sum(inside) / seconds


def pipeline_rate(pipeline: Any, texts: Sequence[str], batch_size: int) -> float:
    """Posts a second, with the posts sorted by length.

    To save time, only about `PIPELINE_POSTS` are run: whole batches from all along that order. The rate is scaled by
    their mean length.
    """
    ordered = sorted(texts, key=len)
    step = batch_size * max(1, len(texts) // PIPELINE_POSTS)
    starts = range((step - batch_size) // 2, len(texts), step)
    sample = [text for start in starts for text in ordered[start : start + batch_size]]
    per_second = rate(lambda batch: pipeline(batch, batch_size=batch_size), sample)
    return per_second * fmean(map(len, sample)) / fmean(map(len, texts))


def _like_lengths(texts: Sequence[str]) -> list[str]:
    """Neighbours of the median length, which pad as little as the whole sorted stream does."""
    return sorted(texts, key=len)[len(texts) // 2 :][: 2 * BATCH_SIZES[-1]]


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

    return {"per_second": rate(tag_all, sorted(texts, key=len)[5::10])} | latency(tag_all, texts[:20])


if __name__ == "__main__":
    shell.run(app)
