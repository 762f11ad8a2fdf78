"""An ensemble's folder, which holds a model folder for each member."""

from dataclasses import replace

from sinai_spans.errors import InputError
from sinai_spans.families.loading import load_model
from sinai_spans.families.raters.model import Member, RaterModel
from sinai_spans.models.choice import ModelChoice
from sinai_spans.models.config import MEMBERS_FOLDER, Config


def open_ensemble(choice: ModelChoice, config: Config) -> RaterModel:
    members: list[Member] = []
    for name in config.settings.members:
        folder = choice.path / MEMBERS_FOLDER / name
        model = load_model(replace(choice, location=folder, name=str(folder)))
        if not isinstance(model, RaterModel):
            raise InputError(f"{folder} is not a rater model. Copy the whole folder again.")
        members += model.members
    return RaterModel(config.settings, members, choice.panel_size)
