"""Compare designs of the moderator, each trained on a tenth of the data and measured on held-out posts.

    python benchmarks/moderator_design.py DATA DEV START [DESIGN]...

START is the model that the recipe `default` starts from. Each design's figures are added to `moderator_design.json`.
"""

import json
import random
import sys
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np

from sinai_spans.corpus.reading import read_posts
from sinai_spans.metrics import auc
from sinai_spans.models.config import Config
from sinai_spans.moderator.sentences import friendly_phrases
from sinai_spans.moderator.train.calibrate import score_posts
from sinai_spans.moderator.train.fit import pseudo_label, shrink_encoder
from sinai_spans.moderator.train.network import ModeratorNetwork
from sinai_spans.moderator.train.sources import Source, read_sources
from sinai_spans.spans import JudgedPost, Post
from sinai_spans.training.loop import Loop
from sinai_spans.training.recipe import load_recipe
from sinai_spans.training.resume import Start, State

RECORD = Path(__file__).with_suffix(".json")
LESSONS = Path(__file__).with_name("lessons") / "raters-best.json"
DESIGNS = {
    "whole posts": {"unit": "post", "max_subwords": "256"},
    "sentences": {},
}
UNSEEN = ("ro_comments", "el_tweets", "vihos", "ru_social", "reddit")  # sources that no design is trained on
WRITTEN = ("sentences", "patterns", "templates")
POSTS_OF_A_SOURCE = 250


def logits_of(network: ModeratorNetwork, posts: list[JudgedPost]) -> tuple[np.ndarray, np.ndarray]:
    """Of the toxic posts, and of the others."""
    scored = score_posts(network, posts)
    logits = scored.post_logits(scored.logits[-1])
    return logits[scored.toxic], logits[~scored.toxic]


def figures(network: ModeratorNetwork, sources: dict[str, Source]) -> dict[str, float]:
    toxic, clean = logits_of(network, sources["civil"].held_out)
    threshold = np.quantile(clean, 1 - network.settings.false_alarms)
    aucs: dict[str, list[float]] = {"news": [auc(toxic, clean)], "english": [], "other_languages": [], "unseen": []}
    for name, source in sources.items():
        posts = (source.held_out + source.calibration)[:POSTS_OF_A_SOURCE]
        if name not in (*WRITTEN, "civil", "openai") and len({post.toxic for post in posts}) == 2:
            group = "unseen" if name in UNSEEN else "english" if posts[0].language == "en" else "other_languages"
            aucs[group].append(auc(*logits_of(network, posts)))
    written = sources["sentences"].held_out
    aucs["written"] = [auc(*logits_of(network, written))]

    hateful = [post for post in written if post.language == "en" and post.kinds["identity_attack"]]
    found = logits_of(network, hateful)[0] >= threshold
    record = {f"{group}_auc": float(np.mean(values)) for group, values in aucs.items()}
    record["hateful_found"] = found.mean()
    for name, joint in (("beside_friendly", ". "), ("in_a_run_on", " ")):
        chance = random.Random(0)
        padded = [replace(post, text=chance.choice(friendly_phrases()["en"]) + joint + post.text) for post in hateful]
        record[name] = (logits_of(network, padded)[0] >= threshold)[found].mean()
    return {name: round(float(value), 4) for name, value in record.items()}


def run(design: str, data: Path, dev: list[Post], start: Start, scratch: Path) -> dict[str, float]:
    values = DESIGNS[design] | {"data_share": "0.1", "teacher": str(LESSONS)}
    settings = load_recipe("default", [f"{key}={value}" for key, value in values.items()]).settings
    sources = read_sources(data, settings, dev)
    judged = [post for name, source in sources.items() if name not in UNSEEN for post in source.train]
    posts, _ = pseudo_label(judged, settings, scratch)
    network = ModeratorNetwork.start_from(settings, start.choice, start.config)
    shrink_encoder(network, [post.text for post in posts])
    config = Config(recipe="default", settings=settings, origins={}, train=[], dev=None)
    Loop(network, settings, posts, scratch).run(State(config=config), lambda: None)
    return figures(network, sources) | {"posts": len(posts)}


def main(data: str, dev: str, start: str, *designs: str) -> None:
    for design in designs or DESIGNS:
        with tempfile.TemporaryDirectory() as scratch:
            folder = Path(scratch) / "checkpoint"
            folder.mkdir()
            found = run(design, Path(data), read_posts(Path(dev)), Start.open(start, folder), folder)
        record = json.loads(RECORD.read_text()) if RECORD.exists() else {}
        RECORD.write_text(json.dumps(record | {design: found}, indent=1) + "\n")


if __name__ == "__main__":
    main(*sys.argv[1:])
