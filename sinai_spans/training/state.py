"""A run's place in its training. It is stored in a checkpoint's header, and read without torch."""

import json
from pathlib import Path

from pydantic import BaseModel
from safetensors import SafetensorError, safe_open

from sinai_spans.errors import InputError
from sinai_spans.families.table import StoredConfig
from sinai_spans.models.config import Epoch, check_version

FORMAT_VERSION = 3
STATE_FILE = "state.safetensors"


class State(BaseModel):
    format_version: int = FORMAT_VERSION
    config: StoredConfig
    history: list[Epoch] = []
    best_epoch: int = 0
    batches_done: int = 0  # this and the two below are of the epoch under way
    loss_sum: float = 0.0
    seconds: float = 0.0


def read_state(folder: Path) -> State | None:
    path = folder / STATE_FILE
    if not path.exists():
        return None
    try:
        with safe_open(path, "numpy") as file:
            stored = json.loads(file.metadata()["state"])
        check_version(stored, FORMAT_VERSION, path)
        return State.model_validate(stored)
    except InputError:
        raise
    except (SafetensorError, KeyError, TypeError, ValueError) as error:
        raise InputError(f"The checkpoint {path} is damaged. Restore it, or train into a new folder.") from error
