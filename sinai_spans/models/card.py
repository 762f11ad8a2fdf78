"""The model card that each saved model carries."""

from sinai_spans.corpus.fetch import CREDIT, TASK_FILES
from sinai_spans.corpus.held_out import is_fixed_dev
from sinai_spans.models.config import Adaptation, Config, Distance
from sinai_spans.models.settings import METRIC_NAMES

BASE_CARD = "BASE_MODEL.md"
ADAPTED = (
    "This folder holds none of the site's posts. It does hold weights for hashed fragments of their words, and hashes "
    "of the sentences that were corrected, so someone who has it can test whether a word or sentence was in use there. "
    f"`{BASE_CARD}` is the card of the model before adaptation, with its credits."
)


def model_card(config: Config) -> str:
    outcome, labels = config.outcome, getattr(config.settings, "labels", ())
    purpose = "It marks spans under the labels below" if labels else "It marks the toxic characters of a comment"
    lines = [
        f"# {config.recipe}",
        "",
        f"A sinai-spans model of the {config.settings.family} family. {purpose}:",
        "",
        '    sinai-spans detect --model THIS_FOLDER "Some text."',
        "",
        "## Training",
        "",
        *(f"- Trained on `{file.name}` ({file.posts:,} posts)." for file in config.train),
        *(f"- Built on `{origin.name}`, revision `{origin.revision}`." for origin in config.origins.values()),
    ]
    if config.started_from:
        lines.append(f"- Training started from the model `{config.started_from.name}`.")
    if labels:
        lines.append(f"- Labels: {', '.join(f'`{label}`' for label in labels)}.")
    if outcome.history:
        lines.append(f"- The weights are those of epoch {outcome.best_epoch} of {len(outcome.history)}.")
    if config.dev and outcome.dev_f1 is not None:
        metric = METRIC_NAMES[config.settings.dev_metric]
        named = "Character F1" if config.settings.dev_metric == "f1" else metric[0].upper() + metric[1:]
        lines.append(f"- {named} on `{config.dev.name}`: {outcome.dev_f1:.4f}. This is a dev figure.")
    if is_fixed_dev(config.dev) or {file.sha256 for file in config.train} & set(TASK_FILES.values()):
        lines.append(f"- Data: {CREDIT}")
    if config.export:
        lines += ["", "## Export", "", "The weights are int8, for onnxruntime."]
        lines += [describe_distance(config.export.distance)] if config.export.distance else []
    if config.adaptations:
        lines += ["", "## Adaptation to a site", "", *map(_describe_adaptation, config.adaptations), "", ADAPTED]
    lines += [
        "",
        "`config.json` holds every setting, the seed and the hashes of the data.",
        "",
        "## Limits",
        "",
        "It reads one post with no context, and knows only the language and kind of text that it was trained on. If",
        "nearly all of its training posts had a span, it marks words in many clean ones too. Its scores are advice to",
        "a person.",
    ]
    return "\n".join(lines) + "\n"


def _describe_adaptation(adaptation: Adaptation) -> str:
    data, before, after = adaptation.data, adaptation.before, adaptation.after
    return (
        f"- Adapted to `{data.name}` ({data.posts:,} posts, {adaptation.toxic_posts:,} of them toxic). "
        f"AUC went from {before.auc:.3f} to a cross-validated {after.auc:.3f}, and the threshold is {after.threshold}."
    )


def describe_distance(distance: Distance) -> str:
    return (
        f"On {distance.posts:,} posts of {distance.source}, {distance.same_spans:.1%} have the original's spans, "
        f"and F1 against the original is {distance.f1:.4f}. A word's probability moves by {distance.mean_change:.4f} "
        f"on average and {distance.largest_change:.3f} at most."
    )
