"""A nested tagger as one ONNX graph, which gives each word's columns. The model scores the spans from those."""

from pathlib import Path

from sinai_spans.export.networks import write_one_graph
from sinai_spans.families.loading import open_scorer
from sinai_spans.models.choice import ModelChoice
from sinai_spans.models.config import Config, Export


def export_nested_tagger(source: Path, config: Config, folder: Path) -> Export:
    return write_one_graph(open_scorer(ModelChoice.of(source), config), folder)
