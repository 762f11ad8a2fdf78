"""Recipes: TOML files of settings, the `key=value` overrides that change them, and one recipe under several seeds."""

import tomllib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from statistics import fmean, stdev
from typing import Any, Literal, Self

from pydantic import BaseModel, ConfigDict, TypeAdapter, ValidationError

from sinai_spans.errors import InputError, excerpt
from sinai_spans.families.table import AnySettings, parse_settings
from sinai_spans.io.text import read_text
from sinai_spans.models.settings import BaseSettings

RECIPE_FOLDER = Path(__file__).with_name("recipes")

SEEDS_FILE = "seeds.json"
FORMAT_VERSION = 1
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

    def changed(self, values: Mapping[str, Any]) -> Self:
        """With these settings, as if the user had given them."""
        return replace(self, settings=with_values(self.settings, values), stated=self.stated | set(values))


def recipe_names() -> list[str]:
    return sorted(path.stem for path in RECIPE_FOLDER.glob("*.toml"))


def load_recipe(name: str, overrides: Iterable[str] | Mapping[str, Any] = ()) -> Recipe:
    """Read a packaged recipe by its name, or a `.toml` file. Overrides are `key=value` strings, or a mapping."""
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
        return Recipe(Path(name).stem, about, TypeAdapter(AnySettings).validate_python(values), stated)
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
    values = settings.model_dump()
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


def split_override(override: str) -> tuple[str, str]:
    key, equals, value = override.partition("=")
    if not equals or not key.strip():
        raise InputError(f"--set takes key=value, such as epochs=10, not {override!r}.")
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
        values[key] = value


def _explain(error: ValidationError) -> str:
    problem = error.errors()[0]
    key = ".".join(map(str, problem["loc"]))
    if problem["type"] == "extra_forbidden":
        return f"there is no setting {key!r}"
    if isinstance(problem["input"], dict):
        return f"{key or 'family'}: {problem['msg']}"
    return f"{key}={problem['input']!r}: {problem['msg']}"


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
