"""The file that holds an adapter."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from safetensors.numpy import load_file, save_file

from sinai_spans.families.moderator.adaptation.adapter import Adapter, Guard, Head
from sinai_spans.families.moderator.adaptation.terms import BUCKETS
from sinai_spans.models.config import Adaptation

Arrays = dict[str, NDArray[Any]]
NEVER = -100.0  # the intercept of a line that gives no probability at all


def adapter_file(index: int) -> str:
    return f"adaptation-{index}.safetensors"


def write_adapter(adapter: Adapter, path: Path) -> None:
    """Most buckets are empty, so only the others are stored. Sorted keys say nothing of the order of the posts."""
    slang = dict(sorted(adapter.slang.items()))
    corrections = dict(sorted(adapter.corrections.items()))
    arrays: Arrays = {
        "guard": np.array(adapter.guard),
        "slang.keys": np.array(list(slang), np.uint32),
        "slang.scores": np.array(list(slang.values()), np.float64),
        "corrections.keys": np.array(list(corrections), np.uint64),
        "corrections.toxic": np.array(list(corrections.values()), bool),
    }
    for index, head in enumerate([adapter.toxic, adapter.similarity, *adapter.labels.values()]):
        buckets = np.flatnonzero(head.ngrams).astype(np.uint32)
        arrays[f"head{index}.lines"] = head.lines
        arrays[f"head{index}.buckets"] = buckets
        arrays[f"head{index}.ngrams"] = head.ngrams[buckets]
    save_file(arrays, path)


def read_adapters(folder: Path, records: Sequence[Adaptation]) -> list[Adapter]:
    """`records` are the entries in the folder's `config.json`, with each file's version and the names of its labels."""
    return [_read_adapter(folder / adapter_file(index), record) for index, record in enumerate(records)]


def _read_adapter(path: Path, record: Adaptation) -> Adapter:
    arrays = load_file(path)
    if record.format_version == 1:
        arrays = _migrate(arrays)
    return Adapter(
        toxic=_head(arrays, 0),
        similarity=_head(arrays, 1),
        labels={label: _head(arrays, index) for index, label in enumerate(record.labels, 2)},
        guard=Guard(*arrays["guard"].tolist()),
        slang=dict(zip(arrays["slang.keys"].tolist(), arrays["slang.scores"].tolist(), strict=True)),
        corrections=dict(zip(arrays["corrections.keys"].tolist(), arrays["corrections.toxic"].tolist(), strict=True)),
    )


def _head(arrays: Arrays, index: int) -> Head:
    ngrams = np.zeros(BUCKETS, np.float32)
    ngrams[arrays[f"head{index}.buckets"]] = arrays[f"head{index}.ngrams"]
    return Head(arrays[f"head{index}.lines"], ngrams)


def _migrate(arrays: Arrays) -> Arrays:
    """Format 1 had no corrections, cleared a passage from a similarity of 0, and had labels at the last stage alone."""
    migrated = arrays | {"corrections.keys": np.zeros(0), "corrections.toxic": np.zeros(0)}
    migrated["guard"] = np.append(arrays["bars"], 0.0)
    for name, lines in arrays.items():
        if name.endswith(".lines"):
            migrated[name] = np.zeros_like(arrays["head0.lines"])
            migrated[name][:, 1] = NEVER
            migrated[name][-len(lines) :] = lines
    return migrated
