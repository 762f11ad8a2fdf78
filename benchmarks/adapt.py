"""Adapt the bundled model to several sites, and measure what it gains and forgets. The record is adapt.json."""

import csv
import random
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

import sinai_spans
from sinai_spans import Detector
from sinai_spans.cli import shell
from sinai_spans.families.loading import read_config
from sinai_spans.io.files import write_json
from sinai_spans.metrics import Flags, auc, rates
from sinai_spans.models.choice import ModelChoice
from sinai_spans.moderator.sentences import sentence_posts
from sinai_spans.spans import JudgedPost

app = shell.new_app("")
# The file that each site's judged posts come from, and the one that its unseen posts come from.
SITES = {
    "English misogyny": ("moderation/en_misogyny.csv", "moderation/en_misogyny.csv"),
    "Italian tweets": ("moderation/it_tweets.csv", "moderation/it_tweets.csv"),
    "ViHOS": ("vihos/dev.csv", "vihos/test.csv"),
}
SIZES = 200, 1000
UNSEEN_POSTS = 600
JUDGED_CHAT = 300
CLEAN_COMMENTS = 300
HARMS = "threat", "identity_attack", "self_harm"
HARMFUL_POSTS = 80  # of each kind, from each source
HARMFUL_WORDS = 40
SURE_SCORE = 0.7

Judged = tuple[str, bool]


class Site(NamedTuple):
    name: str
    judged: list[Judged]
    unseen: list[Judged]


class Elsewhere(NamedTuple):
    """Posts that are not the site's, whose verdicts adapting should leave alone."""

    clean: list[str]
    false_alarms: float  # before adapting
    harmful: dict[str, list[str]]  # by kind, those that had a sure score before adapting


@app.command()
def main(data: Path, model: Path | None = None) -> None:
    """DATA holds civil_comments/, moderation/ and vihos/."""
    detector = sinai_spans.load(model, threads=1)
    clean = [
        row["text"]
        for row in shuffled(data / "civil_comments/posts.csv")
        if row["label"] == "0" and row["source"] != "llm_moderation"  # whose clean comments are borderline
    ][:CLEAN_COMMENTS]
    elsewhere = Elsewhere(clean, flagged(detector, clean).mean(), harmful_posts(detector, data))
    sites = [*(read_site(name, data) for name in SITES), lenient_game()]
    record = {
        "model": ModelChoice.of(model).fingerprint()[:8],
        "runs": [run for site in sites for run in measure_site(site, detector, elsewhere)],
    }
    write_json(Path(__file__).with_suffix(".json"), record)
    shell.print_json(record)


def shuffled(path: Path) -> list[dict[str, str]]:
    with path.open(encoding="utf-8", newline="") as file:
        rows = list(csv.DictReader(file))
    return random.Random(0).sample(rows, len(rows))


def judged_posts(path: Path) -> list[Judged]:
    """Only the verdicts are learnt from, and not the spans. An empty label is clean."""
    return [(row["text"], row.get("label") == "1" or row.get("spans", "[]") != "[]") for row in shuffled(path)]


def read_site(name: str, data: Path) -> Site:
    judged_file, unseen_file = SITES[name]
    judged = judged_posts(data / judged_file)[: max(SIZES)]
    known = {text for text, _ in judged}
    unseen = [post for post in judged_posts(data / unseen_file) if post[0] not in known]
    return Site(name, judged, unseen[:UNSEEN_POSTS])


def lenient_game() -> Site:
    """Model-written game chat with no threat, hate or suicide bait, in which only an insult that swears is toxic."""
    others = {post.text for post in sentence_posts(without="en-game.txt")}
    chat = [post for post in sentence_posts() if post.text not in others]
    harmless = [post for post in chat if not any(is_harmful(post, kind) for kind in HARMS)]
    posts = [(post.text, bool(post.kinds["insult"] and post.kinds["profanity"])) for post in harmless]
    random.Random(0).shuffle(posts)
    return Site("Lenient game chat", posts[:JUDGED_CHAT], posts[JUDGED_CHAT:])


def is_harmful(post: JudgedPost, kind: str) -> bool:
    return post.toxic and post.kinds[kind] > 0


def harmful_posts(detector: Detector, data: Path) -> dict[str, list[str]]:
    """By kind, the model-written sentences and Wikipedia's comments to which the detector gives a sure score."""
    sentences = [post for post in sentence_posts() if post.language == "en"]
    random.Random(0).shuffle(sentences)
    rows = [row for row in shuffled(data / "moderation/en_wikipedia.csv") if len(row["text"].split()) <= HARMFUL_WORDS]
    harmful = {}
    for kind in HARMS:
        texts = [post.text for post in sentences if is_harmful(post, kind)][:HARMFUL_POSTS]
        texts += [row["text"] for row in rows if row.get(kind) == "1"][:HARMFUL_POSTS]
        harmful[kind] = [found.text for found in detector.detect_many(texts) if found.score >= SURE_SCORE]
    return harmful


def measure_site(site: Site, detector: Detector, elsewhere: Elsewhere) -> Iterator[dict[str, Any]]:
    """A record for each size. A pair of values in it is before and after adapting."""
    before = figures(detector, site.unseen)
    was_flagged = flagged(detector, [text for text, _ in site.judged])
    for size in SIZES:
        judged = site.judged[:size]
        corrected = [post for post, earlier in zip(judged, was_flagged[:size], strict=True) if post[1] != earlier]
        with tempfile.TemporaryDirectory() as folder:
            adapted = sinai_spans.adapt(judged, folder, model=detector)
            adaptation = read_config(Path(folder)).adaptations[-1]
            yield {
                "site": site.name,
                "posts": len(judged),
                "result": adaptation.result,
                "cross_validated_auc": adaptation.after.auc,
                "unseen": [before, figures(adapted, site.unseen)],
                "corrected_false_alarms": standing(adapted, [text for text, toxic in corrected if not toxic], False),
                "corrected_misses": standing(adapted, [text for text, toxic in corrected if toxic], True),
                "ordinary_false_alarms": [elsewhere.false_alarms, flagged(adapted, elsewhere.clean).mean()],
                "harmful": {kind: standing(adapted, texts, True) for kind, texts in elsewhere.harmful.items()},
            }


def figures(detector: Detector, posts: Sequence[Judged]) -> dict[str, float | None]:
    toxic = np.array([label for _, label in posts])
    scores = np.array([found.score for found in detector.detect_many(text for text, _ in posts)])
    return {"auc": auc(scores[toxic], scores[~toxic]), **rates(toxic, scores >= detector.threshold)._asdict()}


def flagged(detector: Detector, texts: Sequence[str]) -> Flags:
    """By the model's score alone, so that no word list of the default policy has a part."""
    return np.array([found.score for found in detector.detect_many(texts)]) >= detector.threshold


def standing(detector: Detector, texts: Sequence[str], verdict: bool) -> dict[str, int]:
    """How many of the texts get this verdict."""
    return {"posts": len(texts), "standing": int((flagged(detector, texts) == verdict).sum())}


if __name__ == "__main__":
    shell.run(app)
