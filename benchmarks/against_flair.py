"""Training, tagging in torch and tagging in int8, each beside Flair on the same tagger.

Every time is the processor time of one thread, so other work on the machine changes it little.
"""

import gc
import logging
import tempfile
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from statistics import median
from typing import Any

import held_out
import torch

import sinai_spans
from sinai_spans.cli import shell
from sinai_spans.families.loading import network_class, read_config
from sinai_spans.metrics import span_f1
from sinai_spans.quiet_flair import SequenceTagger, flair, to_dictionary
from sinai_spans.spans import annotation_of
from sinai_spans.text.tags import TagScheme, overlapped_spans
from sinai_spans.training.export import export_model
from sinai_spans.training.loop import Loop

app = shell.new_app("")
ENCODER = "sentence-transformers/all-MiniLM-L6-v2"
ROUNDS = 3
PARAGRAPH = 10  # sentences, which stand in for an abstract
Records = list[dict[str, Any]]


@app.command()
def main(litbank: Path, vectors: Path, work: Path) -> None:
    """Train three short runs into `work`, unless they are there already, and time each."""
    torch.set_num_threads(1)
    logging.getLogger("flair").setLevel(logging.ERROR)  # it writes to stdout
    train = list(sinai_spans.read_corpus(litbank / "train.jsonl"))
    dev = list(sinai_spans.read_corpus(litbank / "dev.jsonl"))
    fine_tuned = {"encoder": ENCODER, "epochs": 2, "learning_rate": 3e-4, "frozen_layers": 0, "max_subwords": 512}
    bilstm = {"vectors": vectors, "optimizer": "adamw", "learning_rate": 4e-3, "schedule": "linear", "batch_size": 16}
    taggers: dict[str, tuple[str, dict[str, Any]]] = {
        "minilm": ("wnut17-roberta", fine_tuned),
        "glove": ("sinai-glove", bilstm | {"epochs": 3}),
        "stack": ("sinai-glove", bilstm | {"epochs": 2, "encoders.bert": ENCODER}),
    }
    figures = {}
    for name, (recipe, settings) in taggers.items():
        folders = {"torch": work / name, "int8": work / f"{name}-int8"}
        if not folders["torch"].exists():
            sinai_spans.train(
                recipe,
                train=cut(train[:24], 1),
                dev=cut(dev[:1], 1),
                output=folders["torch"],
                settings=settings | {"keep": "last", "metric": "span_f1"},
                cache=work / "cache",
            )
        if not folders["int8"].exists():
            export_model(folders["torch"], folders["int8"], [dev[0].text], "one document")
        figures[name] = {
            "sentences": tagging(folders, cut(dev, 1)[::2]),
            "paragraphs": tagging(folders, cut(dev, PARAGRAPH)[:64]),
            "lone_sentences": tagging(folders, cut(dev, 1)[::16], alone=True),
            "training_sentences": training(folders["torch"], cut(train, 1)[:320], work / "cache"),
            "training_paragraphs": training(folders["torch"], cut(train, PARAGRAPH)[:32], work / "cache"),
            "f1": accuracy(folders, cut(dev + train[60:], 1)),
        }
    shell.print_json({"taggers": figures, "hardware": held_out.machine()})


def cut(documents: Sequence[Any], sentences: int) -> Records:
    """Posts of this many of LitBank's sentences, with their outermost entities."""
    records: Records = []
    for document in documents:
        outer = sorted(set(document.spans) - set(overlapped_spans(document.spans)))
        lines = document.text.split("\n")
        start = 0
        for first in range(0, len(lines), sentences):
            text = " ".join(lines[first : first + sentences])
            inside = [span for span in outer if start <= span.start and span.end <= start + len(text)]
            spans = [{"start": span.start - start, "end": span.end - start, "label": span.label} for span in inside]
            records.append({"text": text, "spans": spans})
            start += len(text) + 1
    return [record for record in records if record["text"].strip()]


def seconds(work: Callable[[Any], object], calls: Sequence[Any]) -> float:
    gc.collect()
    gc.freeze()  # or else the collector would go through all the other models while this one is timed
    began = time.process_time()
    for call in calls:
        work(call)
    taken = time.process_time() - began
    gc.unfreeze()
    return taken


def tagging(folders: dict[str, Path], records: Records, *, alone: bool = False) -> dict[str, float]:
    """The three take turns. Ours are new detectors that start from strings, and Flair is given its `Sentence`s."""
    corpus = sinai_spans.read_corpus(records)
    texts = [post.text for post in corpus]
    tagger = sinai_spans.load(folders["torch"]).to_flair()
    taken: dict[str, list[float]] = {"flair": [], "torch": [], "int8": []}
    for _ in range(ROUNDS):
        sentences = corpus.to_flair()
        for sentence in sentences:
            sentence.remove_labels(tagger.label_type)
        taken["flair"].append(seconds(tagger.predict, sentences if alone else [sentences]))
        for name, folder in folders.items():
            taken[name].append(detecting(sinai_spans.load(folder, threads=1), texts, alone=alone))
    return {"posts": len(texts), "words": sum(map(len, sentences))} | {name: median(taken[name]) for name in taken}


def detecting(detector: sinai_spans.Detector, texts: Sequence[str], *, alone: bool) -> float:
    detector.detect("A frozen encoder is loaded on first use.")
    return seconds(detector.detect, texts) if alone else seconds(list, [detector.detect_many(texts)])


def training(folder: Path, records: Records, cache: Path) -> dict[str, float]:
    """One epoch in fp32. Both trainers have the frozen embeddings in memory beforehand."""
    corpus = sinai_spans.read_corpus(records)
    settings = read_config(folder).settings.model_copy(update={"precision": "fp32", "device": "cpu"})
    is_bilstm = settings.family == "bilstm-crf"
    converted = sinai_spans.load(folder).to_flair()
    tags = to_dictionary(TagScheme(settings.labels).names)
    layers = {"use_rnn": is_bilstm, "use_crf": is_bilstm, "reproject_embeddings": False}
    tagger = SequenceTagger(converted.embeddings, tags, converted.label_type, tag_format="BIO", **layers)
    sentences = corpus.to_flair()
    if is_bilstm:
        for sentence in sentences:
            tagger.embeddings.embed(sentence)
    trainer = flair.trainers.ModelTrainer(tagger, flair.data.Corpus(sentences, sample_missing_splits=False))
    options = {
        "optimizer": torch.optim.AdamW,
        "learning_rate": settings.learning_rate,
        "mini_batch_size": settings.batch_size,
        "max_epochs": 1,
        "embeddings_storage_mode": "cpu" if is_bilstm else "none",
        "save_final_model": False,
    }
    with tempfile.TemporaryDirectory() as scratch:
        loop = Loop(network_class(settings).create(settings, cache), settings, corpus, Path(scratch))

        def our_step(numbered: tuple[int, Any]) -> None:
            loop.step(numbered[1], settings.learning_rate)
            loop.average.update(numbered[0])

        return {
            "posts": len(corpus),
            "words": sum(map(len, sentences)),
            "flair": seconds(lambda path: trainer.train(path, **options), [scratch]),
            "torch": seconds(our_step, list(enumerate(loop.batches(1)))),
        }


def accuracy(folders: dict[str, Path], records: Records) -> dict[str, float]:
    """Exact-span F1 on documents that the run did not learn from."""
    corpus = sinai_spans.read_corpus(records)
    figures: dict[str, float] = {"entities": sum(len(post.spans) for post in corpus)}
    for name, folder in folders.items():
        detections = sinai_spans.load(folder, threads=1).detect_many(post.text for post in corpus)
        figures[name] = span_f1(corpus, [annotation_of(detection.spans) for detection in detections])
    return figures


if __name__ == "__main__":
    shell.run(app)
