"""The credits keep up with the bundled model."""

import re
from pathlib import Path

from sinai_spans.families.loading import read_config
from sinai_spans.models.choice import BUNDLED

NOTICE = (Path(__file__).resolve().parents[1] / "NOTICE").read_text(encoding="utf-8")


def test_every_source_of_the_bundled_model_is_credited():
    settings, credited = read_config(BUNDLED).settings, set(re.findall(r"\[(\w+)\]", NOTICE))
    paths = [Path(source.path) for source in settings.sources.values() if not source.path.startswith("builtin:")]
    assert paths
    assert [path for path in paths if not {path.stem, path.parent.name} & credited] == []
    assert settings.encoder in NOTICE
