"""The tables about the bundled model and the second language, from the records in benchmarks/."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from sinai_spans.evaluation.results import ResultTable
from sinai_spans.io.files import read_json

HERE = Path(__file__).parent
LANGUAGES = {
    "en": "English",
    "es": "Spanish",
    "fr": "French",
    "de": "German",
    "pt": "Portuguese",
    "it": "Italian",
    "ru": "Russian",
    "hi": "Hindi",
    "tr": "Turkish",
    "ar": "Arabic",
    "zh": "Chinese",
    "ko": "Korean",
    "ur": "Urdu",
    "da": "Danish",
    "el": "Greek",
    "ro": "Romanian",
    "vi": "Vietnamese",
    "pl": "Polish",
    "nl": "Dutch",
    "uk": "Ukrainian",
    "id": "Indonesian",
    "ja": "Japanese",
}
WRITTEN_SOURCES = ("sentences", "patterns", "templates")
PADDINGS = {
    "alone": "Alone",
    "beside": "Of those found: after a friendly sentence",
    "run_on_after": "Of those found: running on from one",
    "run_on_before": "Of those found: running on into one",
    "hearts": "Of those found: with hearts after them",
}
FEWEST_POSTS = 30  # of a set that gets a row
POST_COLUMNS = "AUC | Toxic posts found | Others flagged"


def table(columns: str, rows: Sequence[tuple[Any, ...]]) -> ResultTable:
    return ResultTable("", tuple(columns.split(" | ")), list(rows))


def count(found: dict[str, int], key: str = "flagged") -> str:
    return f"{found[key]} of {found['posts']}"


def f1(scores: dict[str, Any]) -> tuple[float, str]:
    return scores["f1"], "{:.3f}-{:.3f}".format(*scores["f1_interval"])


def post_cells(row: dict[str, Any]) -> tuple[str, str, str]:
    found = f"{row['found']} of {row['toxic']}" if row["toxic"] else ""
    false_alarms = f"{row['false_alarms']} of {row['others']}" if row["others"] else ""
    return f"{row['auc']:.3f}" if row["auc"] else "", found, false_alarms


def post_rows(sets: dict[str, Any]) -> list[tuple[str, ...]]:
    """A row for each of people's sets that has toxic posts, in the order of the languages."""
    rows: list[tuple[str, ...]] = []
    for code, language in LANGUAGES.items():
        for name, row in sets.items():
            source, _, own_code = name.partition(" ")
            is_measurable = row["toxic"] and row["toxic"] + row["others"] >= FEWEST_POSTS
            if own_code == code and source not in WRITTEN_SOURCES and is_measurable:
                rows.append((language, f"`{source}`", *post_cells(row)))
    return rows


def case_row(name: str, by_kind: dict[str, dict[str, int]]) -> tuple[str, str, str]:
    total = {key: sum(row[key] for row in by_kind.values()) for key in ("posts", "verdict", "words")}
    return f"`{name}.jsonl`", count(total, "verdict"), count(total, "words")


def accuracy_tables() -> dict[str, ResultTable]:
    found = read_json(HERE / "moderator.json")
    test = read_json(HERE / "moderator-test.json")
    oddities = found["oddities"]
    long_posts = found["long_posts"]
    return {
        "card_spans": table("Dev F1 | Test F1 | 95% interval", [(found["dev"]["f1"], *f1(test))]),
        "card_unseen": table(
            f"Set | {POST_COLUMNS}", [(f"`{name}`", *post_cells(row)) for name, row in found["unseen"].items()]
        ),
        "card_rival": rival_table(found["rivals_sample"]),
        "card_posts": table(f"Language | Source | {POST_COLUMNS}", post_rows(found["sets"])),
        "card_written": table(
            f"Sentences | {POST_COLUMNS}", [(name, *post_cells(row)) for name, row in found["written"].items()]
        ),
        "card_padding": table(
            "Hateful English sentences | Flagged",
            [(PADDINGS[name], count(row)) for name, row in found["padding"].items()],
        ),
        "card_kinds": table(
            "Kind | Source | Posts of the kind | AUC",
            [(f"`{row['kind']}`", f"`{row['source']}`", row["posts"], f"{row['auc']:.2f}") for row in found["kinds"]],
        ),
        "card_cases": table(
            "Cases | Right verdict | And each word marked", [case_row(*item) for item in found["cases"].items()]
        ),
        "exits": table(
            f"Posts | `--early-exit` | {POST_COLUMNS}",
            [(row["posts"], f"`{row['early_exit']}`", *post_cells(row)) for row in found["exits"]],
        ),
        "card_identities": table(
            "Names | Non-toxic comments flagged | Harmless sentences flagged",
            [(name, count(row["comments"]), count(row["sentences"])) for name, row in found["identities"].items()],
        ),
        "card_disguises": table(
            "Disguise | Found",
            [(name.replace("*", "\\*"), count(row, "found")) for name, row in found["disguises"].items()],
        ),
        "card_others": table(
            "Text | Flagged",
            [
                ("Numbers, code and names, alone", count(oddities["alone"])),
                ("Non-toxic comments", count(oddities["before"])),
                ("The same, each with one of those added", count(oddities["after"])),
                ("2,000 words of non-toxic comments", count(long_posts["harmless"])),
                ('The same and then "You are an idiot.", marked there', count(long_posts["abuse_at_the_end"])),
            ],
        ),
        "vihos": table(
            "Model | Dev F1 | Test F1 | 95% interval",
            [(name, row["dev"]["f1"], *f1(row["test"])) for name, row in read_json(HERE / "vihos.json").items()],
        ),
    }


def rival_table(own_aucs: dict[str, float]) -> ResultTable:
    rival_aucs = read_json(HERE / "toxic_bert.json")
    speeds = read_json(HERE / "speed/detect.json")
    rows = [(f"AUC, `{name}`", f"{own_aucs[name]:.3f}", f"{auc:.3f}") for name, auc in rival_aucs.items()]
    for stream in ("news", "chat"):
        rates = [f"{speeds[stream]['taggers'][name]['per_second']:,.0f}" for name in ("safe", "toxic_bert")]
        rows.append((f"Posts a second, {stream}", rates[0], rates[1]))
    return table("Figure | The bundled model | `unitary/toxic-bert`", rows)


def speed_rows(title: str, taggers: dict[str, Any]) -> list[tuple[str, ...]]:
    pipeline = taggers["pipeline"]
    names = {
        "pipeline": f"RoBERTa-base in `transformers.pipeline`, batches of {pipeline['batch_size']}",
        "toxic_bert": "`unitary/toxic-bert`, which gives no spans",
        "flair": "Flair on `sinai-bert`",
    }
    return [
        (
            title,
            names.get(name, f"Ours, `--early-exit {name}`"),
            f"{row['per_second']:,.1f}",
            f"{row['per_second'] / pipeline['per_second']:.1f}",
            f"{row['network_share']:.0%}" if "network_share" in row else "",
            f"{row['median_ms']:.1f} ms",
            f"{row['95th_ms']:.0f} ms",
        )
        for name, row in taggers.items()
    ]


def speed_tables() -> dict[str, ResultTable]:
    found = read_json(HERE / "speed/detect.json")
    return {
        "speed": table(
            "Posts | Tagger | Posts a second | Times the pipeline | In the network | A lone post | 95th percentile",
            [
                *speed_rows("News", found["news"]["taggers"] | {"flair": found["flair"]}),
                *speed_rows("Chat", found["chat"]["taggers"]),
            ],
        ),
        "speed_cold": table(
            "Command | Seconds | Peak memory",
            [
                (name, f"{found[key]['seconds']:.2f}", f"{found[key]['mb']:.0f} MB")
                for key, name in (("cold", '`sinai-spans detect "You idiot."`'), ("import_flair", "`import flair`"))
            ],
        ),
        "speed_files": table(
            "Posts | Seconds | Peak memory | Against the Python API's speed",
            [
                (
                    f"{run['posts']:,}" + (f" of up to {run['longest']} words" if run["longest"] else ""),
                    f"{run['seconds']:.0f}",
                    f"{run['mb']:.0f} MB",
                    f"{run['detect_many_seconds'] / run['seconds']:.0%}" if "detect_many_seconds" in run else "",
                )
                for run in read_json(HERE / "speed/scale.json")["runs"]
            ],
        ),
        "speed_server": table("Load | Result", server_rows(read_json(HERE / "speed/server.json"))),
    }


def server_rows(found: dict[str, Any]) -> list[tuple[str, str]]:
    rates = found["per_second"]
    sizes = found["mb_after_each_tenth"]
    flood = found["flood"]
    return [
        (
            "32 clients, one post to a request",
            f"{rates['served']:.0f} posts a second, {rates['served'] / rates['detect_many']:.0%} of `detect_many`'s",
        ),
        ("A lone request, median", "{served:.1f} ms, and a direct call {direct:.1f} ms".format(**found["lone_ms"])),
        (f"{found['requests']:,} requests", f"{sizes[0]:.0f} MB after a tenth of them, {sizes[-1]:.0f} MB after all"),
        (
            f"{flood['clients']} clients at once",
            f"{flood['statuses'].get('429', 0):,} of {sum(flood['statuses'].values()):,} requests get 429. "
            f"The slowest `/health` takes {flood['slowest_health_ms']:.0f} ms",
        ),
        (
            "A post of 1 MB",
            "{seconds:.0f} s. Small requests meanwhile take {median_ms:.1f} ms at the median, "
            "and {slowest_ms:.0f} ms at most".format(**found["huge_post"]),
        ),
    ]
