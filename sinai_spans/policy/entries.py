"""The entries of a policy's word list."""

from collections.abc import Iterable, Mapping
from functools import cached_property, lru_cache
from typing import Self

from sinai_spans.errors import InputError, excerpt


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
