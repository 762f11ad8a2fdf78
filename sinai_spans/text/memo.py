"""A bounded memory for what is worked out from one run of text, since the same runs come again and again."""

from collections.abc import Callable
from typing import TypeVar

Value = TypeVar("Value")
MOST_KEYS = 50_000
LONGEST_KEY = 40  # characters


class Memo(dict[str, Value]):
    """`memo[text]` is `compute(text)`, which must depend on nothing else.

    Unlike `functools.lru_cache` it keeps no long text, so hostile posts cannot fill the memory.
    """

    def __init__(self, compute: Callable[[str], Value]) -> None:
        super().__init__()
        self._compute = compute

    def __missing__(self, text: str) -> Value:
        value = self._compute(text)
        if len(text) <= LONGEST_KEY:
            if len(self) >= MOST_KEYS:
                self.clear()
            self[text] = value
        return value
