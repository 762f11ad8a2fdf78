"""Which model to open, and how to run it."""

import hashlib
import os
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, Self, get_args

from sinai_spans.errors import InputError
from sinai_spans.io.files import sha256
from sinai_spans.models.config import CONFIG_FILE, is_own_folder
from sinai_spans.models.hub import PREFIX, hub_folder
from sinai_spans.models.settings import DEVICE_PATTERN, MAX_PANEL_SIZE
from sinai_spans.runtime.bundled import BUNDLED

EarlyExit = Literal["off", "safe", "fast"]


@dataclass(frozen=True)
class ModelChoice:
    """It can be sent to another process, which may have another working folder and another copy of the package."""

    location: Path | None = None  # absolute, or None for the bundled model
    name: str = "the bundled model"  # as the user gave it
    early_exit: EarlyExit = "safe"
    panel_size: int | None = None
    threads: int | None = None
    device: str | None = None  # by default, the `device` setting that the model was trained with
    trust_pickle: bool = False
    cache: Path | None = None  # with one, frozen encoders' features of the tagged texts are kept on disk

    def __post_init__(self) -> None:
        if self.early_exit not in get_args(EarlyExit):
            raise InputError(f"Unknown early_exit {self.early_exit!r}. Use one of: {', '.join(get_args(EarlyExit))}.")
        if self.panel_size is not None and not 1 <= self.panel_size <= MAX_PANEL_SIZE:
            raise InputError(f"The panel size is from 1 to {MAX_PANEL_SIZE}, not {self.panel_size}.")
        if self.threads is not None and self.threads < 1:
            raise InputError(f"The number of threads is 1 or more, not {self.threads}.")
        if self.device is not None and not re.match(DEVICE_PATTERN, self.device):
            raise InputError(f"Unknown device {self.device!r}. Use auto, cpu, cuda or cuda:N.")

    @classmethod
    def of(cls, model: str | os.PathLike[str] | None, **options: Any) -> Self:
        if model is None:
            return cls(**options)
        name = str(model)
        path = hub_folder(name.removeprefix(PREFIX)) if name.startswith(PREFIX) else Path(model).expanduser()
        return cls(path.resolve(), name, **options)

    @property
    def path(self) -> Path:
        return self.location or BUNDLED

    @property
    def is_foreign(self) -> bool:
        """Whether another library trained it: Flair, which saves one file, or transformers."""
        return self.path.is_file() or (self.name.startswith(PREFIX) and not is_own_folder(self.path))

    def fingerprint(self) -> str:
        """A hash that changes when the model is trained again."""
        if not self.is_foreign:
            return sha256(self.path / CONFIG_FILE)
        # Its weights are large, and this is asked for often.
        files = [self.path] if self.path.is_file() else sorted(filter(Path.is_file, self.path.iterdir()))
        stamps = [(file.name, file.stat().st_size, file.stat().st_mtime_ns) for file in files]
        return hashlib.sha256(repr(stamps).encode()).hexdigest()

    def identity(self) -> list[object]:
        """All that a text's scores and spans depend on, apart from the policy."""
        return [self.fingerprint(), self.early_exit, self.panel_size]


def names_a_model(run: str | os.PathLike[str]) -> bool:
    """Whether a run is a model and not a file of predictions. Flair names its files `.pt`, and on the Hub `.bin`."""
    return str(run).startswith(PREFIX) or Path(run).is_dir() or Path(run).suffix in (".pt", ".bin")
