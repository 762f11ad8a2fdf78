"""`every_swear_word` beside better-profanity, on English posts that the bundled model never learnt from."""

import csv
import random
import re
import time
from collections.abc import Callable, Mapping, Sequence, Sized
from importlib.metadata import version
from pathlib import Path
from typing import Annotated

import typer
from better_profanity import profanity
from held_out import dev_posts

import sinai_spans
from sinai_spans.cli import shell
from sinai_spans.io.files import write_json
from sinai_spans.moderator.train.sources import read_sources
from sinai_spans.training.recipe import load_recipe

RECORD = Path(__file__).with_suffix(".json")
POSTS = 300  # at most, in each set
LONGEST = 60  # words, as better-profanity is slow on long posts
_WORD = re.compile(r"[A-Za-z]+")
Masker = Callable[[str], str]
RudePost = tuple[str, set[str]]  # a text, and the words that should be hidden

app = typer.Typer()


def words_of(text: str) -> set[str]:
    return set(_WORD.findall(text.lower()))


def sample(texts: Sequence[str]) -> list[str]:
    short = sorted({text for text in texts if len(text.split()) <= LONGEST})
    return random.Random(0).sample(short, min(POSTS, len(short)))


def with_several(rude_words: dict[str, set[str]]) -> list[RudePost]:
    return [(text, rude_words[text]) for text in sample([text for text, words in rude_words.items() if len(words) > 1])]


def read_sets(data: Path) -> tuple[dict[str, list[RudePost]], dict[str, list[str]]]:
    """The rude words are named by raters or by a third party's list, and so by neither tool."""
    settings, dev = load_recipe("default").settings, dev_posts(data)
    chosen = {name: settings.sources[name] for name in ("civil", "wikipedia", "hate", "everyday")}
    sources = read_sources(data, settings.model_copy(update={"sources": chosen}), dev)
    with (data / "moderation/word_lists.csv").open(encoding="utf-8") as file:
        listed = {row["text"] for row in csv.DictReader(file) if row["language"] == "en"}
    unseen = {name: source.held_out + source.calibration for name, source in sources.items()}
    toxic = [post.text for name in ("wikipedia", "hate") for post in unseen[name] if post.toxic]
    marked = {post.text: {post.text[start:end].lower() for start, end, _ in post.spans} for post in dev}
    rude = {
        "listed": with_several({text: words_of(text) & listed for text in toxic}),
        "marked": with_several({text: spans & words_of(text) for text, spans in marked.items()}),
    }
    clean = {
        name: sample([post.text for post in sources[name].held_out if not post.toxic]) for name in ("civil", "everyday")
    }
    return rude, clean


def sizes(*groups: Mapping[str, Sized]) -> dict[str, int]:
    return {name: len(posts) for group in groups for name, posts in group.items()}


def measure(mask: Masker, rude: dict[str, list[RudePost]], clean: dict[str, list[str]]) -> dict[str, float]:
    """A post leaks if one of its rude words can still be read. A clean one that is changed is a false alarm."""
    start = time.process_time()
    leaks = {name: sum(bool(words & words_of(mask(text))) for text, words in posts) for name, posts in rude.items()}
    alarms = {name: sum(words_of(mask(text)) != words_of(text) for text in texts) for name, texts in clean.items()}
    posts = sum(sizes(rude, clean).values())
    return {**leaks, **alarms, "ms_per_post": round((time.process_time() - start) / posts * 1000, 1)}


@app.command()
def main(
    data: Annotated[Path, typer.Argument(help="The folder that the default recipe trains on.")],
    output: Path = RECORD,
) -> None:
    rude, clean = read_sets(data)
    plain = sinai_spans.load(threads=1)
    maskers: dict[str, Masker] = {
        "The bundled model": plain.mask,
        "With `every_swear_word`": plain.with_policy(sinai_spans.Policy(every_swear_word=True)).mask,
        f"better-profanity {version('better-profanity')}": profanity.censor,
    }
    record = {
        "posts": sizes(rude, clean),
        "tools": {name: measure(mask, rude, clean) for name, mask in maskers.items()},
    }
    write_json(output, record)
    print(record)


if __name__ == "__main__":
    shell.run(app)
