"""The same recipe under several seeds, to tell a real difference from the luck of one run."""

from collections.abc import Sequence
from statistics import fmean, stdev

from sinai_spans.errors import InputError, excerpt
from sinai_spans.training.recipe import Recipe, flatten

SEEDS_FILE = "seeds.json"
FORMAT_VERSION = 1
SEED_LIMIT = 2**32
MEMBER_SEEDS = 1000  # set aside for each seed of an ensemble, whose members need different ones


def parse_seeds(text: str) -> list[int]:
    parts = text.replace(",", " ").split()
    seeds = [int(part) for part in parts if part.isdecimal() and int(part) < SEED_LIMIT]
    if len(set(seeds)) < max(len(parts), 2):
        raise InputError(f"--seeds takes two or more different whole numbers, such as 1,2,3, not {excerpt(text)}.")
    return seeds


def with_seed(recipe: Recipe, seed: int) -> Recipe:
    members = {key: own for key, own in flatten(recipe.settings).items() if key.endswith(".seed")}
    moved = {key: (MEMBER_SEEDS * seed + own) % SEED_LIMIT for key, own in members.items()}
    return recipe.changed({"seed": seed, **moved})


def spread(figures: Sequence[float]) -> tuple[float, float]:
    """The mean, and the sample standard deviation."""
    return fmean(figures), stdev(figures)
