"""The options that several commands take."""

from pathlib import Path
from typing import Annotated

import typer

from sinai_spans.corpus.labelled import Unit
from sinai_spans.errors import InputError, excerpt
from sinai_spans.models.choice import EarlyExit
from sinai_spans.policy import Mode, Policy
from sinai_spans.spans import Markup

Json = Annotated[bool, typer.Option("--json", help="Write one JSON object.")]
Input = Annotated[Path | None, typer.Option("--input", metavar="FILE", help="A file of posts, or - for stdin.")]
Column = Annotated[
    str | None, typer.Option(metavar="NAME", help="The column that holds the text. Default: one with a usual name.")
]
Output = Annotated[Path | None, typer.Option(metavar="FILE", help="Write here, not to stdout.")]
Model = Annotated[
    Path | None,
    typer.Option(
        metavar="DIR", help="A model's folder, hf:NAME_OR_DIR, or a Flair tagger's file. Default: the bundled model."
    ),
]
Device = Annotated[
    str | None,
    typer.Option(metavar="NAME", help="cpu, cuda or cuda:N. Default: the model's setting; if exported, cpu."),
]
ModeOption = Annotated[Mode, typer.Option(help="With a post-level score: leave clean posts alone, or assume toxic.")]
Threshold = Annotated[
    float | None, typer.Option(metavar="X", help="The score that flags a post or, without moderation, a word.")
]
PolicyFile = Annotated[
    Path | None, typer.Option("--policy", metavar="FILE", help="A site's thresholds and word lists, in TOML.")
]
MarkupOption = Annotated[
    Markup | None, typer.Option(help="What the texts are written in. Default: the policy's, or else plain.")
]
PanelSize = Annotated[
    int | None, typer.Option(metavar="N", help="For a rater model: mark what N raters would agree on.")
]
EarlyExitOption = Annotated[EarlyExit, typer.Option(help="off: run a moderator's whole network on every post.")]
Threads = Annotated[int | None, typer.Option(metavar="N", help="Default: one for each core.")]
Overrides = Annotated[
    list[str] | None, typer.Option("--set", metavar="KEY=VALUE", help="Change a setting. Repeat for more.")
]
Cache = Annotated[
    Path, typer.Option(metavar="DIR", envvar="SINAI_SPANS_CACHE", help="Where to keep word vectors and features.")
]
Grid = Annotated[bool, typer.Option("--grid", help="Try the YoungSheldon paper's four rates and keep the best on dev.")]
Seeds = Annotated[
    str | None, typer.Option(metavar="1,2,3", help="Train once with each seed, and report the mean and deviation.")
]
TrustPickle = Annotated[
    bool, typer.Option("--trust-pickle", help="Open a model that Flair saved. That runs any code in the file.")
]
DEFAULT_CACHE = Path("embeddings")

LabelColumn = Annotated[
    str | None, typer.Option(metavar="NAME", help="The column that says whether a post is toxic. Default: label.")
]
InputOffsets = Annotated[
    Unit | None, typer.Option(help="What the offsets of a doccano file count. Default: told from its spans.")
]
DropEmptyRaters = Annotated[
    bool, typer.Option("--drop-empty-raters", help="Leave out a rater who marked nothing where another marked a span.")
]
LabelMap = Annotated[
    list[str] | None,
    typer.Option(metavar="THEIRS=OURS", help="Rename a label of the corpus, or drop it with =O. Repeat for more."),
]
TagColumn = Annotated[
    int | None,
    typer.Option(metavar="N", min=1, help="The column of tags, from 1, where a column file has several."),
]


def choose_policy(
    file: Path | None, markup: Markup | None, mode: Mode = "moderation", threshold: float | None = None
) -> Policy:
    """The policy of `--policy`. An option that is given replaces the file's value."""
    given = Policy(mode=mode, threshold=threshold, markup=markup or "plain")  # a bad option is no fault of the file
    if file is None:
        return given
    stored = Policy.read(file, markup=markup) if markup else Policy.read(file)
    return stored.overridden(mode, threshold)


def parse_seeds(text: str | None) -> list[int]:
    """Read `--seeds`, if it is given."""
    parts = (text or "").replace(",", " ").split()
    seeds = [int(part) for part in parts if part.isdecimal() and int(part) < 2**32]
    if text is not None and len(set(seeds)) < max(len(parts), 2):
        raise InputError(f"--seeds takes two or more different whole numbers, such as 1,2,3, not {excerpt(text)}.")
    return seeds


def parse_label_map(pairs: list[str] | None) -> dict[str, str]:
    """Read pairs such as `PER=person`.

    Raises:
        InputError: A pair lacks a side, or one label is mapped to two.
    """
    label_map: dict[str, str] = {}
    for pair in pairs or ():
        theirs, _, ours = (part.strip() for part in pair.partition("="))
        if not theirs or not ours or ("," in ours and "=" in ours):
            raise InputError(
                f"--label-map takes one THEIRS=OURS, such as PER=person, and not {excerpt(pair)}. Repeat it for more."
            )
        if label_map.setdefault(theirs, ours) != ours:
            raise InputError(f"--label-map maps {excerpt(theirs)} to two labels. Keep one.")
    return label_map
