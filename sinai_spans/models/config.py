"""`config.json`: what a model is, how it was trained, and the hashes of its files.

An older one is migrated to today's form as it is read, and so is the same record in a checkpoint. The hashes are
checked because damaged weights, tokenizers and thresholds often load, and then give wrong scores.
"""

import logging
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BaseModel, Field, model_validator

from sinai_spans.errors import InputError
from sinai_spans.io.files import read_json, sha256
from sinai_spans.text.subwords import Layout

log = logging.getLogger(__name__)

FORMAT_VERSION = 4
ADAPTATION_VERSION = 3
CONFIG_FILE = "config.json"
CHECKPOINT_FOLDER = "checkpoint"
MEMBERS_FOLDER = "members"
SCALARS_FOLDER = "tensorboard"
SEED_FOLDERS = "seed-[0-9]*"  # in the folder that `train --seeds` writes
SEEDS_FILE = "seeds.json"
SettingName = Annotated[str, Field(pattern=r"^[a-z]+(\.[a-z0-9_-]+)*$")]  # which is safe as a folder's name too
AdaptationResult = Literal["helped", "unclear", "did not help"]

_RENAMED = {
    "styles": "rater_components",
    "moods": "post_components",
    "taught_words": "pseudo_label_words",
    "gate_weight": "post_weight",
    "taught": "pseudo_label",
    "rude_words": "contradicting_words",
}
_REMOVED = {
    "also_without_emoji",
    "buried",
    "diluting_words",
    "disguises",
    "in_context",
    "length_penalty",
    "short_subwords",
}
# What an older moderator was trained and calibrated with, wherever its settings do not say.
_OLDER_MODERATOR = {
    "unit": "post",
    "skip_links": False,
    "skip_bare_spaces": False,
    "skip_decoration": False,
    "every_word": False,
    "ngram_weight": 0.0,
}

# The files that a model's answers depend on. Anything else in its folder, such as a card, a log or someone's note,
# may change. An ensemble's members record their own hashes.
_OWN_FILE = re.compile(
    r"[^/]+\.(?:safetensors|onnx)"
    r"|(?:characters|gate|lexicon|tokenizer|transitions|vocabulary)\.json"
    r"|(?:characters|encoder|vectors|(?:embeddings|encoders|flair)\.[^/]+)/[^./][^/]*(?<!\.md)(?<!\.log)"
)


class Origin(BaseModel):
    """Pretrained weights that a model was built on. `stored` says that the model's folder holds them."""

    name: str
    revision: str
    stored: bool


class DataFile(BaseModel):
    name: str
    sha256: str
    posts: int


class Epoch(BaseModel):
    epoch: int
    learning_rate: float  # before any decay inside the epoch
    last_step_rate: float | None = None  # after warm-up and decay
    loss: float  # the mean over batches
    dev_f1: float | None
    seconds: float


class Outcome(BaseModel):
    history: list[Epoch] = []
    best_epoch: int = 0
    dev_f1: float | None = None
    seconds: float = 0.0
    hardware: str = ""
    precision: str = ""


class Distance(BaseModel):
    """Between an exported model's answers and the original's."""

    source: str
    posts: int
    spans: int | None = None  # that the original marks. An older export did not count them.
    kept_spans: int = 0  # those of them that the copy marks exactly
    added_spans: int = 0  # those that only the copy marks
    span_f1: float | None = None  # with the original's spans as gold, if they are enough to tell
    mean_change: float | None = None  # of a word's probability
    largest_change: float | None = None


class Export(BaseModel):
    layout: Layout | None = None  # an ensemble and a BiLSTM-CRF have none of their own
    encoders: dict[SettingName, Layout] = {}  # a BiLSTM-CRF's frozen ones, by their folders
    batched_encoders: list[SettingName] = []  # those of them that are `batched`
    clean_posts: bool = False
    most_raters: int = 1
    batched: bool = False  # whether its scales are fixed, so that windows may share a run
    distance: Distance | None = None


class PostFigures(BaseModel):
    """Of a model on judged posts, at its own threshold. The precision is None if it flags no post."""

    auc: float
    precision: float | None
    recall: float
    false_alarms: float
    threshold: float


class Adaptation(BaseModel):
    """One run of `adapt`. Its weights are in a file of their own, whose format this version is."""

    format_version: int = ADAPTATION_VERSION
    data: DataFile  # whose hash is that of the texts and verdicts
    toxic_posts: int
    labels: list[str]  # those that were learnt
    corrections: int = 0  # the posts on which the moderators' own verdict stands; in format 2, the sentences
    before: PostFigures
    after: PostFigures  # cross-validated
    result: AdaptationResult


class Config(BaseModel):
    format_version: int = FORMAT_VERSION
    recipe: str
    settings: Any  # of its family's class, which `families.loading.StoredConfig` finds
    stated: list[str] = []  # the settings that the user gave, and not a default or a packaged recipe
    started_from: Origin | None = None  # the model of `--from`
    origins: dict[SettingName, Origin]
    train: list[DataFile]
    dev: DataFile | None
    replayed_rates: list[float] | None = None
    outcome: Outcome = Outcome()
    export: Export | None = None
    adaptations: list[Adaptation] = []  # in the order in which they apply
    weights: dict[str, str] = {}  # the SHA-256 of each file, by its path in the folder. Older folders lack some or all.

    @model_validator(mode="before")
    @classmethod
    def _migrate(cls, stored: Any) -> Any:
        is_older = isinstance(stored, dict) and stored.get("format_version") in range(1, FORMAT_VERSION)
        if is_older and isinstance(stored.get("settings"), dict):
            return migrate_config(stored) | {"format_version": FORMAT_VERSION}
        return stored


def check_version(stored: Any, supported: int, path: Path) -> None:
    version = stored.get("format_version") if isinstance(stored, dict) else None
    if not isinstance(version, int) or version < 1:
        raise InputError(f"{path} was not written by sinai-spans: it has no format_version.")
    if version > supported:
        raise InputError(
            f"{path} is in format {version}, and this version reads up to {supported}. Upgrade sinai-spans."
        )


def is_own_folder(folder: Path) -> bool:
    """A Hugging Face model has a `config.json` too, but no format version in it."""
    path = folder / CONFIG_FILE
    if not path.is_file():
        return False
    stored = read_json(path)
    return isinstance(stored, dict) and "format_version" in stored


def best_so_far(folder: Path) -> Path:
    """The folder itself or, if the run in it has not finished, the model of its best epoch so far."""
    saved = [path.parent for path in folder.glob(f"{CHECKPOINT_FOLDER}/epoch-*/{CONFIG_FILE}")]
    if not saved or (folder / CONFIG_FILE).exists():
        return folder
    best = max(saved, key=lambda path: (len(path.name), path.name))
    log.warning("The training in %s has not finished. This is its best model so far, %s.", folder, best.name)
    return best


def migrate_key(key: str) -> str:
    """Today's name of a setting in a `result.json`, whose tables are flattened into keys with dots."""
    return ".".join(_RENAMED.get(part, part) for part in key.split("."))


def migrate_config(stored: dict[str, Any]) -> dict[str, Any]:
    """Formats 1 to 3 differ from format 4 in the names and the defaults of their settings alone."""
    settings = _migrate_table(stored["settings"])
    for key in ("members", "sources"):
        if key in settings:
            settings[key] = {name: _migrate_table(table) for name, table in settings[key].items()}
    if settings.get("family") == "moderator":
        settings = _OLDER_MODERATOR | settings
    return stored | {"settings": settings, "stated": [migrate_key(key) for key in stored.get("stated", [])]}


def _migrate_table(table: dict[str, Any]) -> dict[str, Any]:
    renamed = {_RENAMED.get(key, key): value for key, value in table.items()}
    return {key: value for key, value in renamed.items() if key not in _REMOVED}


def model_files(folder: Path) -> list[str]:
    """List the files that a model's answers may depend on, by their paths inside its folder."""
    names = (path.relative_to(folder).as_posix() for path in sorted(folder.rglob("[!.]*")) if path.is_file())
    return list(filter(_OWN_FILE.fullmatch, names))


def check_weights(folder: Path, hashes: Mapping[str, str]) -> None:
    """Compare a folder's files with the `hashes` that were stored with it. A file that has none is not checked.

    Raises:
        InputError: A file is missing or has changed.
    """
    for name in filter(_OWN_FILE.fullmatch, hashes):
        path = folder / name
        if not path.is_file():
            raise InputError(f"{path} is missing. Copy the whole folder again.")
        if sha256(path) != hashes[name]:
            raise InputError(f"{path} is damaged: it is not the file that was saved. Copy the whole folder again.")
