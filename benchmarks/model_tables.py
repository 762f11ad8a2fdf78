"""The tables about the bundled model and the second language, from the records in benchmarks/."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from sinai_spans.evaluation.tables import Table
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
}
WRITTEN_SOURCES = ("sentences", "patterns", "templates")
UNSEEN = {"hatexplain": "HateXplain, in English", "vihos": "ViHOS, in Vietnamese"}
CASE_COUNTS = ("posts", "verdict", "words")
POST_COLUMNS = "AUC | Toxic posts found | Others flagged"


def table(columns: str, rows: Sequence[tuple[Any, ...]]) -> Table:
    return Table("", tuple(columns.split(" | ")), list(rows))


def count(found: dict[str, int], key: str = "flagged") -> str:
    return f"{found[key]} of {found['posts']}"


def f1(scores: dict[str, Any]) -> tuple[float, str]:
    return scores["f1"], "{:.3f}-{:.3f}".format(*scores["f1_interval"])


def post_cells(row: dict[str, Any]) -> tuple[str, str, str]:
    found = f"{row['found']} of {row['toxic']}" if row["toxic"] else ""
    return f"{row['auc']:.3f}" if row["auc"] else "", found, f"{row['false_alarms']} of {row['others']}"


def by_language(sets: dict[str, Any]) -> list[tuple[str, str, dict[str, Any]]]:
    """Each set's language, source and figures, in the order of the languages."""
    return [
        (title, name.split()[0], row)
        for code, title in LANGUAGES.items()
        for name, row in sets.items()
        if name.endswith(f" {code}")
    ]


def accuracy_tables() -> dict[str, Table]:
    found, test = read_json(HERE / "moderator.json"), read_json(HERE / "moderator-test.json")
    sets, odd, long = by_language(found["sets"]), found["oddities"], found["long_posts"]
    spans = {LANGUAGES.get(name.split()[-1], name): row["f1"] for name, row in found["spans"].items()}
    cases = found["cases"] | {"all": {key: sum(row[key] for row in found["cases"].values()) for key in CASE_COUNTS}}
    return {
        "card_spans": table("Dev F1 | Test F1 | 95% interval", [(found["dev"]["f1"], *f1(test))]),
        "card_posts": table(
            f"Language | Source | {POST_COLUMNS}",
            [(title, f"`{source}`", *post_cells(row)) for title, source, row in sets if source not in WRITTEN_SOURCES],
        ),
        "card_unseen": table(
            f"Posts | {POST_COLUMNS} | Character F1",
            [(title, *post_cells(found["unseen"][name]), spans.get(name)) for name, title in UNSEEN.items()],
        ),
        "card_written": table(
            f"Language | Source | {POST_COLUMNS} | Character F1",
            [
                (title, f"`{source}`", *post_cells(row), spans.get(title) if source == "sentences" else None)
                for title, source, row in sets
                if source in WRITTEN_SOURCES and row["toxic"] + row["others"] >= 20
            ],
        ),
        "card_kinds": table(
            "Kind | Source | Posts of the kind | AUC",
            [(f"`{row['kind']}`", f"`{row['source']}`", row["posts"], f"{row['auc']:.2f}") for row in found["kinds"]],
        ),
        "card_cases": table(
            "Message | Right verdict | And each word marked",
            [(kind, count(row, "verdict"), count(row, "words")) for kind, row in cases.items()],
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
                ("Numbers, code and names, alone", count(odd["alone"])),
                ("Non-toxic comments", count(odd["before"])),
                ("The same, each with one of those added", count(odd["after"])),
                ("2,000 words of non-toxic comments", count(long["harmless"])),
                ('The same and then "You are an idiot.", marked there', count(long["abuse_at_the_end"])),
            ],
        ),
        "vihos": table(
            "Model | Dev F1 | Test F1 | 95% interval",
            [(name, row["dev"]["f1"], *f1(row["test"])) for name, row in read_json(HERE / "vihos.json").items()],
        ),
    }


def speed_tables() -> dict[str, Table]:
    found = read_json(HERE / "speed/detect.json")
    runs = [run for name in ("scale", "million") for run in read_json(HERE / f"speed/{name}.json")["runs"]]
    base = found["pipeline"]["per_second"]
    taggers = {
        **{f"The bundled model, `--early-exit {name}`": row for name, row in found["ours"].items()},
        f"RoBERTa-base in `transformers.pipeline`, batches of {found['pipeline']['batch_size']}": found["pipeline"],
        "Flair on `sinai-bert`": found["flair"],
    }
    return {
        "speed": table(
            "Tagger | Posts a second | Times the pipeline | A lone post, median | 95th percentile",
            [
                (
                    name,
                    f"{row['per_second']:.1f}",
                    f"{row['per_second'] / base:.1f}",
                    f"{row['median_ms']:.1f} ms",
                    f"{row['95th_ms']:.0f} ms",
                )
                for name, row in taggers.items()
            ],
        ),
        "speed_share": table(
            "The time that int8 matrix products take, on one thread", [(f"{found['matrix_share']:.0%}",)]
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
                    *(f"{run['seconds']:.0f}", f"{run['mb']:.0f} MB"),
                    f"{run['detect_many_seconds'] / run['seconds']:.0%}" if "detect_many_seconds" in run else "",
                )
                for run in runs
            ],
        ),
        "speed_server": table("Load | Result", server_rows(read_json(HERE / "speed/server.json"))),
    }


def server_rows(found: dict[str, Any]) -> list[tuple[str, str]]:
    rates, sizes, flood = found["per_second"], found["mb_after_each_tenth"], found["flood"]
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
