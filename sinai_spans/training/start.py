"""`--from`: a run that starts from a saved model's weights."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

from sinai_spans.errors import InputError
from sinai_spans.families.loading import read_own_config
from sinai_spans.families.table import FAMILIES, family_of
from sinai_spans.models.choice import ModelChoice
from sinai_spans.models.config import MEMBERS_FOLDER, Config, Origin
from sinai_spans.models.weights import check_weights
from sinai_spans.training.recipe import Recipe, flatten

WORD_SETTINGS = ("splitter", "lowercase", "skip_links", "language", "other_languages")


@dataclass(frozen=True)
class Start:
    choice: ModelChoice
    config: Config

    @classmethod
    def open(cls, model: str | Path, cache: Path) -> Self:
        choice = ModelChoice.of(model, cache=cache)
        config = read_own_config(choice)
        if config is None:
            raise InputError(f"{model} is not a sinai-spans model. To fine-tune an encoder, use --set encoder=NAME.")
        if config.export:
            raise InputError(f"{model} is exported, and int8 weights cannot be trained. Name the model it came from.")
        if not family_of(config).network:
            has_members = (choice.path / MEMBERS_FOLDER).is_dir()
            advice = f" Name one of the models in {model}/{MEMBERS_FOLDER}." if has_members else ""
            raise InputError(f"{model} is a {config.settings.family}, which has no weights of its own.{advice}")
        check_weights(choice.path, config.weights)
        return cls(choice, config)

    @property
    def origin(self) -> Origin:
        return Origin(name=Path(self.choice.name).name, revision=self.choice.fingerprint(), stored=True)

    def applied_to(self, recipe: Recipe) -> Recipe:
        """The saved model decides what its weights depend on. The recipe decides how training goes on."""
        saved = self.config.settings
        family = recipe.settings.family
        if not FAMILIES[family].network or recipe.settings.fixed_by_weights != saved.fixed_by_weights:
            raise InputError(
                f"{recipe.name} trains a {family}, which cannot start from {self.choice.name}, a {saved.family}. "
                f"Use a recipe of its family, such as {self.config.recipe}."
            )
        before = flatten(saved)
        now = flatten(recipe.settings)
        for key in sorted(recipe.stated):
            if key.partition(".")[0] in saved.fixed_by_weights and before.get(key, "") != now.get(key):
                raise InputError(
                    f"{self.choice.name} has {key}={before.get(key)!r}, which --from keeps. Do not set it."
                )
        kept = list(saved.fixed_by_weights)
        if saved.family == family and "language" not in recipe.stated:
            kept += [name for name in WORD_SETTINGS if name not in recipe.stated]
        return replace(recipe, settings=recipe.settings.model_copy(update={key: getattr(saved, key) for key in kept}))
