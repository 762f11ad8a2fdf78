"""Detoxify's English model on the samples of posts on which `moderator.py` also measures the bundled one."""

from pathlib import Path

import held_out
import transformers

from sinai_spans.cli import shell
from sinai_spans.metrics import auc

app = shell.new_app("")


@app.command()
def main(data: Path) -> None:
    """DATA holds unseen/. A post is read whole, up to the model's 512 sub-words, as Detoxify reads it."""
    pipeline = transformers.pipeline("text-classification", "unitary/toxic-bert", top_k=None, truncation=True)
    figures = {}
    for name, posts in held_out.unseen_sets(data).items():
        if name.startswith("en_"):
            sample = sorted(posts[: held_out.RIVAL_POSTS], key=lambda post: len(post.text))
            by_class: dict[bool, list[float]] = {True: [], False: []}
            for post, scores in zip(sample, pipeline([post.text for post in sample], batch_size=8), strict=True):
                by_class[post.toxic] += [score["score"] for score in scores if score["label"] == "toxic"]
            figures[name] = auc(by_class[True], by_class[False])
    shell.print_json(figures)


if __name__ == "__main__":
    shell.run(app)
