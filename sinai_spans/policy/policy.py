"""A site's decisions as one value, which a TOML file may hold."""

import hashlib
import json
import os
import tomllib
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field, fields, replace
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any, Literal, Self, get_args

from sinai_spans.errors import InputError, excerpt
from sinai_spans.io.files import read_bytes
from sinai_spans.spans import Markup

Mode = Literal["moderation", "benchmark"]
Part = Literal["code", "quotes"]


@dataclass(frozen=True, kw_only=True)
class Policy:
    """How texts are read and how scores become flags. A policy's thresholds never change a score.

    Args:
        mode: In `moderation` mode, a model with a post-level score marks only the posts that it flags. In `benchmark`
            mode it takes every post to be toxic.
        threshold: The score that flags a post. In `benchmark` mode, and for a model with no post-level score, it is
            the probability that flags a word, or a whole entity. By default the model decides.
        thresholds: A threshold of its own for each label that is named.
        markup: The language that the texts are written in.
        skip: The parts of the markup that are left unread.
        allow: Words and phrases that are hidden from the model.
        block: Words and phrases that are always marked.
        every_swear_word: Whether the words of the package's own lists are always marked too.
        slurs: Whether a moderator also flags and marks the slurs and hate slogans of the package's own list.

    Raises:
        InputError: If a value is of the wrong kind, or an entry is in both `allow` and `block`.

    Example:
        >>> policy = Policy(block=["scrub"], thresholds={"threat": 0.2})
        >>> sinai_spans.load(policy=policy).detect("ez scrub").reasons
        ('block: scrub',)
    """

    mode: Mode = "moderation"
    threshold: float | None = None
    thresholds: Mapping[str, float] = field(default_factory=dict, hash=False)
    markup: Markup = "plain"
    skip: Collection[Part] = ()
    allow: Collection[str] = ()
    block: Collection[str] = ()
    every_swear_word: bool = False
    slurs: bool = True

    def __post_init__(self) -> None:
        _check_choice("mode", self.mode, get_args(Mode))
        _check_choice("markup", self.markup, get_args(Markup))
        if self.threshold is not None:
            _check_probability("The threshold", self.threshold)
        for name, value in (("every_swear_word", self.every_swear_word), ("slurs", self.slurs)):
            if not isinstance(value, bool):
                raise InputError(f"{name} is true or false, without quotes, not {value!r}.")
        object.__setattr__(self, "thresholds", _checked_thresholds(self.thresholds))
        object.__setattr__(self, "skip", _checked_parts(self.skip, self.markup))
        allow = Entries.of("allow", self.allow)
        block = Entries.of("block", self.block)
        check_apart(allow, block)
        object.__setattr__(self, "allow", allow)
        object.__setattr__(self, "block", block)

    @classmethod
    def read(cls, path: str | os.PathLike[str], **overrides: Any) -> Self:
        """The policy in the TOML file at `path`. Keyword arguments replace the file's values.

        Raises `InputError`, with the file's name, for a missing file, an unknown key or a bad value.
        """
        try:
            values = tomllib.loads(read_bytes(Path(path).expanduser()).decode("utf-8-sig"))
        except UnicodeDecodeError as error:
            raise InputError(f"{path} is not in UTF-8, as TOML must be. Save it again as UTF-8.") from error
        except tomllib.TOMLDecodeError as error:
            raise InputError(f"{path} is not valid TOML: {error}.") from error
        except RecursionError:
            raise InputError(f"{path} is no policy: its lists or tables are nested too deeply.") from None
        for key in values:
            if key not in _FILE_KEYS:
                raise InputError(f"{path}: unknown key {excerpt(key)}. The keys are: {', '.join(_FILE_KEYS)}.")
        try:
            return cls(**values | overrides)
        except InputError as error:
            raise InputError(f"{path}: {error}") from None

    @property
    def overrules_model(self) -> bool:
        """Whether the site's own lists or a label's threshold may decide a post."""
        return bool(self.allow or self.block or self.every_swear_word or self.thresholds)

    def overridden(self, mode: Mode | None, threshold: float | None) -> Self:
        """A copy with the mode and threshold of one call or request, where it gives them."""
        if mode in (None, self.mode) and threshold is None:
            return self
        return replace(
            self, mode=self.mode if mode is None else mode, threshold=self.threshold if threshold is None else threshold
        )

    def threshold_or(self, default: float) -> float:
        """The threshold, or a model's own where the policy has none."""
        return default if self.threshold is None else self.threshold

    def identity(self) -> list[object]:
        """A short value for JSON that differs whenever the decisions do. It holds no entry of a list."""
        if not self.overrules_model and self.markup == "plain" and self.slurs:
            return [self.mode, self.threshold]
        decisions = json.dumps([getattr(self, key) for key in _FILE_KEYS], sort_keys=True)
        return [self.mode, self.threshold, hashlib.sha256(decisions.encode()).hexdigest()]


PolicySource = Policy | str | os.PathLike[str] | None
_FILE_KEYS = [each.name for each in fields(Policy) if each.name != "mode"]


def as_policy(source: PolicySource) -> Policy:
    """A policy as it is, the one in a file, or the default."""
    if source is None:
        return Policy()
    return source if isinstance(source, Policy) else Policy.read(source)


def _check_choice(name: str, value: object, choices: tuple[str, ...]) -> None:
    if value not in choices:
        raise InputError(f"Unknown {name} {value!r}. Use {' or '.join(map(repr, choices))}.")


def _check_probability(name: str, value: Any) -> None:
    if isinstance(value, bool) or not hasattr(value, "__float__") or not 0 <= value <= 1:
        raise InputError(f"{name} is a probability, from 0 to 1, not {value!r}.")


def _checked_thresholds(thresholds: Mapping[str, float]) -> dict[str, float]:
    if not isinstance(thresholds, Mapping):
        raise InputError("thresholds is a table, with a line such as `threat = 0.2` for each label.")
    for label, value in thresholds.items():
        if label in _FILE_KEYS:
            raise InputError(f"{label} stands under [thresholds], where only labels belong. Move it above that line.")
        _check_probability(f"The threshold of {excerpt(label)}", value)
    return {label: float(value) for label, value in thresholds.items()}


def _checked_parts(parts: Collection[Part], markup: Markup) -> tuple[Part, ...]:
    if isinstance(parts, str | Mapping) or not isinstance(parts, Collection):
        raise InputError(f'skip is a list, such as ["code", "quotes"], not {parts!r}.')
    for part in parts:
        _check_choice("part to skip", part, get_args(Part))
    if parts and markup == "plain":
        raise InputError('Plain text has no code or quotes to skip. Set markup to "markdown" or "html".')
    return tuple(sorted(set(parts)))


class Entries(tuple[str, ...]):
    """A list that is checked and hashed once, because a server copies and compares its policy for every request."""

    @classmethod
    def of(cls, name: str, entries: Iterable[str]) -> Self:
        """The entries of the list `name`, sorted and each once. Anything but a list of words raises `InputError`."""
        if isinstance(entries, cls):
            return entries
        if isinstance(entries, str | Mapping) or not isinstance(entries, Iterable):
            raise InputError(f'{name} is a list, such as ["one", "two words"], not {excerpt(str(entries))}.')
        listed = list(entries)
        for number, entry in enumerate(listed, 1):
            if not isinstance(entry, str):
                raise InputError(f"Entry {number} of {name} is not text: {excerpt(str(entry))}. Put it in quotes.")
            if not entry.replace("*", "").replace("-", "").strip():
                raise InputError(f"Entry {number} of {name}, {excerpt(entry)}, holds no word. Take it out.")
        return cls(sorted(set(listed)))

    def __hash__(self) -> int:
        return self._hash

    def __reduce__(self) -> tuple[object, ...]:
        """Another process hashes strings differently, so the hash does not travel."""
        return type(self), (tuple(self),)

    @cached_property
    def _hash(self) -> int:
        return super().__hash__()


@lru_cache(8)
def check_apart(allow: Entries, block: Entries) -> None:
    """Raise `InputError` if both lists have an entry, in any case."""
    both = set(map(str.casefold, allow)) & set(map(str.casefold, block))
    if both:
        raise InputError(f"{excerpt(min(both))} is in both allow and block. Take it out of one.")


BENCHMARK = Policy(mode="benchmark")
