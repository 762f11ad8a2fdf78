"""The `default` recipe's tables of posts, made from their authors' files as `fetch.toml` describes."""

import csv
import gzip
import io
import json
import logging
import re
import tempfile
import tomllib
import zipfile
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cache
from pathlib import Path
from statistics import fmean
from typing import Any, Literal
from urllib.parse import quote

from pydantic import BaseModel

from sinai_spans.corpus.task import Absent, download
from sinai_spans.errors import InputError, first_line
from sinai_spans.io.files import write_text
from sinai_spans.policy.word_lists import packaged_entries
from sinai_spans.tables.reading import read_columns
from sinai_spans.text.finder import WordFinder

log = logging.getLogger(__name__)
CATALOGUE_FILE = Path(__file__).with_suffix(".toml")
# Twitter's handles, VKontakte's, and the mark that stands for one in the Hindi tweets.
HANDLE = re.compile(r"(?<![\w@])@(?!url\b)[A-Za-z0-9_]+|\[(?:id|club)\d+\|[^\]]*\]|<handle replaced>")
Row = dict[str, str]


class Rule(BaseModel, extra="forbid"):
    """How a row's cells give a share from 0 to 1. Of several `columns`, the highest share counts."""

    columns: list[str]
    yes: str | None = None  # a cell that matches this pattern is 1, and any other is 0
    no: str | None = None  # a cell that matches this pattern is 0, and any other is 1
    at_least: float | None = None  # a number that reaches this is 1, and any other is 0
    out_of: float = 1  # without the three above, a number is divided by this

    def share(self, row: Row) -> float | None:
        """None if the cells are empty, which means that nobody rated the post."""
        cells = [row[column].strip() for column in self.columns]
        return max((self._share_of(cell) for cell in cells if cell), default=None)

    def _share_of(self, cell: str) -> float:
        if self.yes is not None:
            return re.fullmatch(self.yes, cell) is not None
        if self.no is not None:
            return re.fullmatch(self.no, cell) is None
        if self.at_least is not None:
            return float(cell) >= self.at_least
        return float(cell) / self.out_of


class Download(BaseModel, extra="forbid"):
    """Files of one layout, at one address, that go into one table."""

    table: str  # its path in the recipe
    address: str
    files: dict[str, str]  # each file's language; `A.zip#B` is a file in an archive
    layout: Literal["table", "unquoted", "json_lines", "hatexplain"] = "table"
    delimiter: str = ","
    header: list[str] | None = None  # for files that have none
    text: str  # the column of the post
    rated: dict[str, Rule | float]  # the table's `label` and kinds
    copied: dict[str, str] = {}  # the table's other columns, and where each comes from
    skip: Rule | None = None  # the rows to leave out
    skip_swearing: bool = False  # for posts that nobody rated, which are assumed to be clean

    @property
    def columns(self) -> list[str]:
        """The files' columns that are read."""
        rules = [rule for rule in (*self.rated.values(), self.skip) if isinstance(rule, Rule)]
        rated = [column for rule in rules for column in rule.columns]
        return list(dict.fromkeys([self.text, *self.copied.values(), *rated]))


class Catalogue(BaseModel, extra="forbid"):
    parts: list[Download]
    unavailable: dict[str, str]  # the tables that cannot be fetched, and why


def read_catalogue() -> Catalogue:
    return Catalogue.model_validate(tomllib.loads(CATALOGUE_FILE.read_text("utf-8")))


def fetch_recipe_sources(folder: Path) -> Iterator[Path]:
    """Write the tables that `folder` lacks, and yield the path of each that it then has.

    A table that cannot be made gets a warning, so that one host's failure does not cost the others' tables.
    """
    catalogue = read_catalogue()
    for table in dict.fromkeys(part.table for part in catalogue.parts):
        path = folder / table
        try:
            if not path.exists():
                parts = [part for part in catalogue.parts if part.table == table]
                _write_table(path, [post for part in parts for post in _read_posts(part)])
        except InputError as error:
            log.warning("%s is missing, and the default recipe needs it. %s", table, error)
        else:
            yield path
    for table, reason in catalogue.unavailable.items():
        if not (folder / table).exists():
            log.warning("%s cannot be fetched: it is %s.", table, reason)


def is_left_out(folder: Path, table: str) -> bool:
    """Whether `folder` lacks a table that cannot be fetched. Training then goes on without it, after a warning."""
    if (folder / table).exists() or table not in read_catalogue().unavailable:
        return False
    log.warning("Training goes on without %s, which `corpus fetch` cannot get.", table)
    return True


def _read_posts(part: Download) -> Iterator[dict[str, Any]]:
    for file, language in part.files.items():
        name, _, member = file.partition("#")
        url = f"{part.address}/{quote(name)}"
        try:
            data = download(url)
        except Absent:
            raise InputError(f"{url} no longer exists.") from None
        try:
            if member:
                data = zipfile.ZipFile(io.BytesIO(data)).read(member)
            posts = [_to_post(row, part) for row in _read_rows(data, member or name, part) if _is_wanted(row, part)]
        except (ValueError, LookupError, OSError, csv.Error, zipfile.BadZipFile) as error:
            raise InputError(f"{url} is not laid out as expected: {first_line(error)}.") from error
        rated = [post | {"language": language} for post in posts if post["label"] is not None]
        if not rated:
            raise InputError(f"{url} is not laid out as expected: it gives no post.")
        yield from rated


def _read_rows(data: bytes, name: str, part: Download) -> Iterator[Row]:
    if name.endswith((".parquet", ".xlsx")):
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, Path(name).name)
            path.write_bytes(data)
            for _, cells in read_columns(path, part.columns):
                yield dict(zip(part.columns, cells, strict=True))
        return
    text = (gzip.decompress(data) if name.endswith(".gz") else data).decode("utf-8-sig")
    lines = [line for line in re.split(r"\r?\n", text) if line.strip()]
    if part.layout == "hatexplain":
        yield from map(_hatexplain_row, json.loads(text).values())
    elif part.layout == "json_lines":
        for record in map(json.loads, lines):
            yield {column: "" if record.get(column) is None else str(record[column]) for column in part.columns}
    elif part.layout == "unquoted" and part.header:
        for line in lines:
            yield dict(zip(part.header, line.rsplit(part.delimiter, len(part.header) - 1), strict=True))
    else:
        yield from csv.DictReader(io.StringIO(text, newline=""), part.header, restval="", delimiter=part.delimiter)


def _hatexplain_row(post: dict[str, Any]) -> Row:
    """The label is the majority's. A word is in a span if at least half of the raters' rationales hold it."""
    votes = [rater["label"] == "normal" for rater in post["annotators"]]
    rationales = [marks for marks in post["rationales"] if len(marks) == len(post["post_tokens"])]
    offsets: list[int] = []
    start = 0
    for index, word in enumerate(post["post_tokens"]):
        if rationales and fmean(marks[index] for marks in rationales) >= 0.5:
            follows_marked_word = offsets[-1:] == [start - 2]
            offsets += range(start - follows_marked_word, start + len(word))
        start += len(word) + 1
    label = "normal" if fmean(votes) > 0.5 else "toxic"
    return {"text": " ".join(post["post_tokens"]), "label": label, "spans": str(offsets)}


def _is_wanted(row: Row, part: Download) -> bool:
    text = row[part.text]
    if not text.strip() or (part.skip and part.skip.share(row)):
        return False
    return not (part.skip_swearing and _swear_words().find(text))


@cache
def _swear_words() -> WordFinder:
    entries = packaged_entries("swear_words")
    return WordFinder([*entries["always"], *entries["when_flagged"]], disguises=False)


def _to_post(row: Row, part: Download) -> dict[str, Any]:
    text = row[part.text]
    if "spans" not in part.copied:
        text = HANDLE.sub("@user", text).strip()
    shares = {name: rule.share(row) if isinstance(rule, Rule) else rule for name, rule in part.rated.items()}
    copied = {name: row[column] for name, column in part.copied.items()}
    return {"text": text} | shares | copied


def _write_table(path: Path, posts: Sequence[dict[str, Any]]) -> None:
    """Some sources have a row for each rater, so the rows of one text are merged."""
    rows_by_text = defaultdict(list)
    for post in posts:
        rows_by_text[post["text"]].append(post)
    columns = list(dict.fromkeys(column for post in posts for column in post))
    output = io.StringIO()
    writer = csv.DictWriter(output, columns)
    writer.writeheader()
    for rows in rows_by_text.values():
        merged = {column: _merge([row.get(column) for row in rows]) for column in columns}
        writer.writerow(merged | {"label": int(merged["label"] >= 0.5)})
    write_text(path, output.getvalue())


def _merge(cells: Sequence[Any]) -> Any:
    """The mean of shares, or the first of texts."""
    filled = [cell for cell in cells if cell is not None]
    if not filled:
        return ""
    return filled[0] if isinstance(filled[0], str) else round(fmean(filled), 3)
