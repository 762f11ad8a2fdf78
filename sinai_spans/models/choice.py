"""Which model to open and how to run it: the bundled one, a path, or `hf:NAME_OR_DIR` in the Hugging Face Hub's
form.
"""

import hashlib
import os
import re
from dataclasses import dataclass
from functools import partial, partialmethod
from pathlib import Path
from typing import Any, Literal, Self, get_args

from sinai_spans.errors import InputError, first_line, require_training_extra
from sinai_spans.io.files import read_json, sha256
from sinai_spans.models.config import CHECKPOINT_FOLDER, CONFIG_FILE, SCALARS_FOLDER, best_so_far, is_own_folder
from sinai_spans.models.settings import DEVICE_PATTERN, MAX_PANEL_SIZE

EarlyExit = Literal["off", "safe", "fast"]

PREFIX = "hf:"
# A repository often holds its weights in several forms, and earlier checkpoints in folders.
TOKENIZER_AND_CONFIG = ["*.json", "*.txt", "*.model", "*.codes"]
UNNEEDED = [f"*{CHECKPOINT_FOLDER}/*", f"*{SCALARS_FOLDER}/*"]

BUNDLED = Path(__file__).parents[1] / "runtime" / "default"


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
    flair_tagger: Any = None  # one that is in memory, in place of a location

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
    def of(cls, model: object, **options: Any) -> Self:
        """The choice of a path, a Flair tagger or, for None, the bundled model. One that is made already stands."""
        if isinstance(model, cls):
            return model
        if model is None:
            return cls(**options)
        if is_flair_tagger(model):
            return cls(name=f"Flair's {type(model).__name__}", flair_tagger=model, **options)
        if not isinstance(model, str | os.PathLike):
            raise InputError(f"A {type(model).__name__} is not a model. Give a model's path, or a Flair tagger.")
        name = os.fspath(model)
        path = hub_folder(name.removeprefix(PREFIX)) if name.startswith(PREFIX) else Path(model).expanduser()
        return cls(best_so_far(path).resolve(), name, **options)

    @property
    def path(self) -> Path:
        return self.location or BUNDLED

    def __fspath__(self) -> str:
        """A command gives its choice to the public functions, where a user would give a path."""
        return str(self.path)

    @property
    def is_flair(self) -> bool:
        """Whether it is a Flair tagger, in memory or in the one file that Flair saves."""
        return self.flair_tagger is not None or self.path.is_file()

    @property
    def is_foreign(self) -> bool:
        """Whether another library trained it: Flair or transformers."""
        return self.is_flair or (self.name.startswith(PREFIX) and not is_own_folder(self.path))

    def require_trust(self, cause: str) -> None:
        """Raise an InputError that begins with `cause`, unless the user has allowed pickles."""
        if not self.trust_pickle:
            raise InputError(
                f"{cause}, and opening one runs any code in it. If you trust it, add --trust-pickle "
                "(trust_pickle=True in Python)."
            )

    def fingerprint(self) -> str:
        """A hash that changes when the model is trained again."""
        if self.flair_tagger is not None:
            return str(id(self.flair_tagger))
        if not self.is_foreign:
            return sha256(self.path / CONFIG_FILE)
        # Its weights are large, and this is asked for often.
        files = [self.path] if self.path.is_file() else sorted(filter(Path.is_file, self.path.iterdir()))
        stamps = [(file.name, file.stat().st_size, file.stat().st_mtime_ns) for file in files]
        return hashlib.sha256(repr(stamps).encode()).hexdigest()

    def identity(self) -> list[object]:
        """All that a text's scores and spans depend on, apart from the policy."""
        return [self.fingerprint(), self.early_exit, self.panel_size]


def is_flair_tagger(value: object) -> bool:
    """Whether this is one of Flair's models. Asking does not import Flair."""
    return hasattr(value, "label_dictionary") and hasattr(value, "predict")


def names_a_model(run: str | os.PathLike[str]) -> bool:
    """Whether a run is a model and not a file of predictions. Flair names its files `.pt`, and on the Hub `.bin`."""
    return str(run).startswith(PREFIX) or Path(run).is_dir() or Path(run).suffix in (".pt", ".bin")


def hub_folder(name: str) -> Path:
    """The folder that `name` is; or else the download of `NAME` or `NAME@REVISION`, which is cached for use offline."""
    folder = Path(name).expanduser()
    if name and folder.is_dir():
        return folder
    repository, _, revision = name.partition("@")
    if not repository or folder.is_absolute() or name.startswith((".", "~")) or repository.count("/") > 1:
        raise InputError(f"There is no model folder {name!r}. After {PREFIX} comes a folder, or a name on the Hub.")
    try:
        return _download(repository, revision or None)
    except InputError:
        raise
    except Exception as error:  # the Hub's client and requests share no base class
        raise InputError(
            f"{name} is not a folder, and cannot be fetched from the Hugging Face Hub: {first_line(error)}."
        ) from error


def _download(repository: str, revision: str | None) -> Path:
    from huggingface_hub import hf_hub_download, snapshot_download, utils

    class LateBar(utils.tqdm):  # type: ignore[name-defined]
        """A model that is in the cache shows no bar."""

        __init__ = partialmethod(utils.tqdm.__init__, delay=2)  # type: ignore[attr-defined]

    download = partial(snapshot_download, repository, revision=revision, tqdm_class=LateBar)
    folder = Path(hf_hub_download(repository, CONFIG_FILE, revision=revision)).parent
    # The config says which packages the model needs, so a missing one is named before the weights are downloaded.
    if is_own_folder(folder):
        stored = read_json(folder / CONFIG_FILE)
        if not stored.get("export") and stored["settings"]["family"] != "lexicon":
            require_training_extra("A model that is not exported", "torch", "transformers")
        return Path(download(ignore_patterns=UNNEEDED))
    require_training_extra("A Hugging Face token classifier", "torch", "transformers")
    for weights in ("*.safetensors", "pytorch_model*.bin"):
        folder = Path(download(allow_patterns=[*TOKENIZER_AND_CONFIG, weights], ignore_patterns="*/*"))
        if any(folder.glob(weights)):
            break
    return folder
