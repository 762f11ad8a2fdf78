"""A rater model as one ONNX graph."""

from pathlib import Path

from sinai_spans.export.networks import write_one_graph
from sinai_spans.families.loading import open_scorer
from sinai_spans.models.choice import ModelChoice
from sinai_spans.models.config import Config, Export


def export_rater_model(source: Path, config: Config, folder: Path) -> Export:
    network = open_scorer(ModelChoice.of(source), config)
    export = write_one_graph(network, folder)
    export.clean_posts = network.clean_posts
    export.most_raters = network.most_raters
    return export
