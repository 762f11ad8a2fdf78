"""Time real training steps of a recipe, and report the process's peak memory."""

import resource
import sys
import tempfile
import time
from pathlib import Path

from sinai_spans.cli import options, shell
from sinai_spans.corpus.reading import read_posts
from sinai_spans.errors import InputError
from sinai_spans.families.table import network_class
from sinai_spans.models.config import Config
from sinai_spans.models.settings import LoopSettings
from sinai_spans.networks.base import describe_device
from sinai_spans.training.loop import Loop
from sinai_spans.training.recipe import load_recipe
from sinai_spans.training.resume import State

app = shell.new_app("")


@app.command()
def main(
    recipe: str,
    train: Path,
    steps: int = 4,
    overrides: options.Overrides = None,
    cache: options.Cache = options.DEFAULT_CACHE,
) -> None:
    """The last step is the first epoch's heaviest batch, so the peak is that of a whole run."""
    settings = load_recipe(recipe, overrides or []).settings
    if not isinstance(settings, LoopSettings):
        raise InputError(f"{recipe} takes no steps of its own.")
    with tempfile.TemporaryDirectory() as folder:
        network = network_class(settings).create(settings, cache)
        loop = Loop(network, settings, read_posts(train), Path(folder))
        batches = loop.batches(1)
        sizes = [
            sum(loop.examples[index].length for groups in batch for group in groups for index in group)
            for batch in batches
        ]
        timed = []
        for index in [*range(min(steps - 1, len(batches))), sizes.index(max(sizes))]:
            began = time.perf_counter()
            loss = loop.step(batches[index], settings.learning_rate)
            timed.append(
                {"length": sizes[index], "loss": round(loss, 3), "seconds": round(time.perf_counter() - began, 1)}
            )
        loop.checkpoints.save(State(config=Config(recipe=recipe, settings=settings, origins={}, train=[], dev=None)))
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    shell.print_json(
        {
            "recipe": recipe,
            "hardware": describe_device(loop.device),
            "precision": "bf16" if loop.bf16 else "fp32",
            "steps_in_an_epoch": len(batches),
            "mean_length": round(sum(sizes) / len(sizes)),
            "steps": timed,
            "peak_gb": round(peak / 1e9, 1),
        }
    )


if __name__ == "__main__":
    shell.run(app)
