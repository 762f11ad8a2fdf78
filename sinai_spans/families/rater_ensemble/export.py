"""An ensemble is exported member by member."""

from pathlib import Path

from sinai_spans.families.exporting import export_folder
from sinai_spans.families.loading import read_config
from sinai_spans.models.config import MEMBERS_FOLDER, Config, Export


def export_members(source: Path, config: Config, folder: Path) -> Export:
    for name in config.settings.members:
        member = source / MEMBERS_FOLDER / name
        export_folder(member, read_config(member), folder / MEMBERS_FOLDER / name)
    return Export()
