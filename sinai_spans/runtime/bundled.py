"""The model that comes with the package."""

from pathlib import Path

BUNDLED = Path(__file__).with_name("default")


def model_folder(named: Path | None) -> Path:
    return BUNDLED if named is None else named
