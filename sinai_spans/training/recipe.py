"""Recipes: TOML files of settings, the `key=value` overrides that change them, and fitting one to its encoder."""

import logging
import os
import tomllib
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal, Self

from pydantic import BaseModel, ConfigDict, TypeAdapter, ValidationError

from sinai_spans.errors import InputError
from sinai_spans.families.loading import AnySettings, parse_settings
from sinai_spans.io.text import read_text
from sinai_spans.models.settings import BaseSettings, FineTuningSettings

log = logging.getLogger(__name__)

RECIPE_FOLDER = Path(__file__).with_name("recipes")
BASE_RATE = 5e-5  # It suits an encoder of the base size. One with half the width or half the layers takes twice this.
BASE_SIZE = 768 * 12
HIGHEST_RATE = 1e-3
AUTOMATIC = {"family": "word-classifier", "learning_rate": BASE_RATE}  # until the corpus and the encoder are known
SEED_LIMIT = 2**32
MEMBER_SEEDS = 1000  # set aside for each seed of an ensemble, whose members need different ones


class RecipeNotes(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    description: str = ""
    # What `run_experiments.py` trains and chooses on.
    splits: Literal["contest", "raters", "wnut17", "litbank"] = "contest"
    paper_dev_f1: float | None = None
    paper_test_f1: float | None = None


@dataclass(frozen=True)
class Recipe:
    name: str
    about: RecipeNotes
    settings: AnySettings
    stated: frozenset[str] = frozenset()  # the settings that the user gave, by `--set` or in a recipe of their own
    automatic: frozenset[str] = frozenset()  # those that are `auto`

    def changed(self, values: Mapping[str, Any]) -> Self:
        """With these settings, as if the user had given them."""
        settings = with_values(self.settings, values)
        stated = self.stated | set(values)
        return replace(self, settings=settings, stated=stated, automatic=self.automatic - stated)

    def with_seed(self, seed: int) -> Self:
        """With this seed, and with seeds that follow from it for an ensemble's members."""
        members = {key: own for key, own in flatten(self.settings).items() if key.endswith(".seed")}
        moved = {key: (MEMBER_SEEDS * seed + own) % SEED_LIMIT for key, own in members.items()}
        return self.changed({"seed": seed, **moved})

    def for_encoder(self, stored: Path | None = None) -> Self:
        """With an `auto` rate that suits the encoder, and without what the recipe asks for and the encoder lacks.

        What the user has stated stays. `stored` is the model that holds the encoder, if training starts from one.
        """
        settings = self.settings
        fragile = ("depth", "frozen_layers", "exits", "vocabulary", "gradient_checkpointing")
        unstated = {key for key in fragile if getattr(settings, key, None)} - self.stated
        if not isinstance(settings, FineTuningSettings) or not (unstated or "learning_rate" in self.automatic):
            return self
        from transformers import MODEL_MAPPING, AutoConfig, AutoTokenizer

        from sinai_spans.embeddings.encoder import locate

        source = locate(str(stored or settings.encoder), "encoder")
        encoder = source.load(AutoConfig, trust_remote_code=False)
        layers = encoder.num_hidden_layers
        # ALBERT repeats one layer, and XLM keeps each part of a layer in a list of its own.
        stacked = 1 if encoder.model_type in ("albert", "xlm") else layers
        depth = settings.depth if settings.depth <= stacked else 0
        kept = depth or stacked
        model_class = MODEL_MAPPING.get(type(encoder), None)
        possible = {
            "depth": depth,
            "frozen_layers": settings.frozen_layers if settings.frozen_layers < kept else kept // 3,
            "exits": tuple(layer for layer in getattr(settings, "exits", ()) if layer < kept),
            "gradient_checkpointing": getattr(model_class, "supports_gradient_checkpointing", False),
        }
        changes = {key: value for key, value in possible.items() if key in unstated and value != getattr(settings, key)}
        if "vocabulary" in unstated:  # Only SentencePiece's can be shrunk.
            tokenizer = source.load(AutoTokenizer, trust_remote_code=False)
            if not (tokenizer.is_fast and type(tokenizer.backend_tokenizer.model).__name__ == "Unigram"):
                changes["vocabulary"] = 0
        if "learning_rate" in self.automatic:
            rate = BASE_RATE * BASE_SIZE / (encoder.hidden_size * layers)
            changes["learning_rate"] = min(float(f"{rate:.1e}"), HIGHEST_RATE)
        if changes:
            log.info("For this encoder, %s.", " and ".join(f"{key} is {value}" for key, value in changes.items()))
        return replace(self, settings=with_values(settings, changes))


def recipe_names() -> list[str]:
    return sorted(path.stem for path in RECIPE_FOLDER.glob("*.toml"))


def load_recipe(name: str | os.PathLike[str], overrides: Iterable[str] | Mapping[str, Any] = ()) -> Recipe:
    """Read a packaged recipe by its name, or a `.toml` file. Overrides are `key=value` strings, or a mapping."""
    if not isinstance(name, str | os.PathLike):
        raise InputError(f"A {type(name).__name__} is not a recipe. Name one, and give any changes as `settings`.")
    name = os.fspath(name)
    values = _read(name)
    given = dict(_leaves(overrides)) if isinstance(overrides, Mapping) else dict(map(split_override, overrides))
    try:
        about = RecipeNotes.model_validate(values.pop("about", {}))
        stated = frozenset([*given, *(dict(_leaves(values)) if name.endswith(".toml") else ())])
        members = values.get("members")
        if isinstance(members, dict):
            values["members"] = {key: _expand(member) for key, member in members.items()}
        for key, value in given.items():
            _apply(values, key, value)
        _choose_splitter(values, stated)
        automatic = {key: AUTOMATIC[key] for key in AUTOMATIC if values.get(key) == "auto"}
        settings = TypeAdapter(AnySettings).validate_python(values | automatic)
        if automatic and not isinstance(settings, FineTuningSettings):
            raise InputError(f"Only a fine-tuned encoder has learning_rate=auto. Give {Path(name).stem} a number.")
        return Recipe(Path(name).stem, about, settings, stated - set(automatic), frozenset(automatic))
    except ValidationError as error:
        message = f"Recipe {Path(name).stem}: {_explain(error)}. docs/training.md lists the settings."
        raise InputError(message) from error


def _choose_splitter(values: dict[str, Any], stated: frozenset[str]) -> None:
    """The families' own splitters are made for English. An ensemble's members must have the ensemble's."""
    if values.get("language", "en") != "en" and "splitter" not in stated:
        values["splitter"] = "unicode"
    members = values.get("members")
    if "splitter" in values and isinstance(members, dict):
        for name, member in members.items():
            if isinstance(member, dict) and f"members.{name}.splitter" not in stated:
                member["splitter"] = values["splitter"]


def with_values(settings: BaseSettings, changes: Mapping[str, Any]) -> BaseSettings:
    """A copy with some settings replaced, under the keys that `--set` takes."""
    values = settings.model_dump(exclude_defaults="family" in changes)  # each family has its own defaults
    for key, value in changes.items():
        _apply(values, key, value)
    try:
        return parse_settings(values)
    except ValidationError as error:
        raise InputError(f"These settings do not go together: {_explain(error)}.") from error


def _read(name: str) -> dict[str, Any]:
    if not name.endswith(".toml") and name not in recipe_names():
        raise InputError(f"Unknown recipe {name!r}. Name a .toml file, or one of: {', '.join(recipe_names())}.")
    path = Path(name) if name.endswith(".toml") else RECIPE_FOLDER / f"{name}.toml"
    try:
        return tomllib.loads(read_text(path))
    except tomllib.TOMLDecodeError as error:
        raise InputError(f"{path} is not valid TOML: {error}.") from error


def _expand(member: Any) -> Any:
    """A member of an ensemble may name a `recipe`, and give only the settings that differ from it."""
    if not isinstance(member, dict) or "recipe" not in member:
        return member
    values = _read(str(member["recipe"])) | member
    return {key: value for key, value in values.items() if key not in ("about", "recipe")}


def split_override(override: str, option: str = "--set") -> tuple[str, str]:
    key, equals, value = override.partition("=")
    if not equals or not key.strip():
        raise InputError(f"{option} takes key=value, such as epochs=10, not {override!r}.")
    return key.strip(), value


def flatten(settings: BaseSettings) -> dict[str, Any]:
    """Settings under the keys that `--set` takes."""
    return dict(_leaves(settings.model_dump()))


def unflatten(values: Mapping[str, Any]) -> BaseSettings:
    """The reverse of `flatten`. A setting that is newer than the values gets its default."""
    tables: dict[str, Any] = {}
    for key, value in values.items():
        _apply(tables, key, value)
    return parse_settings(tables)


def _leaves(table: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in table.items():
        if isinstance(value, dict):
            yield from _leaves(value, f"{prefix}{key}.")
        else:
            yield prefix + key, value


def _apply(values: dict[str, Any], key: str, value: Any) -> None:
    table, dot, inner = key.partition(".")
    if dot and isinstance(values.setdefault(table, {}), dict):
        _apply(values[table], inner, value)
    else:
        values[key] = str(value) if isinstance(value, Path) else value


def _explain(error: ValidationError) -> str:
    problem = error.errors()[0]
    key = ".".join(map(str, problem["loc"]))
    if problem["type"] == "extra_forbidden":
        return f"there is no setting {key!r}"
    if isinstance(problem["input"], dict):
        return f"{key or 'family'}: {problem['msg']}"
    return f"{key}={problem['input']!r}: {problem['msg']}"
