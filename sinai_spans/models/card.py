"""The model card that each saved model carries."""

from pathlib import Path

from jinja2 import StrictUndefined, Template

from sinai_spans.corpus.fetch import CREDIT, TASK_FILES
from sinai_spans.corpus.held_out import DEV_FILE
from sinai_spans.models.config import Config, Distance

BASE_CARD = "BASE_MODEL.md"
TEMPLATE = Path(__file__).with_name("card.jinja")


def model_card(config: Config) -> str:
    """The text of a model's `README.md`."""
    trained_on_task = any(file.sha256 in TASK_FILES.values() for file in config.train)
    chosen_on_task = config.dev is not None and config.dev.name == DEV_FILE
    source = TEMPLATE.read_text(encoding="utf-8")
    template: Template = Template(source, trim_blocks=True, keep_trailing_newline=True, undefined=StrictUndefined)
    return template.render(
        config=config,
        labels=getattr(config.settings, "labels", ()),
        credit=CREDIT if trained_on_task or chosen_on_task else "",
        base_card=BASE_CARD,
        describe_distance=describe_distance,
    )


def describe_distance(distance: Distance) -> str:
    return (
        f"On {distance.posts:,} posts of {distance.source}, {distance.same_spans:.1%} have the original's spans, "
        f"and F1 against the original is {distance.f1:.4f}. A word's probability moves by {distance.mean_change:.4f} "
        f"on average and {distance.largest_change:.3f} at most."
    )
