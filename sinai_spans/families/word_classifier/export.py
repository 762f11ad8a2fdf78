"""A word classifier as one ONNX graph."""

from pathlib import Path

from sinai_spans.export.networks import write_one_graph
from sinai_spans.families.loading import open_scorer
from sinai_spans.models.choice import ModelChoice
from sinai_spans.models.config import Config, Export


def export_word_classifier(source: Path, config: Config, folder: Path) -> Export:
    return write_one_graph(open_scorer(ModelChoice.of(source), config), folder)
