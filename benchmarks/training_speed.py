"""Time one epoch of our loop and of Flair's ModelTrainer on the same tagger, posts and threads."""

import logging
import tempfile
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Annotated

import torch
import typer

from sinai_spans.cli import options, shell
from sinai_spans.corpus.reading import read_posts
from sinai_spans.errors import InputError
from sinai_spans.families.bilstm_crf.network import BilstmCrfNetwork
from sinai_spans.families.bilstm_crf.settings import BilstmCrfSettings
from sinai_spans.networks.base import choose_device, describe_device, uses_bf16
from sinai_spans.quiet_flair import CharacterEmbeddings, to_sentence
from sinai_spans.spans import Post
from sinai_spans.text.tags import TagScheme
from sinai_spans.training.data import with_labels
from sinai_spans.training.loop import Loop
from sinai_spans.training.recipe import load_recipe

app = shell.new_app("")
Clock = Callable[[], float]


@app.command()
def main(
    recipe: str,
    train: Path,
    posts: Annotated[int | None, typer.Option(help="Use only the first posts.")] = None,
    cpu_time: Annotated[bool, typer.Option("--cpu-time", help="For one thread on a busy machine.")] = False,
    overrides: options.Overrides = None,
    cache: options.Cache = options.DEFAULT_CACHE,
) -> None:
    """Print the seconds that an epoch takes. Both trainers have the frozen embeddings in memory beforehand."""
    loaded, corpus = load_recipe(recipe, overrides or []), read_posts(train)[:posts]
    settings = with_labels(loaded.settings, corpus, loaded.stated)
    if not isinstance(settings, BilstmCrfSettings):
        raise InputError("Name a BiLSTM-CRF recipe: Flair has no counterpart of the others.")
    clock = time.process_time if cpu_time else time.perf_counter
    device = choose_device(settings.device)
    bf16 = uses_bf16(settings.precision, device)
    seconds = {"flair": flair_epoch(settings, corpus, cache, clock, bf16=bf16)}
    for precision in ["fp32", "bf16"] if bf16 else ["fp32"]:
        seconds[precision] = our_epoch(settings, corpus, cache, clock, bf16=precision == "bf16")
    shell.print_json(
        {
            "recipe": recipe,
            "posts": len(corpus),
            "tags": len(TagScheme(settings.labels).names),
            "hardware": describe_device(device),
            "cpu_time": cpu_time,
            "seconds": seconds,
        }
    )


def our_epoch(settings: BilstmCrfSettings, posts: Sequence[Post], cache: Path, clock: Clock, *, bf16: bool) -> float:
    with tempfile.TemporaryDirectory() as folder:
        loop = Loop(BilstmCrfNetwork.create(settings, cache), settings, posts, Path(folder))
        loop.bf16 = bf16
        began = clock()
        for step, batch in enumerate(loop.batches(1)):
            loop.step(batch, settings.learning_rate)
            loop.average.update(step)
        return round(clock() - began, 2)


def flair_epoch(settings: BilstmCrfSettings, posts: Sequence[Post], cache: Path, clock: Clock, *, bf16: bool) -> float:
    from flair.data import Corpus
    from flair.trainers import ModelTrainer

    logging.getLogger("flair").propagate = False
    model = BilstmCrfNetwork.create(settings, cache)
    examples = model.start_training(posts, bf16=bf16)
    tagger = model.module
    if settings.characters:
        tagger.embeddings.embeddings[-1].__class__ = CharacterEmbeddings  # the same weights, with Flair's forward pass
    sentences = []
    for example in examples:
        sentence = to_sentence(example.inputs.words)
        for first, stop, label in TagScheme(settings.labels).decode(example.labels.tolist()):
            sentence[first:stop].add_label("toxic", label if settings.labels else "Toxic")
        for name, vectors in zip(tagger.embeddings.get_names()[: len(model.parts)], example.inputs.parts, strict=True):
            for token, vector in zip(sentence, vectors.to(torch.float32), strict=True):
                token.set_embedding(name, vector)
        sentences.append(sentence)
    trainer = ModelTrainer(tagger, Corpus(train=sentences, sample_missing_splits=False))
    with tempfile.TemporaryDirectory() as folder:
        began = clock()
        trainer.train(
            folder,
            learning_rate=settings.learning_rate,
            mini_batch_size=settings.batch_size,
            optimizer=torch.optim.SGD if settings.optimizer == "sgd" else torch.optim.AdamW,
            max_epochs=1,
            embeddings_storage_mode="cpu",
            save_final_model=False,
        )
        return round(clock() - began, 2)


if __name__ == "__main__":
    shell.run(app)
