"""The files that an experiment trains on, chooses on and is scored on."""

from dataclasses import dataclass
from pathlib import Path
from typing import Self

from sinai_spans.corpus.fetch import RATER_FOLDER, TEST, TRAIN, TRIAL
from sinai_spans.errors import InputError

# The corpora of named entities, by their folders, with the suffix of their files. They are scored by exact spans.
ENTITY_CORPORA = {"wnut17": ".conll", "litbank": ".jsonl"}


@dataclass(frozen=True)
class Splits:
    train: Path
    trial: Path
    test: Path

    @classmethod
    def of_task(cls, folder: Path) -> Self:
        missing = [name for name in (TRAIN, TRIAL, TEST) if not (folder / name).is_file()]
        if missing:
            raise InputError(
                f"{folder} lacks {', '.join(missing)}. Run `sinai-spans corpus fetch`, name their folder with --data, "
                "or try --sample."
            )
        return cls(folder / TRAIN, folder / TRIAL, folder / TEST)

    @classmethod
    def of_entities(cls, corpus: str, data: Path) -> Self:
        """The files of one of `ENTITY_CORPORA`, which are in `data` or in a folder of the corpus's name."""
        names = [split + ENTITY_CORPORA[corpus] for split in ("train", "dev", "test")]
        folder = data if (data / names[0]).is_file() else _in_or_beside(data, corpus)
        missing = [name for name in names if not (folder / name).is_file()]
        if missing:
            raise InputError(f"{folder} lacks {', '.join(missing)}. docs/training.md names the files of {corpus}.")
        return cls(*(folder / name for name in names))

    def rater_folder(self) -> Path:
        return _in_or_beside(self.test.resolve().parent, RATER_FOLDER)


def _in_or_beside(data: Path, name: str) -> Path:
    """Another corpus's folder stands among the task's files, or beside their folder."""
    beside = data.resolve().parent / name
    return beside if beside.is_dir() and not (data / name).is_dir() else data / name
