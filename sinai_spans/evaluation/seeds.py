"""The folder that `train --seeds` writes, scored as the mean and spread of its models."""

from collections.abc import Mapping
from pathlib import Path
from statistics import fmean, stdev

from sinai_spans.errors import InputError
from sinai_spans.evaluation.span_results import Results
from sinai_spans.io.files import read_json
from sinai_spans.models.config import CONFIG_FILE, SEED_FOLDERS

SEEDS_FILE = "seeds.json"


def seed_folders(folder: Path) -> dict[str, Path]:
    """Find each seed's model in a folder of `train --seeds`. Any other path has none.

    Raises:
        InputError: A seed's model is missing, or there is only one. A mean over the others could flatter.
    """
    if (folder / CONFIG_FILE).exists():
        return {}
    seeds = {path.name.removeprefix("seed-") for path in folder.glob(SEED_FOLDERS) if path.is_dir()}
    if (folder / SEEDS_FILE).is_file():
        record = read_json(folder / SEEDS_FILE)
        seeds.update(record.get("dev_f1", ()) if isinstance(record, dict) else ())
    folders = {seed: folder / f"seed-{seed}" for seed in sorted(filter(str.isdecimal, seeds), key=int)}
    for seed, path in folders.items():
        if not path.is_dir():
            raise InputError(f"{folder} was trained with the seed {seed}, but {path.name} is missing. Restore it.")
        if len(folders) == 1:
            raise InputError(f"{folder} holds only one seed. Finish the training with --resume, or name {path}.")
    return folders


def over_seeds(results_by_seed: Mapping[str, Results]) -> Results:
    """Give each figure's mean under its usual key, with its sample `standard_deviation` and the `seeds`' own results.

    A figure that any seed lacks, such as the precision of one that flags nothing, is None.
    """
    runs = list(results_by_seed.values())
    means = {}
    deviations = {}
    for name in runs[0]:
        if name.endswith(("f1", "precision", "recall", "auc", "false_alarms")):
            figures = [results[name] for results in runs]
            means[name] = None if None in figures else fmean(figures)
            deviations[name] = None if None in figures else stdev(figures)
    return {**means, "posts": runs[0]["posts"], "standard_deviation": deviations, "seeds": dict(results_by_seed)}
