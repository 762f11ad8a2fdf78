"""Finding a pretrained encoder, on the Hugging Face Hub or in a folder, and loading its files."""

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from transformers import AutoConfig
from transformers.utils import logging as transformers_logging

from sinai_spans.errors import InputError, first_line, missing_package
from sinai_spans.io.files import sha256
from sinai_spans.models.config import is_own_folder

ENCODER_FOLDER = "encoder"  # in the folder of a fine-tuned model


@dataclass(frozen=True, slots=True)
class Source:
    """Where an encoder is. The revision is a commit on the Hub, or a hash of a folder's files."""

    name: str
    revision: str
    local: bool
    advice: str = ""

    @property
    def label(self) -> str:
        """The name to record, which for a folder leaves out its path."""
        path = Path(self.name)
        return (path.parent if path.name == ENCODER_FOLDER else path).name if self.local else self.name

    def load(self, kind: Any, **options: Any) -> Any:
        try:
            with _quiet_transformers():
                return kind.from_pretrained(self.name, revision=None if self.local else self.revision, **options)
        except ImportError as error:
            raise missing_package(f"The encoder {self.name}", error) from error
        except (AttributeError, TypeError) as error:  # transformers goes on with None for a file that it cannot get
            cause = "some of its files are missing" + ("" if self.local else " from the cache, and cannot be fetched")
            raise InputError(f"Cannot load the encoder {self.name}: {cause}. {self.advice}") from error
        except Exception as error:  # the Hub client, tokenizers and safetensors share no base class
            raise InputError(f"Cannot load the encoder {self.name}: {first_line(error)}. {self.advice}") from error


@contextmanager
def _quiet_transformers() -> Iterator[None]:
    """It warns of each pretraining head that an encoder leaves unused, which here is always meant."""
    verbosity = transformers_logging.get_verbosity()
    transformers_logging.set_verbosity(transformers_logging.ERROR)
    try:
        yield
    finally:
        transformers_logging.set_verbosity(verbosity)


def locate(name: str, setting: str) -> Source:
    """Resolve `FOLDER`, `NAME` or `NAME@REVISION`, the value of `setting`."""
    advice = f"Choose another with --set {setting}=NAME_OR_FOLDER."
    folder = Path(name).expanduser()
    if folder.is_dir():
        return _in_folder(folder, advice)
    repository, _, revision = name.partition("@")
    if folder.is_absolute() or name.startswith(".") or repository.count("/") > 1:
        raise InputError(f"There is no encoder folder {name}. {advice}")
    config = Source(repository, revision or "main", False, advice).load(AutoConfig, trust_remote_code=False)
    return Source(repository, config._commit_hash or revision or "main", False, advice)


def _in_folder(folder: Path, advice: str) -> Source:
    """One of our own model folders stands for the encoder that was fine-tuned in it."""
    if is_own_folder(folder):
        if not (folder / ENCODER_FOLDER).is_dir():
            raise InputError(f"{folder} is a sinai-spans model with no fine-tuned encoder in torch's form. {advice}")
        folder /= ENCODER_FOLDER
    hashes = [sha256(file) for file in sorted(folder.iterdir()) if file.is_file()]
    return Source(str(folder.resolve()), hashlib.sha256("".join(hashes).encode()).hexdigest(), True, advice)
