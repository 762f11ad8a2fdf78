"""An older `config.json` in today's form. Checkpoints hold the same record, so they come through here too."""

from typing import Any

_RENAMED = {
    "styles": "rater_components",
    "moods": "post_components",
    "taught_words": "pseudo_label_words",
    "gate_weight": "post_weight",
    "taught": "pseudo_label",
    "rude_words": "contradicting_words",
    "buried": "in_context",
}
_REMOVED = {"also_without_emoji", "diluting_words", "disguises", "in_context", "length_penalty", "short_subwords"}


def migrate_key(key: str) -> str:
    """Today's name of a setting in a `result.json`, whose tables are flattened into keys with dots."""
    return ".".join(_RENAMED.get(part, part) for part in key.split("."))


def migrate_config(stored: dict[str, Any]) -> dict[str, Any]:
    """Formats 1 and 2 differ from format 3 in their settings alone."""
    settings = _migrate_table(stored["settings"])
    for key in ("members", "sources"):
        if key in settings:
            settings[key] = {name: _migrate_table(table) for name, table in settings[key].items()}
    if settings.get("family") == "moderator":
        settings["unit"] = "post"  # which is what its weights were trained and calibrated on
    return stored | {"settings": settings}


def _migrate_table(table: dict[str, Any]) -> dict[str, Any]:
    renamed = {_RENAMED.get(key, key): value for key, value in table.items()}
    return {key: value for key, value in renamed.items() if key not in _REMOVED}
