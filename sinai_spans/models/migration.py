"""An older `config.json` in today's form. Checkpoints hold the same record, so they come through here too."""

from typing import Any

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
_OLDER_MODERATOR = {"unit": "post", "skip_links": False, "skip_bare_spaces": False, "every_word": False}


def migrate_key(key: str) -> str:
    """Today's name of a setting in a `result.json`, whose tables are flattened into keys with dots."""
    return ".".join(_RENAMED.get(part, part) for part in key.split("."))


def migrate_config(stored: dict[str, Any]) -> dict[str, Any]:
    """Formats 1 and 2 differ from format 3 in the names and the defaults of their settings alone."""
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
