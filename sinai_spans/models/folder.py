"""Finishing a model's folder with its card. `config.json` is written last, so a folder that has one is whole."""

from pathlib import Path

from jinja2 import StrictUndefined, Template

from sinai_spans.corpus.objects import label_type_for
from sinai_spans.corpus.task import CREDIT, DEV_FILE, TASK_FILES
from sinai_spans.io.files import flush, sha256, write_json, write_text
from sinai_spans.models.config import CONFIG_FILE, FORMAT_VERSION, Config, Distance, model_files
from sinai_spans.spans import DEFAULT_LABEL

BASE_CARD = "BASE_MODEL.md"
TEMPLATE = Path(__file__).with_name("card.jinja")


def finish_folder(folder: Path, config: Config) -> None:
    """Make a model of a folder that holds its weights, by writing its card and its `config` with each file's hash."""
    write_text(folder / "README.md", model_card(config))
    mode = (folder / "README.md").stat().st_mode
    config.weights = {}
    for name in model_files(folder):
        (folder / name).chmod(mode)  # safetensors writes files that only their owner can read
        flush(folder / name)
        config.weights[name] = sha256(folder / name)
    write_json(folder / CONFIG_FILE, config.model_dump() | {"format_version": FORMAT_VERSION})


def model_card(config: Config) -> str:
    """The text of a model's `README.md`."""
    trained_on_task = any(file.sha256 in TASK_FILES.values() for file in config.train)
    chosen_on_task = config.dev is not None and config.dev.name == DEV_FILE
    labels = getattr(config.settings, "labels", ())
    source = TEMPLATE.read_text(encoding="utf-8")
    template: Template = Template(source, trim_blocks=True, keep_trailing_newline=True, undefined=StrictUndefined)
    return template.render(
        config=config,
        labels=labels,
        is_about_abuse=not labels or label_type_for(labels) == DEFAULT_LABEL,
        credit=CREDIT if trained_on_task or chosen_on_task else "",
        base_card=BASE_CARD,
        describe_distance=describe_distance,
    )


def describe_distance(distance: Distance) -> str:
    """In sentences, how far a copy's answers are from the original's."""
    sentences = []
    if distance.spans is not None:
        sentences.append(
            f"On {distance.posts:,} posts of {distance.source}, the original marks {distance.spans:,} span(s). "
            f"The copy has {distance.kept_spans:,} of them exactly, and {distance.added_spans:,} other(s)."
        )
        if distance.span_f1 is None:
            sentences.append("That is too few to tell what it loses. Export again with --input and posts like yours.")
        else:
            sentences.append(f"That is an exact-span F1 of {distance.span_f1:.4f} against the original.")
    if distance.mean_change is not None:
        sentences.append(
            f"A word's probability moves by {distance.mean_change:.4f} on average "
            f"and {distance.largest_change:.3f} at most."
        )
    return " ".join(sentences)
