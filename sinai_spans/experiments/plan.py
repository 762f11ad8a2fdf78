"""From the names and overrides on a command line to the runs to make."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

from sinai_spans.errors import InputError
from sinai_spans.experiments.splits import ENTITY_CORPORA
from sinai_spans.training.recipe import Recipe, flatten, load_recipe, split_override
from sinai_spans.training.seeds import with_seed

FULL = "-full"
GROUPS = {
    "lexicon": ["lexicon"],
    "sinai": [f"sinai-{name}" for name in ("glove", "bert", "xlm", "stacked")],
    "youngsheldon": [
        f"youngsheldon-{name}" for name in ("bert", "electra", "roberta", "xlm-roberta", "t5", "xlnet", "mpnet")
    ],
    "contest-best": ["contest-best"],
    "raters": [f"raters-{name}" for name in ("minilm", "roberta", "best")],
    "wnut17": ["wnut17-stacked", "wnut17-roberta"],
    "litbank": ["litbank-roberta"],
}
TOXIC_SPANS = [name for name in GROUPS if name not in ENTITY_CORPORA]  # what is run when no recipe is named


@dataclass(frozen=True)
class Experiment:
    recipe: Recipe
    default: Recipe  # before any override
    full: bool  # the second protocol: train and trial together, on the first one's schedule
    seeded: bool = False  # one of several runs that differ only in their seed

    @property
    def protocol(self) -> str:
        return self.recipe.name + FULL if self.full else self.recipe.name

    @property
    def name(self) -> str:
        return f"{self.protocol}-seed{self.recipe.settings.seed}" if self.seeded else self.protocol

    def with_seed(self, seed: int) -> Self:
        return replace(self, recipe=with_seed(self.recipe, seed), seeded=True)


def make_plan(names: Sequence[str], overrides: Sequence[str], *, optional: Sequence[str] = ()) -> list[Experiment]:
    """Each override goes to the recipes that use its setting, and must suit at least one unless `optional`."""
    plan: dict[str, Experiment] = {}
    unused = {split_override(override)[0] for override in overrides}
    for name in names or TOXIC_SPANS:
        base = name.removesuffix(FULL)
        for member in GROUPS.get(base, [base]):
            default = load_recipe(member)
            if name != base and default.about.splits == "raters":
                raise InputError(f"{member} trains on the rater files, so it has no {FULL} protocol.")
            keys = {key for key, value in flatten(default.settings).items() if value != ""}
            unused -= keys
            recipe = load_recipe(member, [item for item in (*optional, *overrides) if split_override(item)[0] in keys])
            for full in (False, True) if name != base else (False,):
                experiment = Experiment(recipe, default, full)
                if plan.setdefault(experiment.name, experiment) != experiment:
                    raise InputError(f"Two different recipes are named {recipe.name}. Rename the file of one.")
    if unused:
        raise InputError(
            f"None of these recipes uses {', '.join(sorted(unused))}. docs/training.md lists the settings."
        )
    return list(plan.values())
